// The dialog that shows a ring's settings and previews a change of them, and the buttons for the setting paused.

import { openDialog } from "./dialog.js";
import { $, h, onAction, onSubmit, show } from "./dom.js";
import { bytes, count, withoutZeros } from "./format.js";
import { mayChange, model } from "./model.js";
import { proposeBatch } from "./propose.js";

const form = $("settings-form");

// A setting's field has its name. toText gives what the field shows, and toValue what a batch says.
const duration = { toText: (text = "0s") => (text === "0s" ? "" : withoutZeros(text)), toValue: (text) => text || "0s" };
const settings = {
  copy_rate: { toText: (rate) => (rate ? `${bytes(rate)}/s` : ""), toValue: (text) => text || "none" },
  max_moving: { toText: (fraction) => (fraction ? Number((100 * fraction).toPrecision(12)) : ""), toValue: (text) => Number(text) / 100 },
  replicas: { toText: String, toValue: Number },
  balance_by: { toText: String, toValue: String },
  evict_after: duration,
  repair_every: duration,
  lease_ttl: duration,
  overlap: duration,
  phase_timeout: duration,
};

let ringName;
let opening;
// textsAtOpening let a change leave alone what the user has not touched, and so what somebody else has set meanwhile.
let textsAtOpening;

const textsOfForm = () => Object.fromEntries(Object.keys(settings).map((name) => [name, form.elements[name].value.trim()]));

function fixedSettings(ring) {
  const cuts = { balanced: count(ring.partitions, "partition"), tokens: count(ring.vnodes, "virtual node") }[ring.placement];
  const facts = [`${ring.handoff} handoff`, `${ring.placement} placement`, cuts, `hash ${ring.hash}`, ring.hash_tag && `hash tag ${ring.hash_tag}`];
  return `Fixed for life: ${facts.filter(Boolean).join(", ")}.`;
}

onAction("settings", () => {
  const { ring } = model.ring.live;
  ringName = ring.name;
  for (const [name, { toText }] of Object.entries(settings)) form.elements[name].value = toText(ring[name]);
  for (const label of form.querySelectorAll("[data-handoff]")) label.hidden = !label.dataset.handoff.split(" ").includes(ring.handoff);
  textsAtOpening = textsOfForm();
  $("settings-fields").disabled = !mayChange();
  $("settings-preview").hidden = !mayChange();
  show($("settings-title"), "Settings of ring ", h("bdi", {}, ring.name));
  show($("settings-fixed"), fixedSettings(ring));
  show($("settings-error"));
  opening = openDialog($("ring-settings"));
});

onSubmit(form, () => {
  const changed = Object.entries(textsOfForm()).filter(([name, text]) => text !== textsAtOpening[name]);
  show($("settings-error"), changed.length === 0 && "No setting has been changed.");
  if (changed.length === 0) return;
  const { replicas, ...others } = Object.fromEntries(changed.map(([name, text]) => [name, settings[name].toValue(text)]));
  const batch = { replicas, settings: Object.keys(others).length > 0 ? others : undefined };
  proposeBatch({ title: `Change the settings of ring ${ringName}`, batch, onRun: opening.close });
});

onAction("pause", () => proposeBatch({ title: `Pause ring ${model.ring.name}`, batch: { settings: { paused: true } } }));
onAction("unpause", () => proposeBatch({ title: `Unpause ring ${model.ring.name}`, batch: { settings: { paused: false } } }));
