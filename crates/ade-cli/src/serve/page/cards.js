// Approvals and questions.

import { call } from "./bridge.js";
import { $, action, el } from "./dom.js";
import { Prose } from "./prose.js";
import { keep, recall } from "./storage.js";
import { fields, inWords, particulars, spelt } from "./tools.js";

/** @import { Place, Question, Request } from "./types" */
/** @typedef {(method: string, ...args: unknown[]) => Promise<void>} Answerer */

const QUESTIONS = ["question", "structured_question", "plan_approval", "model_selection"];
const ENDINGS = { rejected: "Declined", cancelled: "Withdrawn", expired: "Not answered" };
/** What is asked, and what “Always allow” then covers. */
const APPROVALS = {
  command: ["Run this command?", "this exact command"],
  edit: ["Make this change?", "this exact change"],
  read: ["Read this?", "this exact path"],
  fetch: ["Fetch this page?", "this exact address"],
  mcp: ["Use this tool?", "this tool with exactly these arguments"],
};

/** @type {(row: {request: Request, state: string, answers: object}, place: Place) => HTMLElement} */
export function card({ request, state, answers }, place) {
  const slot = `answer:${place.key}:${request.turnId}:${request.itemId}`;
  const isQuestion = QUESTIONS.includes(request.requestKind);
  const heading = isQuestion ? "Question" : (APPROVALS[request.toolUse?.type]?.[0] ?? "Allow this?");
  const frame = (...parts) => el(`section.card.${state}`, { ariaLabel: heading }, ...parts);
  if (state !== "pending") {
    keep(slot);
    const badge = el("span.badge", {}, ENDINGS[state] ?? (isQuestion ? "Answered" : "Allowed"));
    if (isQuestion) return frame(el("h3", {}, heading, badge), answered(request, answers));
    const what = request.toolUse ? inWords(request.toolUse, place)[1] : request.description;
    const summary = el("summary", {}, badge, el("code", {}, spelt(what.slice(0, 300))));
    return frame(el("details", {}, summary, asked(request, place)));
  }
  /** @type {Answerer} */
  const answer = async (method, ...args) => {
    await call(method, place.key, request.itemId, ...args);
    $("#message").focus();
  };
  return frame(el("h3", {}, heading), isQuestion ? form(request, slot, answer) : [asked(request, place), choices(request, answer)]);
}

/** @type {(request: Request, place: Place) => unknown[]} */
function asked({ description, toolUse, detail }, place) {
  if (!toolUse) return [el("p", {}, spelt(description)), detail && fields(detail)];
  const [verb, object] = inWords(toolUse, place, /** @type {any} */ (detail)?.tool);
  const isElsewhere = toolUse.cwd && toolUse.cwd !== place.cwd;
  return [
    description !== object && el("p.why", {}, spelt(description)),
    toolUse.type === "command" ? el("pre.command", {}, spelt(object)) : el("p", {}, `${verb} `, el("code", {}, spelt(object))),
    isElsewhere && el("small", {}, `In ${spelt(toolUse.cwd)}`),
    particulars(toolUse),
  ];
}

/** @type {(request: Request, answer: Answerer) => unknown[]} */
function choices({ toolUse }, answer) {
  const choice = (name, label, decision) => action(name, label, () => answer("thread.approve", decision));
  const scope = APPROVALS[toolUse?.type]?.[1] ?? "this exact call";
  return [
    el(
      "div.actions",
      {},
      choice("button.primary", "Allow", "accept"),
      toolUse && choice("button", "Always allow", "accept_always"),
      choice("button.danger", "Decline", "reject"),
    ),
    toolUse && el("small.scope", {}, `“Always allow” covers only ${scope}, in this chat, until it is deleted.`),
  ];
}

/** A plan has no questions of its own, and is answered with a remark. @type {(request: Request) => Question[]} */
const questionsOf = ({ questions, options }) => (questions.length ? questions : [{ question: "", options }]);

/** @param {Request} request */
const preface = (request) =>
  !request.questions.some(({ question }) => question === request.description) && new Prose(request.description).node;

/** @type {(request: Request, given: object) => unknown[]} */
function answered(request, given) {
  const reply = (id) => given[id] && el("strong", {}, ` ${[given[id]].flat().join(", ")}`);
  return [preface(request), ...request.questions.map(({ id, question }) => el("p", {}, question, reply(id)))];
}

/** @type {(request: Request, slot: string, answer: Answerer) => unknown[]} */
function form(request, slot, answer) {
  const all = questionsOf(request).map(field);
  const submit = action("button.primary", "Answer", async () => {
    const filled = all.filter(({ read }) => read().length);
    if (request.questions.length && !filled.length) throw new Error("Choose or write an answer.");
    const response = request.questions.length
      ? { answers: Object.fromEntries(filled.map(({ id, read }) => [id, read()])) }
      : { responseText: filled[0]?.read() };
    await answer("thread.respond", response);
  });
  submit.type = "submit";
  const decline = () => answer("thread.respond", { decision: "reject" });
  const actions = el("div.actions", {}, submit, action("button", "Decline", decline));
  const node = el("form", { onsubmit: (event) => event.preventDefault() }, all.map(({ node }) => node), actions);

  // A half-written answer outlasts a reload. A secret is never stored.
  const inputs = [...node.querySelectorAll("input:not([type=password])")];
  const state = (input) => (input.type === "text" ? "value" : "checked");
  recall(slot)?.forEach((value, at) => inputs[at] && (inputs[at][state(inputs[at])] = value));
  node.oninput = node.onchange = () => keep(slot, inputs.map((input) => input[state(input)]));
  return [preface(request), node];
}

/** @param {Question} question @param {number} index */
function field({ id, question, options, multiSelect, allowsFreeform, isSecret }, index) {
  const type = multiSelect ? "checkbox" : "radio";
  const boxes = options.map(({ value }) => el("input", { type, value, name: `q${index}` }));
  const labels = options.map(({ label, description }, at) =>
    el("label.option", {}, boxes[at], label, description !== label && el("small", {}, description)),
  );
  const placeholder = options.length ? "Something else" : "Your answer";
  const own = el("input", { type: isSecret ? "password" : "text", placeholder });
  own.ariaLabel = placeholder;
  if (!multiSelect) {
    own.oninput = () => boxes.forEach((box) => (box.checked = false));
    boxes.forEach((box) => (box.onchange = () => (own.value = "")));
  }
  const read = () => {
    const chosen = [...boxes.filter((box) => box.checked), own].map(({ value }) => value);
    return multiSelect ? chosen.filter(Boolean) : chosen[0];
  };
  const isFree = allowsFreeform || !options.length;
  return { id, read, node: el("fieldset", {}, question && el("legend", {}, question), labels, isFree && own) };
}
