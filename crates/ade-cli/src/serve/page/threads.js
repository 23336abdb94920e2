// The list of threads, and what can be done to one.

import { call } from "./bridge.js";
import { $, ask, el, notify } from "./dom.js";

/** @import { Summary } from "./types" */

/** The bridge tells of no turn in a thread that this page has not opened, nor of other programs. */
const POLL_MILLISECONDS = 2000;
const otherTabs = new BroadcastChannel("threads");
/** Missing until the first answer. @type {Summary[] | undefined} */
let threads;
let [lastAsked, lastShown, asking] = [0, 0, 0];

/** The open thread is in the address, so that a reload comes back to it. */
export const currentKey = () => new URLSearchParams(location.hash.slice(1)).get("thread");
/** @param {string} key */
export const addressOf = (key) => `#${new URLSearchParams({ thread: key })}`;
export const newKey = () => `chat-${crypto.randomUUID().slice(0, 8)}`;

/** Gives the threads, most recently active first, and has other tabs load them too. */
export function loadThreads() {
  otherTabs.postMessage("");
  return load();
}

/** @returns {Promise<Summary[]>} */
async function load() {
  const asked = ++lastAsked;
  asking++;
  const listed = (await call("threads.list").finally(() => asking--)).filter(({ key }) => key);
  if (asked > lastShown) {
    [threads, lastShown] = [listed, asked];
    drawThreads();
  }
  return listed;
}

function refresh() {
  if (threads && !asking && !document.hidden) load().catch(() => {});
}

export function drawThreads() {
  if (!threads) return;
  // Replacing an item between the press and the release of a button would lose the click.
  if ($("#sidebar li:active")) return requestAnimationFrame(drawThreads);
  const focused = document.activeElement.id;
  const words = $("#search").value.toLowerCase().split(/\s+/);
  const fits = (thread) => words.every((word) => `${thread.title ?? ""} ${thread.key} ${modelOf(thread)}`.toLowerCase().includes(word));
  for (const id of ["threads", "archived"]) {
    const listed = threads.filter((thread) => thread.archived === (id === "archived") && fits(thread));
    const list = el("ul", { id }, listed.map(item));
    if (!list.isEqualNode($(`#${id}`))) $(`#${id}`).replaceWith(list);
  }
  $("#archive").hidden = !$("#archived li");
  $("#list-note").hidden = !!$("#sidebar li");
  $("#list-note").textContent = threads.length ? "No chat matches." : "No chats yet.";
  $("#menu").classList.toggle("waiting", threads.some(({ key, awaitingInput }) => awaitingInput && key !== currentKey()));
  if (focused && document.activeElement === document.body) (document.getElementById(focused) ?? $("#search")).focus();
}

/** @param {string} time */
function when(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

/** @param {Summary} thread */
const modelOf = ({ model, modelSelection }) => modelSelection?.displayName ?? model;

/** @param {Summary} thread */
function item(thread) {
  const { key, updatedAt, awaitingInput, status } = thread;
  const title = thread.title ?? key;
  // A key that somebody chose is how they know the thread on the command line.
  const known = /^chat-[0-9a-f]{8}$/.test(key) ? modelOf(thread) : key;
  const state = awaitingInput ? el("b.waiting", {}, "Needs you") : status === "active" ? el("b", {}, "Working") : el("time", { dateTime: updatedAt }, when(updatedAt));
  const link = el("a", { id: `open:${key}`, href: addressOf(key), title: `Key: ${key}` }, el("span", {}, title), el("small", {}, state, ` · ${known}`));
  if (key === currentKey()) link.ariaCurrent = "page";
  const ariaLabel = `Rename, archive or delete ${title}`;
  const onclick = () => manage(thread, title).catch(notify);
  return el("li", {}, link, el("button.quiet", { id: `manage:${key}`, ariaLabel, onclick }, "⋯"));
}

/** The links that are on show, in order. */
const links = () => [...document.querySelectorAll("#sidebar li a")].filter((link) => link.checkVisibility());

/** @type {(thread: Summary, title: string) => Promise<void>} */
async function manage({ key, archived }, title) {
  const place = links().findIndex(({ id }) => id === `open:${key}`);
  $("#new-title").value = title;
  $("#manage [value=archive]").textContent = archived ? "Unarchive" : "Archive";
  const choosing = ask($("#manage"));
  $("#new-title").select();
  const choice = await choosing;
  if (choice === "rename") {
    await call("threads.open", key);
    await call("thread.update", key, { title: $("#new-title").value });
  } else if (choice === "archive") {
    await call(archived ? "threads.unarchive" : "threads.archive", key);
  } else if (choice === "delete") {
    $("#doomed").textContent = `Delete “${title}” and all its messages? This cannot be undone.`;
    if (await ask($("#confirm"))) await call("threads.delete", key);
  }
  await loadThreads();
  // The focus stays in the list: with the chat, or with the one that has taken its place.
  if (!document.activeElement.matches("body, #search, dialog:not([open]) *")) return;
  const own = document.getElementById(`manage:${key}`);
  (own?.checkVisibility() ? own : (links()[place] ?? links().at(-1) ?? $("#search"))).focus();
}

$("#search").oninput = ({ target }) => {
  $("#archive").open = !!target.value.trim();
  drawThreads();
};

$("#sidebar").addEventListener("keydown", (event) => {
  const stops = [$("#search"), ...links()];
  const at = stops.indexOf(event.target.closest("li")?.firstChild ?? event.target);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Enter" && at === 0) stops[1]?.click();
  else if (step) stops[at + step]?.focus();
  else return;
  event.preventDefault();
});

otherTabs.onmessage = refresh;
addEventListener("focus", refresh);
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, POLL_MILLISECONDS);
