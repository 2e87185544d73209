// Each node's share against its target, by zone. A large fleet shows those that need a look first.

import { $, h, onAction, show } from "./dom.js";
import { byName, count, percent, sum } from "./format.js";
import { badge, bar, nodeLink, table } from "./parts.js";
import { view } from "./view.js";

const [fewRows, fewZones] = [36, 12];
const columns = [["Node"], ["State"], ["Weight", "number optional"], ["Share against target", "chart"], ["Share", "number"], ["Target", "number optional"], ["Off by", "number"]];
let everything = false;
let redraw = () => {};

// off is how far from its target a share will be once the running transition has ended.
const off = ({ after, target }) => (target ? after / target - 1 : 0);
const stateOf = ({ up, state }) => [!up && "down", (up || state !== "active") && state].filter(Boolean);
const urgency = (node) => 8 * node.chosen + 4 * !node.up + 2 * (node.state !== "active") + Math.min(Math.abs(off(node)), 1);
const mostUrgent = (list, n) => (list.length > n ? list.toSorted((a, b) => b.urgency - a.urgency).slice(0, n) : list);

function figures(of) {
  const by = Math.round(1000 * off(of)) / 10;
  return [
    h("td", { class: "number" }, percent(of.share), percent(of.after) !== percent(of.share) && h("span", { class: "after" }, ` → ${percent(of.after)}`)),
    h("td", { class: "number optional" }, percent(of.target)),
    h("td", { class: `number ${Math.abs(by) >= 10 ? "far" : "quiet"}` }, of.target ? `${by > 0 ? "+" : ""}${by || 0}%` : "–"),
  ];
}

function row(node, scale, mayChange) {
  const tones = { down: "bad", joining: "busy", leaving: "busy" };
  return h("tr", { "data-key": node.id, "aria-current": node.chosen && "true" },
    h("th", { scope: "row" }, nodeLink(node.id), " ", h("bdi", { class: "quiet addr optional" }, node.addr)),
    h("td", {}, stateOf(node).map((state) => (tones[state] ? badge(state, tones[state]) : h("span", { class: "quiet" }, "up")))),
    h("td", { class: "number optional" }, node.weight),
    h("td", { class: "chart" }, bar({ value: node.share / scale, after: node.after / scale, mark: node.target / scale, colour: node.colour })),
    figures(node),
    mayChange && h("td", { class: "number" }, h("button", {
      class: "slight", "data-action": "propose", "data-kind": node.up ? "reweight" : "leave", "data-member": node.id, "aria-label": `Change node ${node.id}`,
    }, "Edit")));
}

function zoneRow(name, nodes, shown, mayChange) {
  const total = (field) => sum(nodes, (node) => node[field]);
  const down = sum(nodes, ({ up }) => !up);
  return h("tr", { class: "zone" },
    h("th", { scope: "rowgroup", colspan: 2 }, h("bdi", {}, name || "No zone"), " ",
      h("span", { class: "quiet" }, shown < nodes.length && `${shown} of `, count(nodes.length, "node")), " ", down > 0 && badge(`${down} down`, "bad")),
    h("td", { class: "number optional" }, Number(total("weight").toPrecision(6))),
    h("td", { class: "chart" }),
    figures({ share: total("share"), after: total("after"), target: total("target") }),
    mayChange && h("td"));
}

export function renderNodes(overview, colours, mayChange) {
  redraw = () => renderNodes(overview, colours, mayChange);
  const chosen = view().node;
  const nodes = overview.ring.nodes.map((node, i) => ({ ...node, ...overview.outlooks[i], colour: colours.ofNode[i], chosen: node.id === chosen }));
  const scale = 1.05 * Math.max(...nodes.map(({ share, after, target }) => Math.max(share, after, target)));
  const filter = $("filter").value.trim().toLowerCase();
  const matches = (node) => [node.id, node.zone, node.addr, ...stateOf(node)].some((text) => text.toLowerCase().includes(filter));
  const zones = [...Map.groupBy(nodes, ({ zone }) => zone)].map(([name, all]) => {
    const found = all.filter(matches).map((node) => ({ ...node, urgency: urgency(node) }));
    return { name, all, found, urgency: Math.max(...found.map((node) => node.urgency)) };
  }).filter(({ found }) => found.length);

  const found = sum(zones, (zone) => zone.found.length);
  const abridged = !everything && found > fewRows;
  const shownZones = mostUrgent(zones, abridged ? fewZones : Infinity).sort((a, b) => byName(a.name, b.name));
  const bodies = shownZones.map((zone) => {
    const rows = abridged ? mostUrgent(zone.found, Math.ceil(fewRows / 2 / shownZones.length)) : zone.found.sort((a, b) => byName(a.id, b.id));
    return h("tbody", {}, nodes.some((node) => node.zone) && zoneRow(zone.name, zone.all, rows.length, mayChange), rows.map((node) => row(node, scale, mayChange)));
  });

  show($("census"), `${count(sum(nodes, ({ up }) => up), "node")} up`, overview.ring.balance_by === "load" && "; balanced by load, so shares may stray from their targets");
  show($("nodes"),
    found ? table("Nodes by zone", mayChange ? [...columns, [h("span", { class: "unseen" }, "Actions")]] : columns, bodies)
      : h("p", { class: "quiet" }, nodes.length ? "No node matches." : "There are none."),
    found > fewRows && h("p", { class: "more quiet" },
      h("button", { "data-action": "all-nodes" }, abridged ? `Show all ${count(found, "node")}` : "Show fewer"),
      abridged && "Shown first: down, joining or leaving, and furthest from target."));
}

$("filter").addEventListener("input", () => redraw());
onAction("all-nodes", () => {
  everything = !everything;
  redraw();
});
