// The first thing on the page: whether every key is served now, and if not, why and what to do. The words are the server's.

import { $, h, show } from "./dom.js";
import { count, sentence, shortList } from "./format.js";
import { view } from "./view.js";

function toneOf({ unavailable, degraded }) {
  if (unavailable > 0) return "bad";
  return degraded > 0 ? "warn" : "good";
}

const problemItem = ({ what, advice }) => h("li", {}, h("strong", {}, what), " ", advice);
const heldBackItem = ({ nodes, why }) => problemItem({ what: `Not removed: ${shortList(nodes)}.`, advice: `${sentence(why)}.` });
const outsiderItem = ({ id, why }) => h("li", {}, h("bdi", { class: "id" }, id), ` ${why}`);

function outsiders({ outside = [], more_outside: more = 0 }) {
  if (outside.length === 0) return null;
  return [
    h("p", {}, h("strong", {}, `${count(outside.length + more, "running node")} outside the ring:`)),
    h("ul", { class: "scrolls", tabindex: 0, "aria-label": "Running nodes outside the ring" }, outside.map(outsiderItem), more > 0 && h("li", {}, `and ${more} more`)),
  ];
}

export function renderServed({ condition }) {
  const { availability, problems = [], held_back: heldBack = [] } = condition;
  const items = [...problems.map(problemItem), ...heldBack.map(heldBackItem)];
  $("served").className = `banner ${toneOf(condition)}`;
  show($("served-title"), view().epoch && "Now: ", availability);
  show($("problems"), items.length > 0 && h("ul", {}, items));
  show($("outside"), outsiders(condition));
}
