// Shows the rows that the Rust fold makes, and applies its changes. Nothing here reads events.

import { call } from "./bridge.js";
import { card } from "./cards.js";
import { $, action, el } from "./dom.js";
import { editor, ending, isApiError } from "./endings.js";
import { explain } from "./problems.js";
import { Prose } from "./prose.js";
import { toolRow } from "./tools.js";

/** @import { Change, Drawn, Place, Row } from "./types" */

const CONTINUATIONS = {
  fork: () => "Forked here. What is above is a copy.",
  context_full: () => "The model's context was full, so it goes on from a shortened record.",
  new_headers: () => "A server has new headers, so the model goes on from a record of this chat.",
  usage_limit: (from, to) => `${from} reached its limit, so ${to} has taken over.`,
  sign_in: (from, to) => `${from} is not signed in, so ${to} has taken over.`,
  outage: (from, to) => `${from} could not be reached, so ${to} has taken over.`,
};
const ANEW = () => "The provider's session was gone, so the model goes on from a record of this chat.";

const list = $("#rows");
/** By the row's id, in order. @type {Map<string, Drawn & {row: Row}>} */
let shown = new Map();
/** The row that was added last. @type {Row | undefined} */
let newest;
/** The notes under turns that have no end, by the turn's id. @type {Map<string, HTMLElement>} */
let cutOff = new Map();

/** @type {(text: string, frame: (node: Node) => ChildNode) => Drawn} */
function growing(text, frame) {
  const prose = new Prose(text);
  return { node: frame(prose.node), append: (more) => prose.append(more) };
}

/** The model's words in a turn, as it wrote them. @param {string | null} turnId */
function textOf(turnId) {
  const rows = [...shown.values()].map(({ row }) => row);
  return rows.filter((row) => row.turnId === turnId && row.body.type === "text").map(({ body }) => body.text).join("\n\n");
}

/** @type {Record<string, (body: any, place: Place, row: Row, before?: Row) => Drawn | undefined>} */
const views = {
  text: ({ text }) => growing(text, (node) => el("div.reply", {}, node)),
  reasoning: ({ text }) => growing(text, (node) => el("details.reasoning", {}, el("summary", {}, "Reasoning"), node)),
  tool: toolRow,
  request: (body, place) => ({ node: card(body, place) }),
  error: (body) => ({ node: explain(body) }),
  gap: () => ({ node: el("p.divider", {}, "Some events are missing here.") }),
  continued: ({ reason, detail, fromModelId, modelId }) => ({
    node: el("p.divider", { title: detail ?? "" }, (CONTINUATIONS[reason] ?? ANEW)(fromModelId, modelId)),
  }),

  user({ text, attachments, steerId, deliveryState }, place) {
    const button = (label, method, arg) => action("button.quiet", label, () => call(method, place.key, arg));
    const resolve = (label, how) => button(label, "thread.resolveUnprocessed", { steerId, action: how });
    const notes = {
      queued: () => ["Queued", button("Cancel", "thread.queue.cancel", steerId)],
      unprocessed: () => ["Not read", resolve("Send", "run_next"), resolve("Dismiss", "dismiss")],
    };
    const files = attachments.map(({ name, path }) => el("span.chip", {}, name ?? path.split(/[\\/]/).pop()));
    const note = el("small", {}, notes[deliveryState]?.() ?? (!steerId && editor(text, place)));
    return { node: el("div.user", {}, files.length && el("div.chips", {}, files), text && el("p", {}, text), note) };
  },

  status(status, place, { turnId: id }, before) {
    if (status.turnStatus === "started") return;
    if (status.turnStatus === "failed" && isApiError(before)) shown.get(before.id)?.node.remove();
    return { node: ending({ id, status, before, text: () => textOf(id ?? before?.turnId) }, place) };
  },
};

/** @type {(row: Row, place: Place, before?: Row) => Drawn & {row: Row}} */
function draw(row, place, before) {
  return { row, node: new Comment(row.body.type), ...views[row.body.type]?.(row.body, place, row, before) };
}

/**
 * Rows that have not changed keep their node, and with it a selection or a half-written answer.
 * @type {(rows: Row[], place: Place) => void}
 */
export function showRows(rows, place) {
  const old = shown;
  const isSame = (row) => JSON.stringify(old.get(row.id)?.row.body) === JSON.stringify(row.body);
  [shown, newest] = [new Map(), undefined];
  for (const row of rows) {
    shown.set(row.id, isSame(row) ? old.get(row.id) : draw(row, place, newest));
    newest = row;
  }
  const isToldByNext = (row, at) => isApiError(row) && rows[at + 1]?.body.turnStatus === "failed";
  const nodes = new Set(rows.filter((row, at) => !isToldByNext(row, at)).map(({ id }) => shown.get(id).node));
  for (const node of [...list.childNodes]) if (!nodes.has(node)) node.remove();
  let next = list.firstChild;
  for (const node of nodes) node === next ? (next = next.nextSibling) : list.insertBefore(node, next);
}

/** @type {(change: Change, place: Place) => void} */
export function applyChange({ op, row, id = row.id, text }, place) {
  const old = shown.get(id);
  if (op === "add") {
    list.append(shown.set(id, draw(row, place, newest)).get(id).node);
    newest = row;
  } else if (op === "remove") {
    shown.delete(id);
    old.node.remove();
  } else if (op === "append") {
    old.row.body.text += text;
    old.append ? old.append(text) : replace(old, old.row, place);
  } else if (JSON.stringify(old.row.body) !== JSON.stringify(row.body)) {
    replace(old, row, place);
  }
}

/** @type {(old: Drawn, row: Row, place: Place) => void} */
function replace(old, row, place) {
  const { node } = old;
  // Replacing it between the press and the release of a button would lose the click.
  if (node.matches?.(":active")) {
    old.row = row;
    return void requestAnimationFrame(() => shown.get(row.id) === old && replace(old, old.row, place));
  }
  const fresh = draw(row, place);
  if (node instanceof HTMLDetailsElement && fresh.node instanceof HTMLDetailsElement) fresh.node.open ||= node.open;
  const hadFocus = node.contains(document.activeElement);
  if (node.classList?.contains("last")) fresh.node.classList?.add("last");
  node.replaceWith(fresh.node);
  shown.set(row.id, fresh);
  if (hadFocus) (fresh.node.firstChild?.nodeName === "SUMMARY" ? fresh.node.firstChild : $("#message")).focus();
}

/**
 * Notes each turn that has no end and no longer runs, and marks the message and the turn that can
 * be run again. Without `isRunning`, the latest turn stays as it was judged.
 * @type {(place: Place, isRunning?: boolean) => void}
 */
export function markTurns(place, isRunning) {
  /** The last node of each turn that has begun and not ended. */
  const open = new Map();
  let latest;
  for (const { row: { turnId, body }, node } of shown.values()) {
    if (body.turnStatus === "started" && turnId) open.set((latest = turnId), node);
    else if (body.type === "status" && body.turnStatus !== "started") open.delete(turnId ?? latest);
    else if (open.has(turnId)) open.set(turnId, node);
  }
  if (isRunning ?? !cutOff.has(latest)) open.delete(latest);
  const notes = new Map();
  for (const [id, last] of open) {
    notes.set(id, cutOff.get(id) ?? ending({ id, text: () => textOf(id) }, place));
    if (last.nextSibling !== notes.get(id)) last.after(notes.get(id));
  }
  for (const [id, note] of cutOff) if (!notes.has(id)) note.remove();
  cutOff = notes;
  for (const kind of [".user", ".ending"]) {
    const all = list.querySelectorAll(kind);
    all.forEach((node, at) => node.classList.toggle("last", at === all.length - 1));
  }
}
