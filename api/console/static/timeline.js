// The slider over all epochs that are kept. Its right end is the present.

import { $, h, onSubmit, show, svg } from "./dom.js";
import { count, moment, when } from "./format.js";
import { go, slide, view } from "./view.js";

const slider = $("slider");
const mostTicks = 200;
let epochs;
// held are the entries as they were when the thumb was taken, so that new ones do not shift it.
let held = null;
let pending = null;

function describe(entry, live) {
  const words = `${live ? "Now, epoch" : "Epoch"} ${entry.epoch}, ${when(entry.time)}: ${entry.summary}`;
  slider.setAttribute("aria-valuetext", words);
  show($("moment"), words);
}

// ticks are as high as the share that moved, and red where a transition was aborted.
function ticks(entries) {
  const places = Math.min(entries.length, mostTicks);
  const groups = Map.groupBy(entries, (_, i) => Math.floor((i * places) / entries.length));
  const most = entries.reduce((max, { moved = 0 }) => Math.max(max, moved), 1e-9);
  return svg("svg", { "aria-hidden": "true" }, [...groups].map(([place, group]) => {
    const height = Math.round(6 + 20 * Math.sqrt(Math.max(...group.map(({ moved = 0 }) => moved)) / most));
    const kind = group.some(({ aborted }) => aborted) ? "down" : group.some(({ phase }) => phase !== "stable") ? "moving" : "settled";
    return svg("rect", { class: kind, x: `${(100 * place) / (places - 1 || 1)}%`, y: 26 - height, width: 3, height, rx: 1.5 });
  }));
}

export function renderTimeline(following) {
  ({ epochs } = following);
  const { entries } = epochs;
  if (held || pending || !entries.length) return;
  const chosen = epochs.indexOf(view().epoch);
  slider.max = entries.length - 1;
  slider.value = chosen < 0 ? slider.max : chosen;
  describe(entries[slider.value], chosen < 0);
  show($("ticks"), ticks(entries));
  show($("ends"), h("span", {}, when(entries[0].time)), h("span", {}, count(entries.length, "epoch"), epochs.older && ", fetching more"), h("span", {}, "now"));
}

slider.addEventListener("pointerdown", () => (held = epochs.entries));
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (held = null));

// A browser ignores a page that changes its address too often, so a drag does it ten times a second.
slider.addEventListener("input", () => {
  const live = slider.value === slider.max;
  const entry = (held ?? epochs.entries)[slider.value];
  describe(entry, live);
  if (!pending) {
    setTimeout(() => {
      slide(pending);
      pending = null;
    }, 100);
  }
  pending = { epoch: live ? "" : entry.epoch };
});

const time = $("jump-time");
time.addEventListener("input", () => time.setCustomValidity(""));
onSubmit($("jump"), () => {
  const entry = epochs.at(new Date(time.value).getTime() + 999); // the end of that second
  if (entry) go({ epoch: entry.epoch });
  else time.setCustomValidity(`The history begins ${moment(epochs.entries[0].time)}.`);
  time.reportValidity();
});
