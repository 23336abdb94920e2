// Writing, sending, steering and stopping. Text is kept until the runtime has taken it.

import { call } from "./bridge.js";
import { isRunning, openChat } from "./chat.js";
import { $, notify } from "./dom.js";
import { addFiles, showFiles, takeFiles } from "./files.js";
import { pickedModel } from "./models.js";
import { beingCreated, post, resume } from "./outbox.js";
import { scrollToEnd } from "./scroll.js";
import { keep, recall } from "./storage.js";
import { addressOf, currentKey, newKey } from "./threads.js";

const box = $("#message");

/** @param {string | null} key */
const slot = (key) => `draft:${key ?? ""}`;

export function showDraft() {
  box.value = recall(slot(currentKey())) ?? "";
  fit();
  showFiles();
}

function fit() {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

/** @type {(key: string | null, text: string) => void} */
function putBack(key, text) {
  const isShown = key === currentKey();
  const draft = [text, isShown ? box.value : recall(slot(key))].filter(Boolean).join("\n\n");
  keep(slot(key), draft);
  if (isShown) box.value = draft;
  fit();
}

/** @type {import("./outbox.js").Sender} */
const sender = {
  async onCreated(key) {
    if (currentKey()) return;
    keep(slot(null));
    keep(slot(key), box.value);
    const files = takeFiles(null);
    history.replaceState(null, "", addressOf(key));
    addFiles(key, files);
    await openChat(key);
  },
  onFailed({ key, text, files, creates }, error) {
    putBack(creates ? null : key, text);
    addFiles(creates ? null : key, files);
    notify(error);
  },
};

export const resumeSending = () => resume(sender);

$("#composer").onsubmit = (event) => {
  event.preventDefault();
  const [key, text] = [currentKey(), box.value];
  const files = takeFiles(key);
  if (!text.trim() && !files.length) return;
  const thread = key ? { key } : { key: beingCreated()?.key ?? newKey(), creates: pickedModel() ?? {} };
  box.value = "";
  box.oninput();
  box.focus();
  notify();
  scrollToEnd();
  post({ ...thread, text, files }, sender);
};

/**
 * Queued messages return to the composer, so that stopping starts nothing and erases nothing. One
 * with files cannot, and stays in the queue.
 * @param {string} key
 */
async function stop(key) {
  const queued = await call("thread.queue.list", key).catch(() => []);
  for (const { id, text } of queued.filter(({ text, attachments }) => text && !attachments?.length).reverse()) {
    await call("thread.queue.cancel", key, id).then(() => putBack(key, text), console.warn);
  }
  await call("thread.interrupt", key, { queue: "keep" });
}

$("#stop").onclick = () => {
  box.focus();
  stop(currentKey()).catch(notify);
};

box.oninput = () => {
  keep(slot(currentKey()), box.value);
  fit();
};

box.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "Escape" && isRunning()) $("#stop").click();
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    $("#composer").requestSubmit();
  }
};
