// The little Markdown that makes a reply readable. HTML, links and images stay as they were written.

import { el } from "./dom.js";

/** Longer text is shown plain, so that each delta costs only its own size. */
export const MAX_STYLED = 30_000;

const FENCE = /^ *```[^`\n]*\n([^]*?)(?:^ *``` *$|(?![^]))/m;
const INLINE = /(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,6} .+$)/m;

export function prose(text) {
  if (text.length > MAX_STYLED) return [el("p", {}, text)];
  return text.split(FENCE).flatMap((part, index) =>
    index % 2
      ? el("pre", { tabIndex: 0 }, part.replace(/\n$/, ""))
      : part.split(/\n{2,}/).filter((block) => block.trim()).map(paragraph),
  );
}

function paragraph(text) {
  const styled = (part) => {
    if (part[0] === "`") return el("code", {}, part.slice(1, -1));
    if (part[0] === "*") return el("strong", {}, part.slice(2, -2));
    return el("strong.heading", {}, part.replace(/^#+ /, ""));
  };
  const parts = text.replace(/^\n|\n$/g, "").split(INLINE);
  return el("p", {}, parts.map((part, index) => (index % 2 ? styled(part) : part)));
}
