// Writing, sending, steering and stopping. Text is kept until the runtime has taken it.

import { call } from "./bridge.js";
import { isRunning, openChat, scrollToEnd, whenOpen } from "./chat.js";
import { $, notify } from "./dom.js";
import { chosenModel } from "./models.js";
import { addressOf, currentKey } from "./threads.js";

const box = $("#message");
/** Messages on their way, as `{key, text}`. They go one at a time, in order. */
const unsent = [];
let sending = Promise.resolve();

const slot = (key) => `draft:${key ?? ""}`;
const joined = (...texts) => texts.filter(Boolean).join("\n\n");

function store(key, text) {
  try {
    text ? sessionStorage.setItem(slot(key), text) : sessionStorage.removeItem(slot(key));
  } catch (error) {
    console.warn("The draft will not outlast a reload.", error);
  }
}

export function showDraft() {
  box.value = sessionStorage.getItem(slot(currentKey())) ?? "";
  fit();
}

function fit() {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

function putBack({ key, text }) {
  const isShown = key === currentKey();
  const draft = joined(text, isShown ? box.value : sessionStorage.getItem(slot(key)));
  store(key, draft);
  if (isShown) box.value = draft;
  fit();
}

async function create(text) {
  const key = `chat-${crypto.randomUUID().slice(0, 8)}`;
  const title = [...text.trim().slice(0, 200).split("\n")[0]].slice(0, 60).join("");
  await call("threads.open", key, { ...(await chosenModel()), title });
  for (const message of unsent) message.key ??= key;
  if (currentKey()) return;
  store(null, "");
  store(key, box.value);
  history.replaceState(null, "", addressOf(key));
  await openChat(key);
}

async function deliver(message) {
  await (message.key ? whenOpen() : create(message.text));
  const { key, text } = message;
  if (key === currentKey() && isRunning()) return call("thread.steer", key, text);
  await call("thread.send", key, text).catch((error) => {
    if (error.code !== "turn_in_flight") throw error;
    return call("thread.steer", key, text);
  });
}

$("#composer").onsubmit = (event) => {
  event.preventDefault();
  const message = { key: currentKey(), text: box.value };
  if (!message.text.trim()) return;
  unsent.push(message);
  box.value = "";
  box.oninput();
  box.focus();
  notify();
  scrollToEnd();
  document.body.classList.add("sending");
  sending = sending.then(async () => {
    await deliver(message).catch((error) => (putBack(message), notify(error)));
    unsent.shift();
    document.body.classList.toggle("sending", unsent.length > 0);
  });
};

$("#stop").onclick = () => {
  box.focus();
  call("thread.interrupt", currentKey()).catch(notify);
};

box.oninput = () => {
  store(currentKey(), box.value);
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

addEventListener("pagehide", () => unsent.toReversed().forEach(putBack));
