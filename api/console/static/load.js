// Load by node, and the hot keys.

import { $, h, show } from "./dom.js";
import { compact, count, factor, percent, sentence, visibleText } from "./format.js";
import { badge, bar, nodeLink, quietParagraph, table } from "./parts.js";
import { link } from "./view.js";

const maxNodes = 8;
const maxKeys = 6;
// A node with this many times its fair share stands out.
const overloaded = 1.25;

const perSecond = (rate) => `${compact(rate)}/s`;
const ofFairShare = (node) => (node.fair ? node.rate / node.fair : 0);

function nodeRow(node, scale) {
  const cells = [
    h("th", { scope: "row" }, nodeLink(node.id)),
    h("td", { class: "chart" }, bar({ value: node.rate / scale, mark: node.fair / scale })),
    h("td", { class: "number" }, perSecond(node.rate)),
    h("td", { class: ofFairShare(node) >= overloaded ? "number far" : "number quiet" }, factor(ofFairShare(node))),
  ];
  return h("tr", {}, cells);
}

function busiestNodes(nodes) {
  const shown = nodes.toSorted((a, b) => ofFairShare(b) - ofFairShare(a)).slice(0, maxNodes);
  const scale = 1.05 * Math.max(...shown.map((node) => Math.max(node.rate, node.fair)));
  const nodeHeading = nodes.length > maxNodes ? "Busiest nodes" : "Node";
  const columns = [[nodeHeading], ["Load", "chart"], ["Rate", "number"], ["Of fair", "number"]];
  const rows = shown.map((node) => nodeRow(node, scale));
  return table("Load by node", columns, h("tbody", {}, rows));
}

// keyLink goes by the hash unless the reporters send a key's whole text.
function keyLink({ key, hash, partial }) {
  if (key && !partial) return h("a", { class: "id", href: link({ key, hash: "" }) }, visibleText(key));
  return h("a", { class: "id", href: link({ key: "", hash }) }, key ? `${visibleText(key)}…` : `hash ${hash.slice(0, 8)}…`);
}

function keyRow(hotKey, totalRate) {
  const cells = [
    h("th", { scope: "row" }, keyLink(hotKey), " ", hotKey.too_hot && badge("too hot", "warn")),
    h("td", {}, hotKey.owner && nodeLink(hotKey.owner)),
    h("td", { class: "number" }, perSecond(hotKey.rate)),
    h("td", { class: "number quiet" }, percent(hotKey.rate / totalRate)),
  ];
  return h("tr", {}, cells);
}

function hottestKeys(load) {
  const columns = [["Hot key"], ["Owner"], ["Rate", "number"], ["Of all", "number"]];
  const rows = load.keys.slice(0, maxKeys).map((hotKey) => keyRow(hotKey, load.rate));
  return table("Hot keys", columns, h("tbody", {}, rows));
}

function details(load) {
  const tooHot = load.keys.find((hotKey) => hotKey.too_hot);
  return [
    tooHot && h("p", { class: "note warn" }, keyLink(tooHot), " is too hot. ", load.advice),
    load.balancing && quietParagraph(sentence(load.balancing)),
    busiestNodes(load.nodes),
    load.keys.length > 0 && hottestKeys(load),
  ];
}

export function renderLoad({ load, past }) {
  const isReported = load?.rate > 0;
  const total = isReported && h("span", { class: "quiet" }, `${perSecond(load.rate)} from ${count(load.reporters, "reporter")}`);
  const body = isReported ? details(load) : quietParagraph(sentence(load?.refusal ?? "no node or client is reporting any load."));
  show($("load"), h("div", { class: "heading" }, h("h2", {}, past ? "Load now" : "Load"), total), body);
}
