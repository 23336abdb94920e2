// The model picker.

import { call } from "./bridge.js";
import { $, el } from "./dom.js";

const picker = $("#model");
let catalog = [];
/** The model of the open thread, or the one that was last chosen. */
let current;
let loading;

export function loadModels() {
  loading = Promise.all([call("models.list"), call("providers.status")]).then(([models, statuses]) => {
    // The catalog calls a model available even if its provider is not installed.
    const rank = ({ provider }) => !!statuses[provider]?.installed * (1 + statuses[provider]?.authenticated);
    catalog = models
      .filter((model) => model.isAvailable)
      .map((model) => ({ ...model, rank: rank(model) || 0, group: statuses[model.provider]?.displayName }))
      .sort((a, b) => b.rank - a.rank);
    draw();
  });
  return loading;
}

export function showModel({ modelId: id, provider, displayName }) {
  if (current?.id === id) return;
  current = { id, provider, displayName: displayName ?? id };
  draw();
}

/** What a new thread starts on. */
export async function chosenModel() {
  await loading;
  const chosen = catalog.find(({ id }) => id === picker.value) ?? current;
  if (!chosen) throw new Error("No model is available. Run `ade-chat doctor` to see why.");
  return { provider: chosen.provider, model: chosen.id };
}

/** `change(id)` may refuse, and the picker then goes back. */
export function onModelChosen(change) {
  picker.onchange = async () => {
    const chosen = catalog.find(({ id }) => id === picker.value) ?? current;
    if (await change(chosen.id)) current = chosen;
    else draw();
  };
}

function draw() {
  const option = ({ id, displayName }) => el("option", { value: id }, displayName);
  const groups = [...Map.groupBy(catalog, ({ provider }) => provider)].map(([provider, models]) => {
    const label = (models[0].group ?? provider) + (models[0].rank ? "" : " (not installed)");
    return el("optgroup", { label }, models.map(option));
  });
  const isUnlisted = current && !catalog.some(({ id }) => id === current.id);
  picker.replaceChildren(...(isUnlisted ? [option(current)] : []), ...groups);
  const best = catalog.find((model) => model.isDefault && model.provider === catalog[0].provider);
  picker.value = (current ?? best ?? catalog[0])?.id;
}
