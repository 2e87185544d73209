// Shows what a change would do. The coordinator has worked all of it out.

import { h } from "./dom.js";
import { count, percent, position, sentence, some, sum } from "./format.js";
import { bar, table, waits } from "./parts.js";

const [mostNodes, mostRanges] = [8, 50];

const nodeID = (id) => h("bdi", { class: "id" }, id);

// effects lists them all, since any one may be the mistake that the preview is for.
function effects(list) {
  const items = list.map(({ node, text }) => h("li", {}, node ? [nodeID(node), " ", text] : h("strong", {}, text)));
  return h("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Effects" }, h("ul", { class: "waits" }, items));
}

function outcome(plan) {
  if (plan.nothing_to_do) return "Nothing to do: the ring is already so.";
  if (plan.under_way) return `Change ${plan.under_way} does this already.`;
  if (!plan.moved) return "Nothing would be copied.";
  return [h("strong", {}, percent(plan.moved)), ` of all replicas would be copied; the least possible is ${percent(plan.least)}.`];
}

function shares(nodes) {
  const gap = ({ before, after }) => Math.abs(after - before);
  const changing = nodes.filter((node) => gap(node) > 1e-9).sort((a, b) => gap(b) - gap(a));
  const shown = changing.slice(0, mostNodes);
  const scale = Math.max(...shown.flatMap(({ before, after }) => [before, after]));
  return shown.length > 0 && [
    table("Shares that change", [["Node"], ["Share", "chart"], ["Before", "number"], ["After", "number"]],
      h("tbody", {}, shown.map(({ id, before, after }) => h("tr", {},
        h("th", { scope: "row" }, nodeID(id)),
        h("td", { class: "chart" }, bar({ value: before / scale, after: after / scale })),
        h("td", { class: "number" }, percent(before)), h("td", { class: "number" }, percent(after)))))),
    changing.length > mostNodes && h("p", { class: "quiet" }, `and ${count(changing.length - mostNodes, "more node")}`),
  ];
}

function risks(ranges) {
  const share = sum(ranges, ({ first, last }) => position(BigInt(last) - BigInt(first) + 1n));
  return h("div", { class: "note bad" },
    h("p", {}, h("strong", {}, `Data at risk in ${count(ranges.length, "range")}, ${percent(share)} of the keys.`),
      " Too few of their owners are up and staying, or no node would keep them."),
    h("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Ranges at risk" },
      table("Ranges at risk", [["First hash"], ["Last hash"], ["Owners"]], h("tbody", {}, ranges.slice(0, mostRanges).map(({ first, last, owners }) =>
        h("tr", {}, h("td", {}, first), h("td", {}, last), h("td", {}, some(owners))))))),
    ranges.length > mostRanges && h("p", {}, `and ${count(ranges.length - mostRanges, "more range")}`));
}

// runnable says whether submitting the change would do anything.
export const runnable = (plan) => !plan.refusal && !plan.nothing_to_do && !plan.under_way;

export function planView(plan) {
  return [
    h("h3", {}, `Plan from epoch ${plan.epoch}`),
    plan.refusal && h("p", { class: "note bad" }, h("strong", {}, "This would be refused. "), sentence(plan.refusal)),
    (plan.not_members ?? []).map((id) => h("p", { class: "note warn" }, nodeID(id), " is not a member.")),
    plan.effects.length > 0 && effects(plan.effects),
    h("p", {}, outcome(plan)),
    plan.at_risk.length > 0 && risks(plan.at_risk),
    shares(plan.nodes),
    (plan.notes ?? []).filter((note) => note !== plan.refusal).map((note) => h("p", { class: "note warn" }, sentence(note))),
    plan.waiting_on && [h("h3", {}, "It would wait on"), waits(plan.waiting_on)],
    runnable(plan) && !plan.exact && h("p", { class: "note warn" }, "Other changes are under way, so this one would be queued, and what it does may differ from this plan."),
  ];
}
