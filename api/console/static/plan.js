// Shows what a change would do.

import { h } from "./dom.js";
import { count, percent, position, sentence, some, sum } from "./format.js";
import { bar, table, waits } from "./parts.js";

const [mostNodes, mostRanges] = [8, 50];

function shares(nodes) {
  const gap = ({ before, after }) => Math.abs(after - before);
  const changing = nodes.filter((node) => gap(node) > 1e-9).sort((a, b) => gap(b) - gap(a));
  const shown = changing.slice(0, mostNodes);
  const scale = Math.max(...shown.flatMap(({ before, after }) => [before, after]));
  return shown.length > 0 && [
    table("Shares that change", [["Node"], ["Share", "chart"], ["Before", "number"], ["After", "number"]],
      h("tbody", {}, shown.map(({ id, before, after }) => h("tr", {},
        h("th", { scope: "row" }, h("bdi", { class: "id" }, id)),
        h("td", { class: "chart" }, bar({ value: before / scale, after: after / scale })),
        h("td", { class: "number" }, percent(before)), h("td", { class: "number" }, percent(after)))))),
    changing.length > mostNodes && h("p", { class: "quiet" }, `and ${count(changing.length - mostNodes, "more node")}`),
  ];
}

function risks(ranges) {
  const share = sum(ranges, ({ first, last }) => position(BigInt(last) - BigInt(first) + 1n));
  return h("div", { class: "note bad" },
    h("p", {}, h("strong", {}, `Data at risk in ${count(ranges.length, "range")}, ${percent(share)} of the keys.`),
      " Too few of their owners are up, or no node would keep them."),
    h("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Ranges at risk" },
      table("Ranges at risk", [["First hash"], ["Last hash"], ["Owners"]], h("tbody", {}, ranges.slice(0, mostRanges).map(({ first, last, owners }) =>
        h("tr", {}, h("td", {}, first), h("td", {}, last), h("td", {}, some(owners))))))),
    ranges.length > mostRanges && h("p", {}, `and ${count(ranges.length - mostRanges, "more range")}`));
}

// planView takes exact for whether the change would run only from the plan's epoch.
export function planView(plan, exact) {
  return [
    h("h3", {}, `Plan from epoch ${plan.epoch}`),
    h("p", {}, plan.moved ? [h("strong", {}, percent(plan.moved)), ` of all replicas would be copied; the least possible is ${percent(plan.least)}.`] : "Nothing would be copied."),
    plan.at_risk.length > 0 && risks(plan.at_risk),
    shares(plan.nodes),
    (plan.notes ?? []).map((note) => h("p", { class: "note warn" }, sentence(note))),
    plan.waiting_on && [h("h3", {}, "It would wait on"), waits(plan.waiting_on)],
    !exact && h("p", { class: "note warn" }, "A transition is running, so this change would be queued, and what it does may differ from this plan."),
  ];
}
