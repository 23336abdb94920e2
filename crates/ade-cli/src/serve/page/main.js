// Starts the page, and keeps it in step with the address, the socket and the runtime.

import { call, connect, subscribe } from "./bridge.js";
import { isLive, openChat } from "./chat.js";
import { showDraft } from "./composer.js";
import { $, notify } from "./dom.js";
import { loadModels, suggestModel } from "./models.js";
import { currentKey, drawThreads, loadThreads } from "./threads.js";

const RESTARTING = "The agent runtime is down. Bringing it back…";
const gaveUp = (why) => `The agent runtime is down. Start ade-chat again. ${why ?? ""}`;

function showOutage(text) {
  $("#outage").textContent = text ?? "";
  $("#outage").hidden = !text;
}

/** An outage has its banner already. */
function report(error) {
  if (error.code === "transport_closed" && $("#outage").hidden) showOutage(gaveUp(error.message));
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
  loadModels().catch(report);
  // Calls wait while the runtime restarts. A page that loads just then has missed the news of it.
  let isWaiting = true;
  setTimeout(async () => {
    const health = isWaiting && (await call("doctor").catch(report));
    if (isWaiting && health && !health.socket.connected) showOutage(RESTARTING);
  }, 1000);
  const threads = await loadThreads().catch(report);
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
    showOutage(gaveUp(payload.error));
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
  $(isShown ? "#new" : "#message").focus();
}

$("#menu").onclick = () => showSidebar(true);
$("#scrim").onclick = () => showSidebar(false);
$("#sidebar").onclick = ({ target }) => target.closest("a") && showSidebar(false);
$("#sidebar").onkeydown = ({ key }) => key === "Escape" && showSidebar(false);
$("#notice button").onclick = () => notify();

addEventListener("hashchange", () => {
  notify();
  showDraft();
  drawThreads();
  showThread();
  $("#message").focus();
});
// The command line may have made or changed threads meanwhile.
addEventListener("focus", () => loadThreads().catch(console.warn));

showDraft();
connect({
  onOpen() {
    showOutage();
    subscribe("client.subscribe", [], onClientEvent).then(showThread).then(loadLists, report);
  },
  onClose(isRefused) {
    const advice = isRefused ? "Open the new address that it printed." : "Trying again…";
    showOutage(`Not connected to ade-chat. ${advice}`);
  },
});
