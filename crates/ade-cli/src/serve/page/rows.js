// Shows the rows that the Rust fold makes, and applies its changes. Nothing here reads events.

import { call } from "./bridge.js";
import { card } from "./cards.js";
import { $, action, el } from "./dom.js";
import { MAX_STYLED, prose } from "./prose.js";

const TOOL_VERBS = { command: "Run", fileChange: "Edit", webSearch: "Search", call: "Call" };
const list = $("#rows");
/** Row id → `{body, node}`. */
let shown = new Map();

const withoutImages = (_, part) => (part?.type === "image" && (part.data || part.source) ? "[image]" : part);
const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const block = (text) => text && el("pre", { tabIndex: 0 }, text);

const views = {
  text: ({ text }) => el("div.reply", {}, prose(text)),
  reasoning: ({ text }) => el("details.reasoning", {}, el("summary", {}, "Reasoning"), prose(text)),
  request: card,
  error: ({ message }) => el("p.problem", {}, message),
  gap: () => el("p.aside", {}, "Some events are missing here."),

  user({ text, attachments, steerId, deliveryState }, key) {
    const button = (label, method, arg) => action("button.quiet", label, () => call(method, key, arg));
    const resolve = (label, how) => button(label, "thread.resolveUnprocessed", { steerId, action: how });
    const notes = {
      queued: () => ["Queued", button("Cancel", "thread.queue.cancel", steerId)],
      unprocessed: () => ["Not read", resolve("Send", "run_next"), resolve("Dismiss", "dismiss")],
    };
    const files = attachments.map(({ name, path }) => el("code", {}, name ?? path));
    const note = notes[deliveryState] && el("small", {}, notes[deliveryState]());
    return el("div.user", {}, el("p", {}, text, files), note);
  },

  tool({ kind, name, args, toolUse, text, result, status }) {
    const outcome = status !== "completed" && el("span.badge", {}, status);
    const summary = el("summary", {}, TOOL_VERBS[kind], el("code", { title: name }, name), outcome);
    // OpenCode's events have no arguments.
    const given = Object.keys(args ?? {}).length ? args : toolUse;
    const input = toolUse?.command ?? pretty(given);
    const node = el("details.tool", {}, summary, block(input), block(text || (result && pretty(JSON.parse(JSON.stringify(result), withoutImages)))));
    node.dataset.status = status;
    return node;
  },

  // Every start and end of a turn has a row. Only a bad end is worth showing.
  status({ turnStatus, message }) {
    if (turnStatus === "interrupted") return el("p.aside", {}, "Stopped");
    if (turnStatus === "failed") return el("p.problem.ending", {}, message ?? "The turn failed.");
  },
};

function render({ body }, key) {
  return { body, node: views[body.type]?.(body, key) ?? document.createComment(body.type) };
}

/** Rows that have not changed keep their node, and with it a half-written answer. */
export function showRows(rows, key) {
  const before = shown;
  const isSame = (row) => JSON.stringify(before.get(row.id)?.body) === JSON.stringify(row.body);
  shown = new Map(rows.map((row) => [row.id, isSame(row) ? before.get(row.id) : render(row, key)]));
  list.replaceChildren();
  for (const { node } of shown.values()) list.append(node);
}

export function applyChange({ op, row, id = row.id, text }, key) {
  const old = shown.get(id);
  if (op === "add") return list.append(shown.set(id, render(row, key)).get(id).node);
  if (op === "remove") return shown.delete(id) && old.node.remove();
  if (op === "append") {
    const isPlain = old.body.text.length > MAX_STYLED;
    old.body.text += text;
    if (isPlain) return old.node.lastChild.append(text);
  }
  const fresh = render(row ?? old, key);
  if (old.node.localName === "details") {
    // Keeping the element keeps it open.
    old.node.replaceChildren(...fresh.node.childNodes);
    Object.assign(old.node.dataset, fresh.node.dataset);
    old.body = fresh.body;
  } else {
    old.node.replaceWith(fresh.node);
    shown.set(id, fresh);
  }
}
