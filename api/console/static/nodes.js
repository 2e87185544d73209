// Each node's state, and its share against its target, by zone. Those that need attention come first.

import { $, h, onAction, show } from "./dom.js";
import { byName, count, percent, sum } from "./format.js";
import { stateLabels, statesByNode } from "./nodestates.js";
import { badge, bar, nodeLink, quietParagraph, table } from "./parts.js";
import { link, view } from "./view.js";

// With more nodes than can be seen at a glance, those that need attention are taken out of their zones.
const maxAtAGlance = 10;
// A table with more nodes than maxRows is abridged: to that many that need attention, and
// about otherRows of the rest, from at most maxZones zones.
const maxRows = 36;
const otherRows = 9;
const maxZones = 12;
// A longer id gets a line of its own.
const maxIDInColumn = 40;

const columns = [
  ["Node"],
  ["State", "state"],
  ["Weight", "number optional"],
  ["Against target", "chart"],
  ["Share", "number"],
  ["Target", "number optional"],
  ["Off by", "number optional"],
];

let showsAll = false;
// drawnRing is the name of the ring that the filter and showsAll are for.
let drawnRing;
let redraw = () => {};

// offTarget is how far from its target a share will be once the running transition has ended: 0.1 is 10% above.
const offTarget = ({ after, target }) => (target ? after / target - 1 : 0);

const needsAttention = (node) => node.states.length > 0;

// urgencyOf ranks a node: the chosen one, then by state, and then by how far it is from its target.
function urgencyOf(node) {
  if (node.isChosen) return Number.MAX_VALUE;
  if (needsAttention(node)) return Math.max(...node.states.map((state) => state.urgency));
  return Math.min(Math.abs(offTarget(node)), 0.99);
}

const byID = (a, b) => byName(a.id, b.id);
const mostUrgent = (list, n) => list.toSorted((a, b) => b.urgency - a.urgency).slice(0, n);

// shareCells are three cells of a node's row or a zone's.
function shareCells({ share, after, target }) {
  const isChanging = percent(after) !== percent(share);
  const offPercent = Math.round(1000 * offTarget({ after, target })) / 10;
  const offText = offPercent > 0 ? `+${offPercent}%` : `${offPercent}%`;
  return [
    h("td", { class: "number share" }, percent(share), isChanging && [" ", h("span", { class: "after" }, `→ ${percent(after)}`)]),
    h("td", { class: "number optional" }, percent(target)),
    h("td", { class: `number optional ${Math.abs(offPercent) >= 10 ? "far" : "quiet"}` }, target ? offText : "–"),
  ];
}

function editButton(node) {
  const attributes = {
    class: "slight optional",
    "data-action": "propose",
    "data-kind": node.up ? "reweight" : "leave",
    "data-member": node.id,
    "aria-label": `Change node ${node.id}`,
  };
  return h("button", attributes, "Edit");
}

// maintainButton opens the dialog of maintain.js, for a "node" or a "zone".
function maintainButton(kind, name) {
  return h("button", { class: "slight", "data-action": "maintain", [`data-${kind}`]: name, "aria-label": `Maintain ${kind} ${name}` }, "Maintain");
}

function nodeRow(node, { scale, isPresent, mayChange }, detail = node.addr) {
  const shareBar = bar({ value: node.share / scale, after: node.after / scale, mark: node.target / scale, colour: node.colour });
  const name = [nodeLink(node.id), " ", h("bdi", { class: "quiet addr optional" }, detail)];
  const cells = [
    h("td", { class: "state" }, stateLabels(node.states)),
    h("td", { class: "number optional" }, node.weight),
    h("td", { class: "chart" }, shareBar),
    shareCells(node),
    isPresent && h("td", { class: "number actions" }, mayChange && editButton(node), maintainButton("node", node.id)),
  ];
  const current = node.isChosen && "true";
  const row = (...content) => h("tr", { "data-key": node.id, "aria-current": current }, content);
  if (node.id.length <= maxIDInColumn) return row(h("th", { scope: "row" }, name), cells);
  const figures = h("tr", { class: "continued", "aria-current": current }, h("td"), cells);
  return [row(h("th", { scope: "row", colspan: columns.length + 1 }, name)), figures];
}

const groupSize = (rowCount, nodes) => h("span", { class: "quiet" }, rowCount < nodes.length && `${rowCount} of `, count(nodes.length, "node"));

// zoneRow adds up all nodes of a zone, however few of them have rows.
function zoneRow({ name, nodes }, rowCount, { isPresent }) {
  const total = (field) => sum(nodes, (node) => node[field]);
  const down = nodes.filter((node) => !node.up).length;
  const title = [h("bdi", {}, name || "No zone"), " ", groupSize(rowCount, nodes), " ", down > 0 && badge(`${down} down`, "bad")];
  const cells = [
    h("th", { scope: "rowgroup", colspan: 2 }, title),
    h("td", { class: "number optional" }, Number(total("weight").toPrecision(6))),
    h("td", { class: "chart" }),
    shareCells({ share: total("share"), after: total("after"), target: total("target") }),
    isPresent && h("td", { class: "number actions" }, name && maintainButton("zone", name)),
  ];
  return h("tr", { class: "zone" }, cells);
}

const headingRow = (...title) => h("tr", { class: "zone" }, h("th", { scope: "rowgroup", colspan: columns.length + 1 }, title));

// attentionBody gives each node's zone in place of its address, since it is not listed under that.
function attentionBody(nodes, options) {
  const shown = mostUrgent(nodes.toSorted(byID), options.isAbridged ? maxRows : Infinity);
  const rows = shown.map((node) => nodeRow(node, options, node.zone || node.addr));
  const isAnyUnwell = nodes.some((node) => node.states.some(({ tone }) => tone === "bad" || tone === "warn"));
  const title = isAnyUnwell ? "Need attention " : "Joining, leaving or cordoned ";
  return h("tbody", {}, headingRow(title, groupSize(rows.length, nodes)), rows);
}

// zoneBodies has the zones in which a node matches the filter, with rows for those of them that are listed.
function zoneBodies(allNodes, matching, listed, options) {
  const membersOf = Map.groupBy(allNodes, (node) => node.zone);
  const listedOf = Map.groupBy(listed.toSorted(byID), (node) => node.zone);
  const zones = [...Map.groupBy(matching, (node) => node.zone)].map(([name, nodes]) => {
    return { name, nodes: membersOf.get(name), urgency: Math.max(...nodes.map((node) => node.urgency)) };
  });
  const shownZones = mostUrgent(zones, options.isAbridged ? maxZones : Infinity).sort((a, b) => byName(a.name, b.name));
  const rowsPerZone = Math.ceil(otherRows / shownZones.length);
  const hasZones = allNodes.some((node) => node.zone);

  return shownZones.map((zone) => {
    const inZone = listedOf.get(zone.name) ?? [];
    const rows = (options.isAbridged ? mostUrgent(inZone, rowsPerZone) : inZone).map((node) => nodeRow(node, options));
    if (hasZones) return h("tbody", {}, zoneRow(zone, rows.length, options), rows);
    const followsOthers = listed.length < matching.length && rows.length > 0;
    return h("tbody", {}, followsOthers && headingRow("Others ", groupSize(rows.length, inZone)), rows);
  });
}

function nodeTable(nodes, matching, options) {
  const isSetApart = (node) => matching.length > maxAtAGlance && needsAttention(node);
  const { apart = [], listed = [] } = Object.groupBy(matching, (node) => (isSetApart(node) ? "apart" : "listed"));
  const actionsColumn = [h("span", { class: "unseen" }, "Actions"), "number actions"];
  const bodies = [apart.length > 0 && attentionBody(apart, options), zoneBodies(nodes, matching, listed, options)];
  return table("Nodes by zone", options.isPresent ? [...columns, actionsColumn] : columns, bodies);
}

// nodesOf puts together all that the table needs of each node.
function nodesOf(overview, problems, colours) {
  const chosen = view().node;
  const states = statesByNode(overview.ring.nodes, problems);
  return overview.ring.nodes.map((member, i) => {
    const node = { ...member, ...overview.outlooks[i], states: states.get(member.id), colour: colours.ofNode[i], isChosen: member.id === chosen };
    return { ...node, urgency: urgencyOf(node) };
  });
}

function matches(node, filter) {
  const words = needsAttention(node) ? node.states.map((state) => state.word) : ["up"];
  return [node.id, node.zone, node.addr, ...words].some((text) => text.toLowerCase().includes(filter));
}

function showAllToggle(matchCount) {
  const button = h("button", { "data-action": "all-nodes" }, showsAll ? "Show fewer" : `Show all ${count(matchCount, "node")}`);
  return h("p", { class: "more quiet" }, button, !showsAll && "Of those that are well, the furthest from their target are shown.");
}

function unknownNodeNote({ epoch, nodes }) {
  const { node } = view();
  if (!node || nodes.some(({ id }) => id === node)) return null;
  const clear = h("a", { href: link({ node: "" }) }, "(clear)");
  return h("p", { class: "note warn" }, h("q", {}, node), ` is not a member in epoch ${epoch}. `, clear);
}

function census({ nodes, balance_by: balanceBy }) {
  const upCount = nodes.filter((node) => node.up).length;
  return [
    upCount < nodes.length && `${upCount} of `,
    `${count(nodes.length, "node")} up`,
    balanceBy === "load" && "; balanced by load, so shares may stray from their targets",
  ];
}

export function renderNodes(state, colours, mayChange) {
  redraw = () => renderNodes(state, colours, mayChange);
  const { ring } = state.shown;
  if (ring.name !== drawnRing) {
    $("filter").value = "";
    showsAll = false;
    drawnRing = ring.name;
  }
  const isPresent = state.shown === state.live;
  const nodes = nodesOf(state.shown, isPresent ? state.condition.problems : ring.problems, colours);
  const filter = $("filter").value.trim().toLowerCase();
  const matching = nodes.filter((node) => matches(node, filter));
  const isLarge = matching.length > maxRows;
  const scale = 1.05 * Math.max(...nodes.map(({ share, after, target }) => Math.max(share, after, target)));
  const options = { scale, isPresent, mayChange, isAbridged: isLarge && !showsAll };
  const content = matching.length > 0 ? nodeTable(nodes, matching, options) : quietParagraph(nodes.length > 0 ? "No node matches." : "There are none.");
  show($("census"), census(ring));
  show($("nodes"), unknownNodeNote(ring), content, isLarge && showAllToggle(matching.length));
}

$("filter").addEventListener("input", () => redraw());
onAction("all-nodes", () => {
  showsAll = !showsAll;
  redraw();
});
