// Follows the end of the conversation while the reader is there.

import { $ } from "./dom.js";

const scroller = $("#scroller");
/** How far from the end the view is held while the page changes, or `null` if it is not. */
let held = 0;
/** Where the view was last put. Any other position is the reader's doing. */
let put = 0;

const fromEnd = () => scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop;

function restore() {
  if (held === null) return;
  scroller.scrollTop = scroller.scrollHeight - scroller.clientHeight - held;
  put = scroller.scrollTop;
}

export function scrollToEnd() {
  held = 0;
  restore();
}

/** Keeps what is in view there while older rows come in above. */
export function holdPlace() {
  [held, put] = [fromEnd(), scroller.scrollTop];
}

/** Lets a row grow below without moving the view, unless that is at the end. */
export function releasePlace() {
  if (held) held = null;
}

scroller.onscroll = () => {
  if (scroller.scrollTop !== put) held = fromEnd() < 40 ? 0 : null;
  put = scroller.scrollTop;
};
// Opening a fold must not carry its first lines out of view.
scroller.onclick = ({ target }) => {
  if (target.closest("details:not([open]) > summary")) held = null;
};
const observer = new ResizeObserver(restore);
observer.observe(scroller);
observer.observe(scroller.firstElementChild);
