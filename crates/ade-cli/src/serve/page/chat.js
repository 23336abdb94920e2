// The open thread: its rows, and what is shown around them.

import { call, subscribe } from "./bridge.js";
import { $, notify } from "./dom.js";
import { onModelChosen, showModel } from "./models.js";
import { retrying } from "./problems.js";
import { applyChange, markTurns, showRows } from "./rows.js";
import { holdPlace, releasePlace, scrollToEnd } from "./scroll.js";
import { loadThreads } from "./threads.js";

/** @import { Place, State } from "./types" */

/** Rows and state come apart, and for this long one may be ahead of the other. */
const SETTLING_MILLISECONDS = 300;
const compact = new Intl.NumberFormat([], { notation: "compact" });
/**
 * Each opening has its own, so a late one can tell.
 * @type {Partial<Place> & {state: State, subscription?: {id: string, end: () => void}, opened?: Promise<void>, isLive?: boolean}}
 */
let chat = { state: {} };
let settling;

export const isRunning = () => !!chat.state.running;
/** Rows that are kept up to date go on through a restart of the runtime. */
export const isLive = () => !!chat.isLive;
/** Settles once calls on the thread can be made. */
export const whenOpen = () => chat.opened;

/**
 * Shows the thread of `key`, or an empty page for `null`. Old rows of the same thread stay for now.
 * @param {string | null} key
 */
export function openChat(key) {
  chat.subscription?.end();
  const isSame = key === chat.key;
  const mine = (chat = { key, cwd: "", changes: new Map(), state: isSame ? chat.state : {} });
  if (!isSame) {
    showRows([], mine);
    markTurns(mine, false);
    scrollToEnd();
    $("#older").hidden = $("#folder").hidden = true;
    $("#welcome").hidden = !!key;
    $("#loading").hidden = !key;
    showState({ title: key ? "…" : "New chat" });
  }
  const done = () => chat === mine && ($("#loading").hidden = true);
  return (chat.opened = key ? follow(mine).finally(done) : Promise.resolve());
}

/** @param {typeof chat} mine */
async function follow(mine) {
  mine.cwd = (await call("threads.open", mine.key)).cwd;
  mine.subscription = await subscribe("thread.rows.subscribe", [mine.key], (push) => chat === mine && take(push, mine));
  mine.isLive = true;
  if (chat !== mine) return mine.subscription.end();
  Object.assign($("#folder"), { hidden: false, title: `The agent works in ${mine.cwd}` });
  $("#folder bdi").textContent = mine.cwd;
}

/** @type {(push: any, place: Place) => void} */
function take(push, place) {
  let movesTurns = true;
  if (push.kind === "state") {
    showState(push);
    showModel(push.model);
    loadThreads().catch(console.warn);
  } else if (push.rows) {
    showRows(push.rows, place);
    $("#older").hidden = !push.hasOlder;
  } else if (push.changes) {
    releasePlace();
    for (const change of push.changes) applyChange(change, place);
    movesTurns = push.changes.some(({ row }) => ["status", "user"].includes(row?.body.type));
    if (push.changes.some(({ row }) => row?.body.type === "request")) loadThreads().catch(console.warn);
  } else {
    chat.isLive = false;
    notify({ message: `This chat is no longer kept up to date. Reload the page. (${push.error.message})` });
  }
  if (!movesTurns) return;
  if (push.kind === "rows") markTurns(place);
  clearTimeout(settling);
  const isKnown = () => chat === place && "running" in chat.state;
  settling = setTimeout(() => isKnown() && markTurns(place, isRunning()), SETTLING_MILLISECONDS);
}

/** @param {State} state */
function showState(state) {
  const { running, retry, usage } = (chat.state = state);
  const title = state.title ?? chat.key;
  $("#title").textContent = title;
  document.title = `${title} · ade-chat`;
  document.body.classList.toggle("running", !!running);
  $("#working").textContent = retry ? retrying(retry) : running ? "Working" : "";
  if (!running && document.activeElement === $("#stop")) $("#message").focus();
  $("#stop").hidden = !running;
  $("#send").textContent = running ? "Steer" : "Send";
  $("#message").placeholder = running ? "Steer the running turn" : "Write a message";

  const { totalTokens = 0, estimatedTokens = 0, costUsd, estimatedCostUsd } = usage ?? {};
  const about = (estimate) => (estimate ? "~" : "");
  const tokens = totalTokens + estimatedTokens;
  const usd = (costUsd ?? 0) + (estimatedCostUsd ?? 0);
  const cost = (costUsd ?? estimatedCostUsd) === undefined ? "" : ` · ${about(estimatedCostUsd)}$${usd.toFixed(usd < 1 ? 3 : 2)}`;
  const estimated = estimatedTokens ? `, ${estimatedTokens} more estimated` : "";
  $("#usage").textContent = tokens ? `${about(estimatedTokens)}${compact.format(tokens)} tokens${cost}` : "";
  $("#usage").title = usage ? `${usage.inputTokens} in, ${usage.outputTokens} out${estimated}` : "";
}

$("#older").onclick = async ({ target }) => {
  target.disabled = true;
  $("#scroller").focus({ preventScroll: true });
  holdPlace();
  await call("thread.rows.older", chat.key, chat.subscription?.id).catch(notify);
  target.disabled = false;
};

onModelChosen(async (id) => {
  const mine = chat;
  if (!mine.key) return true;
  const model = await call("thread.setModel", mine.key, id).catch(notify);
  if (model) loadThreads().catch(console.warn);
  return !!model && chat === mine;
});
