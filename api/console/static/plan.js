// Shows what a change would do. The coordinator has worked all of it out.

import { h } from "./dom.js";
import { count, percent, sentence, shortList } from "./format.js";
import { bar, quietParagraph, table, waitList } from "./parts.js";

const maxNodes = 8;
const maxRanges = 50;

const nodeID = (id) => h("bdi", { class: "id" }, id);
const warning = (...children) => h("p", { class: "note warn" }, children);
const scrollBox = (label, content) => h("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": label }, content);

// effectList leaves none out, since any one may be the mistake that the preview is for.
function effectList(effects) {
  const items = effects.map(({ node, text }) => h("li", {}, node ? [nodeID(node), " ", text] : h("strong", {}, text)));
  return scrollBox("Effects", h("ul", { class: "waits" }, items));
}

function shareRow({ id, before, after }, scale) {
  const cells = [
    h("th", { scope: "row" }, nodeID(id)),
    h("td", { class: "chart" }, bar({ value: before / scale, after: after / scale })),
    h("td", { class: "number" }, percent(before)),
    h("td", { class: "number" }, percent(after)),
  ];
  return h("tr", {}, cells);
}

// shareTable shows the shares that change most.
function shareTable(nodes) {
  const difference = ({ before, after }) => Math.abs(after - before);
  const changing = nodes.filter((node) => difference(node) > 1e-9).sort((a, b) => difference(b) - difference(a));
  if (changing.length === 0) return null;
  const shown = changing.slice(0, maxNodes);
  const scale = Math.max(...shown.flatMap(({ before, after }) => [before, after]));
  const columns = [["Node"], ["Share", "chart"], ["Before", "number"], ["After", "number"]];
  const rows = shown.map((node) => shareRow(node, scale));
  const more = changing.length - maxNodes;
  return [table("Shares that change", columns, h("tbody", {}, rows)), more > 0 && quietParagraph(`and ${count(more, "more node")}`)];
}

const rangeRow = ({ first, last, owners }) => h("tr", {}, h("td", {}, first), h("td", {}, last), h("td", {}, shortList(owners)));

function rangesAtRisk({ risk, at_risk: ranges }) {
  const columns = [["First hash"], ["Last hash"], ["Owners"]];
  const rows = ranges.slice(0, maxRanges).map(rangeRow);
  const more = ranges.length - maxRanges;
  return h(
    "div",
    { class: "note bad" },
    h("p", {}, h("strong", {}, risk), " Too few of their owners are up and staying, or no node would keep them."),
    scrollBox("Ranges at risk", table("Ranges at risk", columns, h("tbody", {}, rows))),
    more > 0 && h("p", {}, `and ${count(more, "more range")}`),
  );
}

// isRunnable says whether submitting the change would do anything.
export const isRunnable = (plan) => !plan.refusal && !plan.nothing_to_do && !plan.under_way;

function boundsText({ max_moved: maxMoved }) {
  const copies = maxMoved > 0 ? `at most ${percent(maxMoved)} of all replicas` : "nothing";
  return `If the ring changes before this starts, it runs only if it has no other effect and copies ${copies}.`;
}

export function planView(plan) {
  const notes = (plan.notes ?? []).filter((note) => note !== plan.refusal);
  return [
    h("h3", {}, `Plan from epoch ${plan.epoch}`),
    plan.refusal && h("p", { class: "note bad" }, h("strong", {}, "This would be refused. "), sentence(plan.refusal)),
    plan.effects.length > 0 && effectList(plan.effects),
    h("p", {}, plan.outcome),
    plan.risk && rangesAtRisk(plan),
    shareTable(plan.nodes),
    notes.map((note) => warning(sentence(note))),
    plan.waiting_on && [h("h3", {}, "It would wait on"), waitList(plan.waiting_on)],
    isRunnable(plan) && !plan.exact && warning("Other changes are under way, so this one would be queued."),
    isRunnable(plan) && quietParagraph(boundsText(plan)),
  ];
}
