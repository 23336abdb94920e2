// Starts the page, and keeps it in step with the address, the socket and the runtime.

import { call, connect, subscribe } from "./bridge.js";
import { isLive, openChat } from "./chat.js";
import { resumeSending, showDraft } from "./composer.js";
import { $, folded, notify } from "./dom.js";
import { loadModels, suggestModel } from "./models.js";
import { restylePlain } from "./prose.js";
import { currentKey, drawThreads, loadThreads } from "./threads.js";

const RESTARTING = "The agent runtime is down. Bringing it back…";
const GAVE_UP = "The agent runtime is down. Start ade-chat again.";

/** @type {(text?: string, details?: string) => void} */
function showOutage(text, details) {
  $("#outage").replaceChildren(text ?? "", details ? folded(details) : "");
  $("#outage").hidden = !text;
}

/** An outage has its banner already. */
function report(error) {
  if (error.code === "transport_closed" && $("#outage").hidden) showOutage(GAVE_UP, error.message);
  if (!["offline", "transport_closed"].includes(error.code)) notify(error);
}

function showThread() {
  const key = currentKey();
  openChat(key).catch((error) => {
    // The client's advice for an unknown key is to pass a model, which is no help here.
    const isUnknown = error.code === "invalid_option";
    report(isUnknown ? { message: `There is no thread “${key}”.` } : error);
  });
}

async function loadLists() {
  // Calls wait while the runtime restarts. A page that loads just then has missed the news of it.
  let isWaiting = true;
  setTimeout(async () => {
    const health = isWaiting && (await call("doctor").catch(report));
    if (isWaiting && health && !health.socket.connected) showOutage(RESTARTING);
  }, 1000);
  // The runtime answers nothing while it looks for providers, so the list is asked for first.
  const threads = await loadThreads().catch(report);
  loadModels().catch(report);
  isWaiting = false;
  if (!currentKey()) suggestModel(threads?.[0]?.modelSelection);
}

function onClientEvent({ event, payload }) {
  const isBack = event === "restart" ? payload.ok : payload.state === "reconnected";
  if (isBack || event === "gap") {
    showOutage();
    if (!isLive()) showThread();
    loadLists();
  } else if (event === "restart" && payload.final) {
    showOutage(GAVE_UP, payload.error);
  } else if (event === "exit" || event === "transport") {
    showOutage(RESTARTING);
  } else if (event === "threadLifecycle") {
    if (payload.change === "deleted" && payload.key === currentKey()) location.replace("#");
    loadThreads().catch(report);
  }
}

/** At phone width the list lies over the chat. */
function showSidebar(isShown) {
  $("#menu").ariaExpanded = document.body.classList.toggle("browsing", isShown);
  $("main").inert = isShown && $("#menu").checkVisibility();
  $(isShown ? "#new" : "#message").focus();
}

$("#menu").onclick = () => showSidebar(true);
$("#scrim").onclick = () => showSidebar(false);
// A handler that is a property cancels its event by returning `false`.
$("#sidebar").addEventListener("click", ({ target }) => target.closest("a") && showSidebar(false));
$("#sidebar").addEventListener("keydown", ({ key }) => key === "Escape" && showSidebar(false));
$("#notice > button").onclick = () => (notify(), $("#message").focus());
matchMedia("(max-width: 720px)").onchange = () => $("main").inert && showSidebar(false);

addEventListener("keydown", (event) => {
  if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if ($("#menu").checkVisibility()) showSidebar(true);
  $("#search").select();
  $("#search").focus();
});

addEventListener("hashchange", () => {
  notify();
  showDraft();
  drawThreads();
  showThread();
  $("#message").focus();
});

showDraft();
connect({
  onOpen() {
    showOutage();
    restylePlain();
    subscribe("client.subscribe", [], onClientEvent).then(showThread).then(resumeSending).then(loadLists, report);
  },
  onClose(isRefused) {
    const advice = isRefused ? "Open the new address that it printed." : "Trying again…";
    showOutage(`Not connected to ade-chat. ${advice}`);
  },
});
