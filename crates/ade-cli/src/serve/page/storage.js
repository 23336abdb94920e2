// What outlasts a reload of this tab.

/** @type {(name: string) => any} */
export const recall = (name) => JSON.parse(sessionStorage.getItem(`kept:${name}`) ?? "null");

/** An empty value is forgotten. @type {(name: string, value?: unknown) => void} */
export function keep(name, value) {
  try {
    if (value) sessionStorage.setItem(`kept:${name}`, JSON.stringify(value));
    else sessionStorage.removeItem(`kept:${name}`);
  } catch (error) {
    console.warn("This will not outlast a reload.", error);
  }
}
