// How a turn ended, and what can be done with it: copy, retry, edit and fork.

import { call } from "./bridge.js";
import { $, action, ask, copier, el } from "./dom.js";
import { explain, problem } from "./problems.js";
import { scrollToEnd } from "./scroll.js";
import { addressOf, loadThreads, newKey } from "./threads.js";

/** @import { Place, Row } from "./types" */

const CUT_OFF = "This reply was cut off, because the agent runtime stopped. Retry, or ask it to go on.";

/** Claude gives a refusal by its service as if the model had said it. @param {Row} [row] */
export const isApiError = (row) => row?.body.type === "text" && row.body.text.startsWith("API Error: ");

/**
 * The end of a turn. `status` is missing for one that never had an end, and `before` is its row
 * before that.
 * @type {(turn: {id: string | null, status?: any, before?: Row, text: () => string}, place: Place) => HTMLElement}
 */
export function ending({ id, status, before, text }, { key }) {
  const retry = action("button.quiet.retry", "Retry", () => rerun("thread.retry", key));
  const fork = action("button.quiet", "Fork", () => forkAt(key, id));
  fork.title = "Go on from here in a new chat";
  return el("div.ending", {}, remark(status, before), el("div.after", {}, copier(text), retry, id && fork));
}

/** @type {(status: any, before?: Row) => HTMLElement | undefined} */
function remark(status, before) {
  if (!status || status.synthetic) return problem(CUT_OFF, status?.message);
  if (status.turnStatus === "interrupted") return el("p.aside", {}, "Stopped");
  // A failed turn repeats the error before it.
  if (status.turnStatus !== "failed" || before?.body.type === "error") return;
  return explain({ message: isApiError(before) ? before.body.text : status.message });
}

/** @type {(method: string, ...args: unknown[]) => Promise<void>} */
async function rerun(method, ...args) {
  $("#message").focus();
  scrollToEnd();
  await call(method, ...args);
}

/** @type {(key: string, throughTurnId: string) => Promise<void>} */
async function forkAt(key, throughTurnId) {
  const [fork, title] = [newKey(), `Fork of ${$("#title").textContent}`.slice(0, 200)];
  await call("thread.fork", key, fork, { throughTurnId });
  try {
    await call("threads.open", fork);
    await call("thread.update", fork, { title });
  } finally {
    location.hash = addressOf(fork);
    await loadThreads();
  }
}

/** A button that edits the last message. An edit that fails is offered again. @type {(text: string, place: Place) => HTMLElement} */
export function editor(text, { key }) {
  return action("button.quiet.edit", "Edit", async () => {
    $("#edited").value = text;
    if (await ask($("#edit"))) await rerun("thread.editLast", key, (text = $("#edited").value));
  });
}

$("#edited").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit($("#edit .primary"));
};
