// The open thread: its rows, and what is shown around them.

import { call, subscribe } from "./bridge.js";
import { $, notify } from "./dom.js";
import { onModelChosen, showModel } from "./models.js";
import { applyChange, showRows } from "./rows.js";
import { loadThreads } from "./threads.js";

const scroller = $("#scroller");
const compact = new Intl.NumberFormat([], { notation: "compact" });
/** `{key, state, subscription, opened, isLive}`. Each opening has its own, so a late one can tell. */
let chat = { state: {} };

export const isRunning = () => !!chat.state.running;
/** Rows that are kept up to date go on through a restart of the runtime. */
export const isLive = () => !!chat.isLive;
/** Settles once calls on the thread can be made. */
export const whenOpen = () => chat.opened;

/** Shows the thread of `key`, or an empty page for `null`. Old rows of the same thread stay for now. */
export function openChat(key) {
  chat.subscription?.end();
  const isSame = key === chat.key;
  const mine = (chat = { key, state: isSame ? chat.state : {} });
  if (!isSame) {
    showRows([], key);
    $("#older").hidden = true;
    $("#welcome").hidden = !!key;
    showState({ title: key ? "…" : "New chat" });
  }
  return (mine.opened = key ? follow(mine) : Promise.resolve());
}

async function follow(mine) {
  await call("threads.open", mine.key);
  const listener = (push) => chat === mine && keepingPlace(() => take(push));
  mine.subscription = await subscribe("thread.rows.subscribe", [mine.key], listener);
  mine.isLive = true;
  if (chat !== mine) mine.subscription.end();
}

function take(push) {
  if (push.kind === "state") {
    showState(push);
    showModel(push.model);
    loadThreads().catch(console.warn);
  } else if (push.rows) {
    showRows(push.rows, push.key);
    $("#older").hidden = !push.hasOlder;
  } else if (push.changes) {
    for (const change of push.changes) applyChange(change, push.key);
  } else {
    chat.isLive = false;
    notify({ message: `This thread is no longer kept up to date: ${push.error.message}` });
  }
}

function showState(state) {
  const { running, usage } = (chat.state = state);
  const title = state.title ?? chat.key;
  $("#title").textContent = title;
  document.title = `${title} · ade-chat`;
  document.body.classList.toggle("running", !!running);
  $("#working").textContent = running ? "Working" : "";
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

/** Where the reader was before this frame's pushes. Measuring once a frame keeps a flood cheap. */
let place;

/** Follows the end while the reader is there, and holds the place when older rows come in above. */
function keepingPlace(change) {
  if (!place) {
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    const atEnd = fromEnd - scroller.clientHeight < 60;
    place = { fromEnd, atEnd, first: $("#rows").firstChild };
    requestAnimationFrame(() => {
      if (place.atEnd) scrollToEnd();
      else if (place.first !== $("#rows").firstChild) scroller.scrollTop = scroller.scrollHeight - fromEnd;
      place = undefined;
    });
  }
  change();
}

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

$("#older").onclick = async ({ target }) => {
  target.disabled = true;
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
