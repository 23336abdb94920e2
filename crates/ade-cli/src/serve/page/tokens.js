// Elements from the tokens that `ade-chat` has parsed Markdown into, and from diffs.

import { copier, el } from "./dom.js";

/** The lines after these are shown plain, as one node. */
const MAX_COLOURED_LINES = 2000;
const LINE_KINDS = { "+": "ins", "-": "del", "@": "span.hunk" };

/** @type {(diff: string) => Node[]} */
export function diffLines(diff) {
  const lines = diff.split(/(?<=\n)/);
  const rest = lines.splice(MAX_COLOURED_LINES).join("");
  return [...lines, rest].filter(Boolean).map((line) => el((line !== rest && LINE_KINDS[line[0]]) || "span", {}, line));
}

/** @param {string} href */
const link = (href) => ({ href, title: href, target: "_blank", rel: "noopener noreferrer" });

/**
 * How each token that is more than its name begins. An image is a link, so nothing is loaded.
 * @type {Record<string, (particular: string) => HTMLElement>}
 */
const STARTS = {
  heading: (level) => el(`h${Math.min(Number(level) + 1, 6)}`, {}),
  a: (href) => el("a", link(href)),
  image: (href) => el("a.image", link(href), "Image: "),
  path: (title) => el("span.path", { title }),
  ol: (start) => el("ol", { start }),
  th: (side) => el(side ? `th.${side}` : "th", {}),
  td: (side) => el(side ? `td.${side}` : "td", {}),
  pre: () => el("pre", { tabIndex: 0 }),
};

/**
 * What goes around a finished element.
 * @type {Record<string, (node: HTMLElement, particular: string) => HTMLElement>}
 */
const FRAMES = {
  table: (table) => el("div.wide", { tabIndex: 0 }, table),
  pre(pre, language) {
    if (language === "diff") pre = el("pre.diff", { tabIndex: 0 }, diffLines(pre.textContent));
    const code = (button) => button.closest(".code").lastChild.textContent.replace(/\n$/, "");
    return el("div.code", {}, el("div.caption", {}, el("small", {}, language), copier(code)), pre);
  },
};

/** @type {(tokens: import("./types").Token[]) => ChildNode[]} */
export function build(tokens) {
  const open = [{ node: el("div", {}), name: "", particular: "" }];
  for (const token of tokens) {
    if (typeof token === "string") {
      open.at(-1).node.append(token);
    } else if (token) {
      const [name, particular] = token;
      open.push({ node: STARTS[name]?.(particular) ?? el(name, {}), name, particular });
    } else {
      const { node, name, particular } = open.pop();
      open.at(-1).node.append(FRAMES[name]?.(node, particular) ?? node);
    }
  }
  return [...open[0].node.childNodes];
}
