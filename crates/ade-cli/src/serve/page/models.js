// The model picker.

import { call } from "./bridge.js";
import { $, el, notify } from "./dom.js";

/** OpenCode's models are listed only after a search, which starts OpenCode. */
const REFRESH = " refresh";
const picker = $("#model");
let catalog = [];
/** The model of the open thread, or the one that was last chosen. */
let current;
let loading;

export function loadModels(method = "models.list") {
  return (loading = Promise.all([call(method), call("providers.status")]).then(take));
}

function take([models, statuses]) {
  const described = (model) => {
    const status = statuses[model.id.startsWith("opencode/") ? "opencode" : model.provider];
    // The catalog calls a model available even if its provider is not installed.
    const rank = status?.installed ? 1 + status.authenticated : 0;
    return { ...model, rank, group: statuses[model.provider]?.displayName ?? model.provider };
  };
  catalog = models.filter((model) => model.isAvailable).map(described);
  catalog.sort((a, b) => b.rank - a.rank);
  draw();
}

/** @param {import("./types").ModelSelection} model */
export function showModel({ modelId: id, provider, displayName }) {
  if (current?.id === id) return;
  current = { id, provider, displayName: displayName ?? id };
  draw();
}

/** Until one is chosen, a new thread starts on the model of the newest. */
export function suggestModel(model) {
  if (model && !current) showModel(model);
}

/** What the picker shows now. @returns {import("./types").Choice | undefined} */
export function pickedModel() {
  const chosen = catalog.find(({ id }) => id === picker.value) ?? current;
  return chosen && { provider: chosen.provider, model: chosen.id };
}

/** What a new thread starts on, once the models are known. */
export async function chosenModel() {
  await (loading ?? loadModels()).catch(console.warn);
  if (!pickedModel()) throw new Error("No model is available. Run `ade-chat doctor` to see why.");
  return pickedModel();
}

/** `change(id)` may refuse, and the picker then goes back. */
export function onModelChosen(change) {
  picker.onchange = async () => {
    if (picker.value === REFRESH) {
      picker.replaceChildren(el("option", {}, "Looking for models…"));
      return loadModels("models.refresh").catch((error) => (notify(error), draw()));
    }
    const chosen = catalog.find(({ id }) => id === picker.value) ?? current;
    if (await change(chosen.id)) current = chosen;
    else draw();
  };
}

function draw() {
  const option = ({ id, displayName }) => el("option", { value: id }, displayName);
  const groups = [...Map.groupBy(catalog, ({ provider }) => provider)].map(([provider, models]) => {
    const label = models[0].group + (models[0].rank ? "" : " (not installed)");
    return el("optgroup", { label }, models.map(option));
  });
  const isUnlisted = current && !catalog.some(({ id }) => id === current.id);
  const refresh = el("option", { value: REFRESH }, "Look for more models…");
  picker.replaceChildren(...(isUnlisted ? [option(current)] : []), ...groups, refresh);
  const best = catalog.find((model) => model.isDefault && model.provider === catalog[0].provider);
  picker.value = (current ?? best ?? catalog[0])?.id;
}
