// Building the page. Strings only ever become text nodes.

export const $ = (selector) => document.querySelector(selector);

/** `el("p.note", {title}, ...children)`. Empty children are left out. */
export function el(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Shows a failure above the composer, or with no argument clears it. */
export function notify(error) {
  const text = error?.message ?? "";
  $("#notice span").textContent = text.charAt(0).toUpperCase() + text.slice(1);
  $("#notice").hidden = !error;
}

/** A button that is disabled while its action runs, and shows the action's failure. */
export function action(name, label, act) {
  const button = el(name, { type: "button" }, label);
  button.onclick = async () => {
    button.disabled = true;
    notify();
    await act().catch(notify);
    button.disabled = false;
  };
  return button;
}

/** Opens a dialog, and gives the value of the button that closed it. */
export function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}
