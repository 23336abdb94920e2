// The files of the message that is being written: picked, pasted or dropped.

import { call } from "./bridge.js";
import { $, el, notify } from "./dom.js";
import { currentKey } from "./threads.js";

const [MAX_BYTES, MAX_FILES] = [50 << 20, 64];
/** As base64, a part fits into one call. */
const PART_BYTES = 2 << 20;
/** By the thread's key. @type {Map<string | null, File[]>} */
const drafts = new Map();

export function showFiles() {
  const files = drafts.get(currentKey()) ?? [];
  const chip = (file, at) => {
    const onclick = () => (files.splice(at, 1), showFiles(), $("#message").focus());
    const remove = el("button.quiet", { type: "button", ariaLabel: `Remove ${file.name}`, onclick }, "✕");
    return el("span.chip", {}, el("span", {}, file.name), remove);
  };
  $("#files").replaceChildren(...files.map(chip));
}

/** @type {(key: string | null, files: File[]) => void} */
export function addFiles(key, files) {
  drafts.set(key, [...(drafts.get(key) ?? []), ...files]);
  showFiles();
}

/** @type {(key: string | null) => File[]} */
export function takeFiles(key) {
  const files = drafts.get(key) ?? [];
  drafts.delete(key);
  showFiles();
  return files;
}

/** @param {FileList} chosen */
function choose(chosen) {
  const all = [...(drafts.get(currentKey()) ?? []), ...chosen];
  const fits = all.length <= MAX_FILES && all.reduce((sum, { size }) => sum + size, 0) <= MAX_BYTES;
  notify(fits ? undefined : { message: `A message takes ${MAX_FILES} files of ${MAX_BYTES >> 20} MB in all. Choose fewer or smaller ones.` });
  if (fits) addFiles(currentKey(), [...chosen]);
  $("#message").focus();
}

/** @type {(part: Blob, name: string) => Promise<string>} */
const base64 = (part, name) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`“${name}” cannot be read. If it is a folder, attach its files.`));
    reader.readAsDataURL(part);
  });

/** Gives the `attachments` of the thread's next message. @type {(key: string, files: File[]) => Promise<object[]>} */
export async function upload(key, files) {
  for (const [id, file] of files.entries()) {
    for (let at = 0; at === 0 || at < file.size; at += PART_BYTES) {
      await call("thread.upload", key, String(id), at, await base64(file.slice(at, at + PART_BYTES), file.name));
    }
  }
  return files.map(({ name, type }, id) => ({ uploadId: String(id), name, mimeType: type || undefined }));
}

$("#attach").onclick = () => $("#picker").click();
$("#picker").onchange = ({ target }) => {
  choose(target.files);
  target.value = "";
};
$("#message").onpaste = (event) => {
  const { files, types } = event.clipboardData;
  // An office program copies a picture of the text along with it.
  if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  choose(files);
};
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  choose(event.dataTransfer.files);
});
