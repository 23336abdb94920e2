// Messages on their way. They go one at a time and in order, and a reload neither loses nor doubles one.

import { call, isConnected, subscribe } from "./bridge.js";
import { isRunning, whenOpen } from "./chat.js";
import { upload } from "./files.js";
import { chosenModel } from "./models.js";
import { keep, recall } from "./storage.js";
import { currentKey } from "./threads.js";

/** @import { Failure, Outgoing } from "./types" */
/** @typedef {{onCreated: (key: string) => Promise<void>, onFailed: (message: Outgoing, error: Failure) => void}} Sender */

/** How long a message that had left may take to show in its thread. */
const ARRIVAL_MILLISECONDS = 20_000;
/** @type {Outgoing[]} */
const unsent = [];
/** Those whose answer was lost with the page or the connection. @type {Set<Outgoing>} */
const doubtful = new Set();
let sending = Promise.resolve();

/** The first message of a thread that is being made. */
export const beingCreated = () => unsent.find(({ creates }) => creates);

/** @type {(message: Outgoing, sender: Sender) => void} */
export function post(message, sender) {
  unsent.push(message);
  document.body.classList.add("sending");
  sending = sending.then(async () => {
    await deliver(message, sender).catch((error) => {
      if (error.code === "offline" && message.sentAt) doubtful.add(message);
      else sender.onFailed(message, error);
    });
    unsent.shift();
    document.body.classList.toggle("sending", unsent.length > 0);
  });
}

/** @type {(message: Outgoing, sender: Sender) => Promise<void>} */
async function deliver(message, { onCreated }) {
  const { key, text, files } = message;
  if (message.creates) {
    if (!message.creates.model) message.creates = await chosenModel();
    const title = [...(text.trim() || files[0].name).slice(0, 200).split("\n")[0]].slice(0, 60).join("");
    await call("threads.open", key, { ...message.creates, title });
    for (const later of unsent) if (later.key === key) delete later.creates;
    await onCreated(key);
  }
  // The wait for an earlier opening can have failed with its connection.
  const isShown = key === currentKey() && (await whenOpen()?.then(() => true, () => false));
  if (!isShown) await call("threads.open", key);
  const send = async (method) => {
    delete message.sentAt;
    const attachments = await upload(key, files);
    if (isConnected()) message.sentAt = Date.now();
    await call(method, key, text, { attachments });
  };
  if (key === currentKey() && isRunning()) return send("thread.steer");
  await send("thread.send").catch((error) => {
    if (error.code !== "turn_in_flight") throw error;
    return send("thread.steer");
  });
}

/** Goes on with what a reload or a lost connection has left. @param {Sender} sender */
export function resume(sender) {
  const left = recall("outbox") ?? [];
  keep("outbox");
  for (const { hadFiles, ...rest } of left) {
    const message = { ...rest, files: [] };
    if (message.sentAt) doubtful.add(message);
    else if (hadFiles) sender.onFailed(message, { message: "The reload came before your files had gone. Attach them again." });
    else post(message, sender);
  }
  for (const message of doubtful) {
    arrival(message).then(
      () => doubtful.delete(message),
      (error) => error.code !== "offline" && doubtful.delete(message) && sender.onFailed(message, error),
    );
  }
}

/** @param {Outgoing} message */
async function arrival({ key, text, sentAt }) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const isIt = (row) => row?.body.type === "user" && row.body.text.trim() === text.trim() && Date.parse(row.timestamp) >= sentAt - 50;
  const look = ({ rows, changes }) => (rows ?? changes?.map(({ row }) => row))?.some(isIt) && resolve();
  await call("threads.open", key);
  const subscription = await subscribe("thread.rows.subscribe", [key], look);
  setTimeout(reject, ARRIVAL_MILLISECONDS, new Error("Your message does not seem to have arrived. Send it again."));
  await promise.finally(subscription.end);
}

addEventListener("pagehide", () => {
  const all = [...(recall("outbox") ?? []), ...doubtful, ...unsent];
  keep("outbox", all.length && all.map(({ files, ...rest }) => ({ ...rest, hadFiles: files?.length > 0 || rest.hadFiles })));
});
// A page that the browser has only put aside goes on with what it holds.
addEventListener("pageshow", ({ persisted }) => persisted && keep("outbox"));
