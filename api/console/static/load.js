// Load by node, and the hot keys.

import { $, h, show } from "./dom.js";
import { compact, count, percent, sentence, times } from "./format.js";
import { badge, bar, nodeLink, table } from "./parts.js";
import { link } from "./view.js";

const [mostNodes, mostKeys] = [8, 6];
const rate = (n) => `${compact(n)}/s`;

function busiest(nodes) {
  const ratio = (node) => (node.fair ? node.rate / node.fair : 0);
  const shown = nodes.toSorted((a, b) => ratio(b) - ratio(a)).slice(0, mostNodes);
  const scale = 1.05 * Math.max(...shown.map((node) => Math.max(node.rate, node.fair)));
  return table("Load by node", [[nodes.length > mostNodes ? "Busiest nodes" : "Node"], ["Load", "chart"], ["Rate", "number"], ["Of fair", "number"]],
    h("tbody", {}, shown.map((node) => h("tr", {},
      h("th", { scope: "row" }, nodeLink(node.id)),
      h("td", { class: "chart" }, bar({ value: node.rate / scale, mark: node.fair / scale })),
      h("td", { class: "number" }, rate(node.rate)),
      h("td", { class: `number ${ratio(node) >= 1.25 ? "far" : "quiet"}` }, times(ratio(node)))))));
}

function keyLink({ key, hash }) {
  return h("a", { class: "id", href: link(key ? { key, hash: "" } : { key: "", hash }) }, key || `hash ${hash.slice(0, 8)}…`);
}

function hottest({ keys, rate: all }) {
  return table("Hot keys", [["Hot key"], ["Owner"], ["Rate", "number"], ["Of all", "number"]],
    h("tbody", {}, keys.slice(0, mostKeys).map((hot) => h("tr", {},
      h("th", { scope: "row" }, keyLink(hot), " ", hot.too_hot && badge("too hot", "bad")),
      h("td", {}, hot.owner && nodeLink(hot.owner)),
      h("td", { class: "number" }, rate(hot.rate)),
      h("td", { class: "number quiet" }, percent(hot.rate / all))))));
}

function details(load) {
  const tooHot = load.keys.find((hot) => hot.too_hot);
  return [
    tooHot && h("p", { class: "note bad" }, keyLink(tooHot), " alone exceeds a node's fair share, so moving it would not help. Cache it, read it from all its replicas, or split it."),
    load.balancing && h("p", { class: "quiet" }, sentence(load.balancing)),
    busiest(load.nodes),
    load.keys.length > 0 && hottest(load),
  ];
}

export function renderLoad({ load, past }) {
  const known = load?.rate > 0;
  show($("load"),
    h("div", { class: "heading" }, h("h2", {}, past ? "Load now" : "Load"),
      known && h("span", { class: "quiet" }, `${rate(load.rate)} from ${count(load.reporters, "reporter")}`)),
    known ? details(load) : h("p", { class: "quiet" }, sentence(load?.refusal ?? "no node or client is reporting any load.")));
}
