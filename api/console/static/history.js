// Who changed what, and why: one row a transition, back from the epoch in view.

import { $, h, onAction, show } from "./dom.js";
import { midway } from "./epochs.js";
import { percent, took, when } from "./format.js";
import { badge, cause, epochLink, table } from "./parts.js";
import { link, view } from "./view.js";

const columns = [["Epoch"], ["Time"], ["What"], ["Who and why"], ["Moved", "number optional"]];
let rows = 8;
let redraw = () => {};

function row(entry, chosen) {
  const causes = new Map((entry.changes ?? []).map((asked) => [JSON.stringify([asked.by, asked.reason]), asked]));
  return h("tr", { "data-key": entry.epoch, "aria-current": entry === chosen && "true" },
    h("th", { scope: "row" }, epochLink(entry.epoch)),
    h("td", {}, h("time", { datetime: entry.time }, when(entry.time))),
    h("td", { class: "words" }, entry.summary, " ", midway(entry) && badge(entry.phase, "busy"),
      entry.aborted && h("div", { class: "error" }, entry.aborted),
      entry.took && h("small", { class: "quiet optional" }, Object.entries(entry.took).map(([phase, length]) => `${phase} ${took(length)}`).join(", "))),
    h("td", { class: "words" }, [...causes.values()].map((asked) => h("div", {}, cause(asked)))),
    h("td", { class: "number optional" }, entry.moved && !entry.aborted ? percent(entry.moved) : "–"));
}

export function renderHistory(following) {
  redraw = () => renderHistory(following);
  const { epochs } = following;
  const { node, epoch } = view();
  const chosen = epochs.entry(epoch);
  const last = chosen ?? epochs.entries.at(-1);
  const running = epochs.phaseOf(last?.epoch);
  const found = epochs.entries.filter((entry) =>
    entry.epoch <= last.epoch && (entry === running || !midway(entry)) && (!node || entry.nodes?.includes(node)));
  show($("history"),
    h("div", { class: "heading" }, h("h2", {}, "History"), h("span", { class: "quiet" },
      chosen && `up to epoch ${chosen.epoch} `, node && ["of node ", h("bdi", {}, node), " ", h("a", { href: link({ node: "" }) }, "(show all)")])),
    table("History, newest first", columns, h("tbody", {}, found.slice(-rows).reverse().map((entry) => row(entry, chosen)))),
    found.length > rows && h("p", { class: "more" }, h("button", { "data-action": "older" }, "Show older")));
}

onAction("older", () => {
  rows += 50;
  redraw();
});
