// A growing Markdown text. `ade-chat` parses it, and is sent only the blocks that can still change.

import { el, morph } from "./dom.js";
import { build } from "./tokens.js";

/** A long open block is parsed the less often, so that its cost stays a small share of the time. */
const LETTERS_PER_MILLISECOND = 300;
const LETTERS_PER_REQUEST = 2_000_000;

/** @type {Set<Prose>} */
const due = new Set();
/** Those that are shown plain, since `ade-chat` could not be reached. @type {Set<Prose>} */
const plain = new Set();
let isParsing = false;

export class Prose {
  node = el("div.prose", {});
  #text = "";
  #settled = { length: 0, nodes: 0 };
  #isWaiting = false;
  #notBefore = 0;

  /** @param {string} text */
  constructor(text) {
    this.append(text);
  }

  /** @param {string} text */
  append(text) {
    this.#text += text;
    if (this.#isWaiting) return;
    this.#isWaiting = true;
    const join = () => (due.add(this), queueMicrotask(parseDue));
    const wait = this.#notBefore - performance.now();
    wait > 4 ? setTimeout(join, wait) : join();
  }

  /** What is to be parsed. */
  take() {
    const open = this.#text.slice(this.#settled.length);
    this.#isWaiting = false;
    this.#notBefore = performance.now() + open.length / LETTERS_PER_MILLISECOND;
    return open;
  }

  /** @param {import("./types").Parsed} [parsed] */
  show(parsed) {
    const { length, nodes } = this.#settled;
    if (!parsed) {
      plain.add(this);
      morph(this.node, [el("p", {}, this.#text.slice(length))], nodes);
    } else if (parsed.definesLinks && length) {
      // From now on nothing settles, since the whole has that definition too.
      this.#settled = { length: 0, nodes: 0 };
      this.append("");
    } else {
      const settled = build(parsed.settled);
      morph(this.node, [...settled, ...build(parsed.open)], nodes);
      this.#settled = { length: length + parsed.settledLength, nodes: nodes + settled.length };
    }
  }
}

async function parseDue() {
  if (isParsing) return;
  isParsing = true;
  while (due.size) {
    const [batch, texts] = [[], []];
    let size = 0;
    for (const prose of due) {
      due.delete(prose);
      batch.push(prose);
      texts.push(prose.take());
      if ((size += texts.at(-1).length) > LETTERS_PER_REQUEST) break;
    }
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(texts) };
    const parsed = await fetch(`/markdown${location.search}`, request).then((answer) => answer.json()).catch(console.warn);
    batch.forEach((prose, index) => prose.show(parsed?.[index]));
  }
  isParsing = false;
}

export function restylePlain() {
  for (const prose of plain) prose.append("");
  plain.clear();
}
