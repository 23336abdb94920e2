// Building the page. Strings only ever become text nodes.

/** @type {(selector: string) => any} */
export const $ = (selector) => document.querySelector(selector);

/**
 * `el("p.note", {title}, ...children)`. Empty children are left out.
 * @type {(name: string, properties: object, ...children: any[]) => any}
 */
export function el(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  if (classes.length) node.classList.add(...classes);
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

/** What a program said, folded away. @param {string} text */
export const folded = (text) => el("details", {}, el("summary", {}, "Details"), el("pre", { tabIndex: 0 }, text));

/**
 * Shows a failure above the composer, or with no argument clears it.
 * @param {import("./types").Failure} [error]
 */
export function notify(error) {
  // The client's words for a dead runtime end with all that it printed.
  const isCrash = error?.code === "transport_closed";
  const text = isCrash ? "The agent runtime stopped. Try again once it is back." : (error?.message ?? "");
  const sentence = text.charAt(0).toUpperCase() + text.slice(1);
  $("#notice div").replaceChildren(sentence, ...(isCrash ? [folded(error.message)] : []));
  $("#notice").hidden = !error;
}

/**
 * A button that does nothing more while its action runs, and shows the action's failure.
 * It is not `disabled` meanwhile, which would take the focus from it.
 * @type {(name: string, label: string, act: () => Promise<unknown>) => HTMLButtonElement}
 */
export function action(name, label, act) {
  const button = el(name, { type: "button" }, label);
  button.onclick = async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    notify();
    await act().catch(notify);
    button.ariaDisabled = null;
  };
  return button;
}

/** A button that copies what `read` gives at that moment. @param {(button: HTMLElement) => string} read */
export function copier(read) {
  const button = action("button.quiet.copy", "Copy", async () => {
    await navigator.clipboard.writeText(read(button));
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
  return button;
}

/**
 * Opens a dialog, and gives the value of the button that closed it.
 * @type {(dialog: HTMLDialogElement) => Promise<string>}
 */
export function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

/**
 * Makes the children of `parent`, from `start` on, like `fresh`. Nodes that stay are kept, and with
 * them the selection, the focus and how far a block is scrolled.
 * @type {(parent: Node, fresh: ChildNode[], start?: number) => void}
 */
export function morph(parent, fresh, start = 0) {
  let old = parent.childNodes[start];
  for (const node of fresh) {
    const next = old?.nextSibling;
    if (!old) parent.appendChild(node);
    else if (old instanceof Text && node instanceof Text) rewrite(old, node.data);
    else if (old.cloneNode().isEqualNode(node.cloneNode())) morph(old, [...node.childNodes]);
    else old.replaceWith(node);
    old = next;
  }
  while (parent.childNodes.length > start + fresh.length) parent.lastChild.remove();
}

/** @type {(node: Text, text: string) => void} */
function rewrite(node, text) {
  const before = node.data;
  let same = text.startsWith(before) ? before.length : 0;
  while (same < before.length && before[same] === text[same]) same++;
  if (text !== before) node.replaceData(same, before.length - same, text.slice(same));
}
