// Who changed what, and why: one row a change, back from the epoch in view.

import { $, h, onAction, show } from "./dom.js";
import { goDuration, percent, shortTime } from "./format.js";
import { badge, epochLink, table, whoAndWhy } from "./parts.js";
import { link, onRingChange, view } from "./view.js";

const columns = [["Epoch"], ["Time"], ["What"], ["Who and why"], ["Moved", "number optional"]];

const firstRows = 8;
// maxRows grows with each click on "Show older".
let maxRows = firstRows;
let redraw = () => {};

// distinctCauses counts changes as one if the same caller asked for them with the same reason.
function distinctCauses(entry) {
  const causes = new Map();
  for (const cause of entry.changes ?? []) causes.set(JSON.stringify([cause.by, cause.reason]), cause);
  return [...causes.values()];
}

function whatHappened(entry) {
  const phaseLengths = Object.entries(entry.took ?? {}).map(([phase, length]) => `${phase} ${goDuration(length)}`);
  return [
    h("span", { class: entry.aborted && "error" }, entry.what),
    " ",
    entry.stage && badge(entry.stage, "busy"),
    entry.took && h("small", { class: "quiet optional" }, phaseLengths.join(", ")),
  ];
}

function row(entry, chosen) {
  const causes = distinctCauses(entry).map((cause) => h("div", {}, whoAndWhy(cause)));
  const hasMoved = entry.moved && !entry.aborted && entry.phase === "stable";
  const moved = hasMoved ? percent(entry.moved) : "–";
  const cells = [
    h("th", { scope: "row" }, epochLink(entry.epoch)),
    h("td", {}, h("time", { datetime: entry.time }, shortTime(entry.time))),
    h("td", { class: "words" }, whatHappened(entry)),
    h("td", { class: "words" }, causes),
    h("td", { class: "number optional" }, moved),
  ];
  return h("tr", { "data-key": entry.epoch, "aria-current": entry === chosen && "true" }, cells);
}

// entriesUpTo returns one entry for each change: its last, or for the one that was running then, its phase.
function entriesUpTo(epochs, last) {
  const running = epochs.startOfPhase(last?.epoch);
  return epochs.entries.filter((entry) => entry.epoch <= last.epoch && (entry === running || !entry.stage));
}

export function renderHistory(state) {
  redraw = () => renderHistory(state);
  const { epochs } = state;
  const { node, epoch } = view();
  const chosen = epochs.entry(epoch);
  const entries = entriesUpTo(epochs, chosen ?? epochs.entries.at(-1)).filter((entry) => !node || entry.nodes?.includes(node));
  const newestFirst = entries.slice(-maxRows).reverse();
  const rows = newestFirst.map((entry) => row(entry, chosen));
  const scope = [
    chosen && `up to epoch ${chosen.epoch} `,
    node && ["of node ", h("bdi", {}, node), " ", h("a", { href: link({ node: "" }) }, "(show all)")],
  ];
  show(
    $("history"),
    h("div", { class: "heading" }, h("h2", {}, "History"), h("span", { class: "quiet" }, scope)),
    table("History, newest first", columns, h("tbody", {}, rows)),
    entries.length > maxRows && h("p", { class: "more" }, h("button", { "data-action": "older" }, "Show older")),
  );
}

onRingChange(() => {
  maxRows = firstRows;
});

onAction("older", () => {
  maxRows += 50;
  redraw();
});
