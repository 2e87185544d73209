// The slider over all epochs that are kept. Its right end is the present.

import { serverNow } from "./api.js";
import { $, h, onSubmit, show, svg } from "./dom.js";
import { count, sentence, shortTime } from "./format.js";
import { navigate, replaceView, view } from "./view.js";

const maxTicks = 200;
const minTickHeight = 6;
const maxTickHeight = 26;
// A browser ignores a page that changes its address too often, so a drag does it ten times a second.
const dragUpdateMs = 100;

const slider = $("slider");
const timeField = $("jump-time");

let epochs;
// draggedEntries are the entries as they were when a drag began, so that new ones do not shift the thumb.
let draggedEntries = null;
// pendingView is where the slider has moved to, until the address follows.
let pendingView = null;

function describe(entry, { isPresent }) {
  const words = `${isPresent ? "Now, epoch" : "Epoch"} ${entry.epoch}, ${shortTime(entry.time)}: ${entry.what}`;
  slider.setAttribute("aria-valuetext", words);
  show($("moment"), words);
}

const mostMoved = (entries) => entries.reduce((most, entry) => Math.max(most, entry.moved ?? 0), 0);

function tickClass(entries) {
  if (entries.some((entry) => entry.aborted)) return "down";
  if (entries.some((entry) => entry.phase !== "stable")) return "moving";
  return "settled";
}

// ticks are higher where more moved, and red where a transition was aborted. In a long history,
// one tick stands for several epochs.
function ticks(entries) {
  const tickCount = Math.min(entries.length, maxTicks);
  const groups = Map.groupBy(entries, (_, i) => Math.floor((i * tickCount) / entries.length));
  const scale = mostMoved(entries) || 1;
  const shapes = [...groups].map(([place, group]) => {
    const height = Math.round(minTickHeight + (maxTickHeight - minTickHeight) * Math.sqrt(mostMoved(group) / scale));
    const x = `${(100 * place) / Math.max(tickCount - 1, 1)}%`;
    return svg("rect", { class: tickClass(group), x, y: maxTickHeight - height, width: 3, height, rx: 1.5 });
  });
  return svg("svg", { "aria-hidden": "true" }, shapes);
}

export function renderTimeline(state) {
  epochs = state.epochs;
  const { entries } = epochs;
  const isBeingMoved = draggedEntries || pendingView;
  if (isBeingMoved || entries.length === 0) return;

  const chosen = epochs.indexOf(view().epoch);
  const isPresent = chosen < 0;
  slider.max = entries.length - 1;
  slider.value = isPresent ? slider.max : chosen;
  describe(entries[slider.value], { isPresent });
  if (state.isAwaited) show($("moment"), `Epoch ${view().epoch} has not been fetched yet.`);
  show($("ticks"), ticks(entries));
  show(
    $("ends"),
    h("span", {}, shortTime(entries[0].time)),
    h("span", {}, count(entries.length, "epoch"), epochs.olderBefore && ", fetching more"),
    h("span", {}, "now"),
  );
}

function endDrag() {
  draggedEntries = null;
}

function applyPendingView() {
  replaceView(pendingView);
  pendingView = null;
}

slider.addEventListener("pointerdown", () => {
  draggedEntries = epochs.entries;
});
addEventListener("pointerup", endDrag);
addEventListener("pointercancel", endDrag);

slider.addEventListener("input", () => {
  const isPresent = slider.value === slider.max;
  const entry = (draggedEntries ?? epochs.entries)[slider.value];
  describe(entry, { isPresent });
  if (!pendingView) setTimeout(applyPendingView, dragUpdateMs);
  pendingView = { epoch: isPresent ? "" : entry.epoch };
});

// jumpTo goes to the epoch of a second. It returns why it cannot, or "".
async function jumpTo(second) {
  if (second > serverNow()) return "That time has not come yet.";
  const asked = epochs;
  const entry = await asked.fetchEntryAt(second);
  if (asked !== epochs) return ""; // another ring is in view by now
  if (!entry) return "The history that is kept does not go back to that time.";
  const isPresent = entry.epoch === epochs.entries.at(-1).epoch;
  navigate({ epoch: isPresent ? "" : entry.epoch });
  return "";
}

timeField.addEventListener("input", () => timeField.setCustomValidity(""));
onSubmit($("jump"), async () => {
  const objection = await jumpTo(new Date(timeField.value)).catch((error) => `${sentence(error.message)}.`);
  timeField.setCustomValidity(objection);
  timeField.reportValidity();
});
// An objection may not hold at the next try.
$("jump").querySelector("button").addEventListener("click", () => timeField.setCustomValidity(""));
