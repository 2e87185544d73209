// Each node's share against its target, by zone. A large fleet shows first the nodes that need a look.

import { $, h, onAction, show } from "./dom.js";
import { byName, count, percent, sum } from "./format.js";
import { badge, bar, nodeLink, quietParagraph, table } from "./parts.js";
import { view } from "./view.js";

// A table with more nodes than maxRows is abridged to about half as many, from at most maxZones zones.
const maxRows = 36;
const maxZones = 12;

const columns = [
  ["Node"],
  ["State"],
  ["Weight", "number optional"],
  ["Share against target", "chart"],
  ["Share", "number"],
  ["Target", "number optional"],
  ["Off by", "number"],
];
const toneOfState = { down: "bad", joining: "busy", leaving: "busy" };

let showsAll = false;
let redraw = () => {};

// offTarget is how far from its target a share will be once the running transition has ended: 0.1 is 10% above.
const offTarget = ({ after, target }) => (target ? after / target - 1 : 0);

// statesOf returns, for example, ["active"], ["down"] or ["down", "leaving"].
function statesOf({ up, state }) {
  if (up) return [state];
  return state === "active" ? ["down"] : ["down", state];
}

// urgencyOf ranks a node. Each term outweighs all those after it together.
function urgencyOf(node) {
  const chosen = node.isChosen ? 8 : 0;
  const down = node.up ? 0 : 4;
  const joiningOrLeaving = node.state === "active" ? 0 : 2;
  return chosen + down + joiningOrLeaving + Math.min(Math.abs(offTarget(node)), 1);
}

// mostUrgent returns at most n nodes or zones.
function mostUrgent(list, n) {
  if (list.length <= n) return list;
  return list.toSorted((a, b) => b.urgency - a.urgency).slice(0, n);
}

// shareCells are the last three cells of a node's row or a zone's.
function shareCells({ share, after, target }) {
  const isChanging = percent(after) !== percent(share);
  const offPercent = Math.round(1000 * offTarget({ after, target })) / 10;
  const offText = offPercent > 0 ? `+${offPercent}%` : `${offPercent}%`;
  return [
    h("td", { class: "number" }, percent(share), isChanging && h("span", { class: "after" }, ` → ${percent(after)}`)),
    h("td", { class: "number optional" }, percent(target)),
    h("td", { class: Math.abs(offPercent) >= 10 ? "number far" : "number quiet" }, target ? offText : "–"),
  ];
}

function editButton(node) {
  const attributes = {
    class: "slight",
    "data-action": "propose",
    "data-kind": node.up ? "reweight" : "leave",
    "data-member": node.id,
    "aria-label": `Change node ${node.id}`,
  };
  return h("button", attributes, "Edit");
}

const stateLabel = (state) => (toneOfState[state] ? badge(state, toneOfState[state]) : h("span", { class: "quiet" }, "up"));

function nodeRow(node, scale, mayChange) {
  const shareBar = bar({ value: node.share / scale, after: node.after / scale, mark: node.target / scale, colour: node.colour });
  const cells = [
    h("th", { scope: "row" }, nodeLink(node.id), " ", h("bdi", { class: "quiet addr optional" }, node.addr)),
    h("td", {}, statesOf(node).map(stateLabel)),
    h("td", { class: "number optional" }, node.weight),
    h("td", { class: "chart" }, shareBar),
    shareCells(node),
    mayChange && h("td", { class: "number" }, editButton(node)),
  ];
  return h("tr", { "data-key": node.id, "aria-current": node.isChosen && "true" }, cells);
}

// zoneRow adds up all nodes of a zone, however few of them have rows.
function zoneRow({ name, nodes }, rowCount, mayChange) {
  const total = (field) => sum(nodes, (node) => node[field]);
  const down = nodes.filter((node) => !node.up).length;
  const size = h("span", { class: "quiet" }, rowCount < nodes.length && `${rowCount} of `, count(nodes.length, "node"));
  const title = [h("bdi", {}, name || "No zone"), " ", size, " ", down > 0 && badge(`${down} down`, "bad")];
  const cells = [
    h("th", { scope: "rowgroup", colspan: 2 }, title),
    h("td", { class: "number optional" }, Number(total("weight").toPrecision(6))),
    h("td", { class: "chart" }),
    shareCells({ share: total("share"), after: total("after"), target: total("target") }),
    mayChange && h("td"),
  ];
  return h("tr", { class: "zone" }, cells);
}

// nodesOf puts together all that the table needs of each node.
function nodesOf(overview, colours) {
  const chosen = view().node;
  return overview.ring.nodes.map((member, i) => {
    const node = { ...member, ...overview.outlooks[i], colour: colours.ofNode[i], isChosen: member.id === chosen };
    return { ...node, urgency: urgencyOf(node) };
  });
}

// matchingZones returns the zones in which a node matches the filter. A zone is as urgent as the most urgent of those.
function matchingZones(allNodes, filter) {
  const matches = (node) => [node.id, node.zone, node.addr, ...statesOf(node)].some((text) => text.toLowerCase().includes(filter));
  const zones = [];
  for (const [name, nodes] of Map.groupBy(allNodes, (node) => node.zone)) {
    const matching = nodes.filter(matches);
    if (matching.length > 0) zones.push({ name, nodes, matching, urgency: Math.max(...matching.map((node) => node.urgency)) });
  }
  return zones;
}

function nodeTable(nodes, zones, { isAbridged, mayChange }) {
  const scale = 1.05 * Math.max(...nodes.map(({ share, after, target }) => Math.max(share, after, target)));
  const hasZones = nodes.some((node) => node.zone);
  const shownZones = (isAbridged ? mostUrgent(zones, maxZones) : zones).toSorted((a, b) => byName(a.name, b.name));
  const rowsPerZone = Math.ceil(maxRows / 2 / shownZones.length);

  const bodies = shownZones.map((zone) => {
    const shown = isAbridged ? mostUrgent(zone.matching, rowsPerZone) : zone.matching.toSorted((a, b) => byName(a.id, b.id));
    const rows = shown.map((node) => nodeRow(node, scale, mayChange));
    return h("tbody", {}, hasZones && zoneRow(zone, rows.length, mayChange), rows);
  });
  const actionsColumn = [h("span", { class: "unseen" }, "Actions")];
  return table("Nodes by zone", mayChange ? [...columns, actionsColumn] : columns, bodies);
}

function showAllToggle(matchCount) {
  const button = h("button", { "data-action": "all-nodes" }, showsAll ? "Show fewer" : `Show all ${count(matchCount, "node")}`);
  return h("p", { class: "more quiet" }, button, !showsAll && "Shown first: down, joining or leaving, and furthest from target.");
}

export function renderNodes(overview, colours, mayChange) {
  redraw = () => renderNodes(overview, colours, mayChange);
  const nodes = nodesOf(overview, colours);
  const upCount = nodes.filter((node) => node.up).length;
  const byLoad = overview.ring.balance_by === "load";
  show($("census"), `${count(upCount, "node")} up`, byLoad && "; balanced by load, so shares may stray from their targets");

  const zones = matchingZones(nodes, $("filter").value.trim().toLowerCase());
  const matchCount = sum(zones, (zone) => zone.matching.length);
  if (matchCount === 0) {
    show($("nodes"), quietParagraph(nodes.length > 0 ? "No node matches." : "There are none."));
    return;
  }
  const isLarge = matchCount > maxRows;
  show($("nodes"), nodeTable(nodes, zones, { isAbridged: isLarge && !showsAll, mayChange }), isLarge && showAllToggle(matchCount));
}

$("filter").addEventListener("input", () => redraw());
onAction("all-nodes", () => {
  showsAll = !showsAll;
  redraw();
});
