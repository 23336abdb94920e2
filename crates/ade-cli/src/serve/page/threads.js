// The list of threads, and what can be done to one.

import { call } from "./bridge.js";
import { $, ask, el, notify } from "./dom.js";

let threads = [];
let lastAsked = 0;

/** The open thread is in the address, so that a reload comes back to it. */
export const currentKey = () => new URLSearchParams(location.hash.slice(1)).get("thread");
export const addressOf = (key) => `#${new URLSearchParams({ thread: key })}`;

/** Gives the threads, most recently active first. */
export async function loadThreads() {
  const asked = ++lastAsked;
  const listed = (await call("threads.list")).filter(({ key }) => key);
  if (asked === lastAsked) {
    threads = listed;
    drawThreads();
  }
  return listed;
}

export function drawThreads() {
  const focused = document.activeElement.id;
  for (const id of ["threads", "archived"]) {
    const listed = threads.filter(({ archived }) => archived === (id === "archived"));
    const list = el("ul", { id }, listed.map(item));
    // Replacing an item between the press and the release of a button would lose the click.
    if (!list.isEqualNode($(`#${id}`))) $(`#${id}`).replaceWith(list);
  }
  $("#archive").hidden = !$("#archived li");
  if (focused) document.getElementById(focused)?.focus();
}

function when(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

function item(thread) {
  const { key, model, modelSelection, updatedAt } = thread;
  const title = thread.title ?? key;
  // A key that somebody chose is how they know the thread on the command line.
  const known = /^chat-[0-9a-f]{8}$/.test(key) ? (modelSelection?.displayName ?? model) : key;
  const link = el(
    "a",
    { id: `open:${key}`, href: addressOf(key), title: `Key: ${key}` },
    el("span", {}, title),
    el("small", {}, `${known} · ${when(updatedAt)}`),
  );
  if (key === currentKey()) link.ariaCurrent = "page";
  const ariaLabel = `Rename, archive or delete ${title}`;
  const onclick = () => manage(thread, title).catch(notify);
  return el("li", {}, link, el("button.quiet", { id: `manage:${key}`, ariaLabel, onclick }, "⋯"));
}

async function manage({ key, archived }, title) {
  $("#new-title").value = title;
  $("#manage [value=archive]").textContent = archived ? "Unarchive" : "Archive";
  const choosing = ask($("#manage"));
  $("#new-title").select();
  const choice = await choosing;
  if (choice === "rename") {
    await call("threads.open", key);
    await call("thread.update", key, { title: $("#new-title").value });
    await loadThreads();
  } else if (choice === "archive") {
    await call(archived ? "threads.unarchive" : "threads.archive", key);
  } else if (choice === "delete") {
    $("#doomed").textContent = `Delete “${title}” and all its messages? This cannot be undone.`;
    if (await ask($("#confirm"))) await call("threads.delete", key);
  }
}
