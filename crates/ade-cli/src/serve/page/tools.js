// What the agent does, in the same words on every provider.

import { el } from "./dom.js";
import { diffLines } from "./tokens.js";

/** @import { Drawn, Place, Tool, ToolUse } from "./types" */

const CHANGES = { create: "Create", delete: "Delete", Add: "Create", Delete: "Delete" };
const ENDINGS = { running: "running", failed: "failed", interrupted: "stopped", stopped: "stopped" };
/** A diff of more lines than this begins folded. */
const OPEN_LINES = 30;

/** Marks that hide or reorder text are spelt out, so that a call reads as it runs. @param {string} text */
export const spelt = (text) =>
  text.replace(/(?![\n\t]|\r\n)[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);

/** @type {(path: string, place: Place) => string} */
const within = (path, { cwd }) => (path.startsWith(`${cwd}/`) ? path.slice(cwd.length + 1) : path);

/**
 * A verb and its object. `name` is the provider's for the tool.
 * @type {(use: ToolUse, place: Place, name?: string) => [string, string]}
 */
export function inWords(use, place, name = "") {
  switch (use.type) {
    case "command": return ["Run", use.command];
    case "read": return use.pattern ? ["Find", `${use.pattern} in ${within(use.path, place)}`] : ["Read", within(use.path, place)];
    case "edit": return edit(use, place, name);
    case "fetch": return ["Fetch", use.url];
    case "webSearch": return ["Search the web for", use.query];
    case "subagent": return ["Delegate", use.prompt];
    case "mcp": return ["Use", `${use.server}: ${use.tool}`];
    default: return ["Use", use.name ?? name];
  }
}

/** @type {(use: ToolUse, place: Place, name: string) => [string, string]} */
function edit({ paths, diff }, place, name) {
  // OpenCode's patch has the kinds in its own headings.
  const headings = new Map([...diff.matchAll(/^\*\*\* (Add|Delete) File: (.+)$/gm)].map(([, kind, path]) => [path, kind]));
  const verbOf = (path) => CHANGES[headings.get(path) ?? place.changes.get(path)] ?? (/^write/i.test(name) ? "Write" : "Edit");
  const [verbs, files] = [paths.map(verbOf), paths.map((path) => within(path, place))];
  if (paths.length === 2 && diff.endsWith(`\n\nMoved to: ${paths[1]}`)) return ["Move", files.join(" → ")];
  if (new Set(verbs).size < 2) return [verbs[0] ?? "Edit", files.join(", ")];
  return ["Change", files.map((file, at) => `${file} (${verbs[at].toLowerCase()})`).join(", ")];
}

/** All that a call is given beyond its object. @type {(use: ToolUse) => HTMLElement | undefined} */
export function particulars(use) {
  if (use.type === "edit") return use.diff ? el("pre.diff", { tabIndex: 0 }, diffLines(spelt(use.diff))) : undefined;
  return use.arguments ? fields(use.arguments) : undefined;
}

/** An object as a list of names and values. @param {unknown} given */
export function fields(given) {
  const value = (it) => spelt(typeof it === "string" ? it : JSON.stringify(it, null, 2));
  const pairs = typeof given === "object" ? Object.entries(given) : [["", given]];
  return el("dl", { tabIndex: 0 }, pairs.map(([name, it]) => [el("dt", {}, spelt(name)), el("dd", {}, value(it))]));
}

/** @param {Tool} tool */
function output({ kind, text, result }) {
  if (kind === "command") return text;
  if (kind === "fileChange" || result === null || result.synthetic) return "";
  const said = [result, result.output, result.error, result.message].find((it) => typeof it === "string");
  const parts = [result, result.content].find(Array.isArray);
  const inWords = (part) => part?.text ?? part?.url ?? (part?.type ? `[${part.type}]` : JSON.stringify(part));
  return said ?? parts?.map(inWords).join("\n") ?? JSON.stringify(result, null, 2);
}

/** @param {Tool} tool */
function outcome({ toolUse: { diff }, exitCode, status }) {
  if (exitCode !== null) return el(exitCode ? "span.badge.bad" : "span.badge", {}, `exit ${exitCode}`);
  if (status !== "completed") return el(status === "failed" ? "span.badge.bad" : "span.badge", {}, ENDINGS[status] ?? status);
  const count = (name, sign, pattern) => diff.match(pattern) && el(name, {}, sign + diff.match(pattern).length);
  return diff && el("span.counts", {}, count("ins", "+", /^\+(?!\+\+ )/gm), count("del", "−", /^-(?!-- )/gm));
}

/** @type {(tool: Tool, place: Place) => Drawn} */
export function toolRow(tool, place) {
  const { toolUse, kind, name, args, status } = tool;
  // A question has a card of its own.
  if (["AskUserQuestion", "question", "request_user_input"].includes(name)) return { node: new Comment(name) };
  for (const path of toolUse.paths ?? []) place.changes.set(path, kind === "fileChange" ? args.kind : "");
  const [verb, object] = inWords(toolUse, place, kind === "call" ? name : "");
  const isChange = toolUse.type === "edit" && status === "completed";
  const said = el("pre.output", { tabIndex: 0 }, !isChange && output(tool));
  const isCut = object.length > 30 || object.includes("\n");
  const node = el(
    "details.tool",
    { open: isChange && toolUse.diff.split("\n", OPEN_LINES + 1).length <= OPEN_LINES },
    el("summary", {}, verb, el("code", { title: object }, spelt(object.slice(0, 300))), outcome(tool)),
    isCut && toolUse.type !== "edit" && el("pre", { tabIndex: 0 }, spelt(object)),
    particulars(toolUse),
    said,
  );
  node.dataset.status = status;
  return { node, append: kind === "command" ? (text) => said.append(text) : undefined };
}
