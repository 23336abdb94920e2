// Approvals and questions.

import { call } from "./bridge.js";
import { $, action, el } from "./dom.js";

const QUESTIONS = ["question", "structured_question", "plan_approval", "model_selection"];
const APPROVALS = { command: "Run this command?", file_change: "Change these files?" };
const ENDINGS = { rejected: "Declined", cancelled: "Withdrawn", expired: "Not answered" };

export function card({ request, state, answers }, key) {
  const isQuestion = QUESTIONS.includes(request.requestKind);
  const isOpen = state === "pending";
  const heading = isQuestion ? "Question" : (APPROVALS[request.kind] ?? "Allow this?");
  const ending = ENDINGS[state] ?? (isQuestion ? "Answered" : "Allowed");
  const answer = async (method, ...args) => {
    await call(method, key, request.itemId, ...args);
    $("#message").focus();
  };
  return el(
    `section.card.${state}`,
    { ariaLabel: heading },
    el("h3", {}, heading, !isOpen && el("span.badge", {}, ending)),
    isQuestion ? questions(request, isOpen, answers, answer) : approval(request, isOpen, answer),
  );
}

/** What is approved must read as it will run, so marks that hide or reorder text are spelt out. */
const spelt = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);

function approval({ description, toolUse, detail }, isOpen, answer) {
  const { command, paths, diff } = toolUse ?? {};
  const shown = command ?? (paths && `${paths.join("\n")}\n\n${diff}`);
  const choice = (name, label, decision) =>
    action(name, label, () => answer("thread.approve", decision));
  const all = toolUse ?? detail;
  const particulars = all && el("pre", { tabIndex: 0 }, spelt(JSON.stringify(all, null, 2)));
  return [
    description && description !== command && el("p", {}, spelt(description)),
    shown && el("pre.command", {}, spelt(shown)),
    isOpen && all && el("details", { open: !shown }, el("summary", {}, "Details"), particulars),
    isOpen &&
      el(
        "div.actions",
        {},
        choice("button.primary", "Allow", "accept"),
        choice("button", "Always allow", "accept_always"),
        choice("button.danger", "Decline", "reject"),
      ),
  ];
}

function questions(request, isOpen, given, answer) {
  const { description, options } = request;
  // A plan has no questions of its own, and is answered with a remark.
  const asked = request.questions.length ? request.questions : [{ question: description, options }];
  const isRepeated = asked.some(({ question }) => question === description);
  const preface = !isRepeated && el("p", {}, description);
  if (!isOpen) {
    const reply = (id) => given[id] && el("strong", {}, ` ${[given[id]].flat().join(", ")}`);
    return [preface, ...asked.map(({ id, question }) => el("p", {}, question, reply(id)))];
  }

  const fields = asked.map(field);
  const submit = action("button.primary", "Answer", async () => {
    const filled = fields.filter(({ read }) => read().length);
    if (request.questions.length && !filled.length) throw new Error("Choose or write an answer.");
    const response = request.questions.length
      ? { answers: Object.fromEntries(filled.map(({ id, read }) => [id, read()])) }
      : { responseText: filled[0]?.read() };
    await answer("thread.respond", response);
  });
  submit.type = "submit";
  const decline = () => answer("thread.respond", { decision: "reject" });
  const actions = el("div.actions", {}, submit, action("button", "Decline", decline));
  const onsubmit = (event) => event.preventDefault();
  return [preface, el("form", { onsubmit }, fields.map(({ node }) => node), actions)];
}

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
  return { id, read, node: el("fieldset", {}, el("legend", {}, question), labels, isFree && own) };
}
