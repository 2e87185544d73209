// Draws the hash space as a circle, clockwise from the top, with a track for each replica.

import { $, h, show, svg } from "./dom.js";
import { count, percent, position, some } from "./format.js";
import { nodeLink, swatch } from "./parts.js";
import { go, link, view } from "./view.js";

const [outer, inner, mostTracks] = [168, 116, 3];
let drawn;

function point(turn, radius) {
  const angle = 2 * Math.PI * turn;
  return [radius * Math.sin(angle), -radius * Math.cos(angle)].map((n) => n.toFixed(2));
}

// arc outlines a part of a band. It has a point halfway, or a whole circle would be drawn as nothing.
function arc(from, to, low, high) {
  const along = (radius, sweep, ...turns) => turns.map((turn) => `A${radius} ${radius} 0 0 ${sweep} ${point(turn, radius)}`).join("");
  const half = (from + to) / 2;
  return `M${point(from, high)}${along(high, 1, half, to)}L${point(to, low)}${along(low, 0, half, from)}Z`;
}

// runs joins neighbouring sectors that have the same value, and leaves out those with none.
function runs(sectors, valueOf) {
  const found = [];
  sectors.map(valueOf).forEach((value, i) => {
    if (i === 0 || found.at(-1).value !== value) found.push({ value, from: i / sectors.length });
    found.at(-1).to = (i + 1) / sectors.length;
  });
  return found.filter(({ value }) => value);
}

function tracks({ ring, sectors }, colours) {
  const n = Math.min(ring.replicas, mostTracks);
  const first = n === 1 ? outer - inner : 26;
  const rest = (outer - inner - first) / (n - 1 || 1);
  return Array.from({ length: n }, (_, replica) => {
    const high = replica ? outer - first - (replica - 1) * rest : outer;
    const band = replica ? [high - rest, high - 2] : [high - first, high];
    const byColour = Map.groupBy(runs(sectors, ({ owners }) => colours.ofNode[owners[replica]]), ({ value }) => value);
    return svg("g", { class: replica ? "track further" : "track" },
      svg("path", { class: "trough", d: arc(0, 1, ...band) }),
      [...byColour].map(([colour, list]) => svg("path", { class: colour, d: list.map(({ from, to }) => arc(from, to, ...band)).join("") })));
  });
}

// marks draws bars from a radius, as long as a field of each sector says. The least is still visible.
function marks(sectors, field, radius, length) {
  const d = runs(sectors, (sector) => sector[field] && Math.ceil(8 * Math.min(sector[field], 1)) / 8).map(({ from, to, value }) => {
    const end = radius + length * (0.25 + 0.75 * value);
    return arc(from, to, Math.min(radius, end), Math.max(radius, end));
  });
  return d.length > 0 && svg("path", { class: field, d: d.join("") });
}

function pin(hash) {
  const [[x1, y1], [x2, y2]] = [point(position(hash), inner - 14), point(position(hash), outer + 22)];
  return svg("g", { class: "pin" }, svg("line", { x1, y1, x2, y2 }), svg("circle", { cx: x2, cy: y2, r: 5 }));
}

function centre({ ring, ranges }) {
  const text = (y, kind, words) => svg("text", { y, class: kind }, words);
  const moving = ring.phase !== "stable";
  return [
    text(-36, "small", `epoch ${ring.epoch}`),
    text(6, "large", moving ? percent(ring.moving) : count(ring.nodes.length, "node")),
    text(30, "small", moving ? `moving, in ${ring.phase}` : "nothing moving"),
    text(50, "small", count(ranges, "range")),
  ];
}

export function renderRing(overview, colours, route) {
  const { ring, sectors } = (drawn = overview);
  const { node } = view();
  const label = `Ring ${ring.name} in epoch ${ring.epoch}: ${count(ring.nodes.length, "node")}, ${percent(ring.moving)} of the hash space moving.`;
  show($("ring"), svg("svg", { viewBox: "-198 -198 396 396", role: "img", "aria-label": label, class: node && "choosing" },
    tracks(overview, colours),
    marks(sectors, "chosen", inner, outer - inner), marks(sectors, "moving", outer + 5, 13), marks(sectors, "down", inner - 4, -10),
    route?.hash && pin(route.hash), centre(overview)));

  const item = (colour, ...words) => h("li", {}, swatch(colour), words);
  show($("legend"), h("ul", { class: "legend", "aria-label": "Legend" },
    colours.legend.map(([name, colour]) => item(colour, colours.by === "id" ? nodeLink(name) : h("bdi", {}, name || "no zone"))),
    ring.moving > 0 && item("moving", "moving"),
    sectors.some(({ down }) => down) && item("down", "an owner is down"),
    route?.hash && h("li", {}, svg("svg", { class: "swatch pin", "aria-hidden": "true" }, svg("circle", { cx: 5, cy: 5, r: 4 })), "the key"),
    node && item("chosen", "on ", h("bdi", {}, node), " ", h("a", { href: link({ node: "" }) }, "(clear)"))));
}

// pointedAt returns the sector under the pointer, if it is on the ring.
function pointedAt({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform($("ring").firstChild.getScreenCTM().inverse());
  const turn = (Math.atan2(x, -y) / (2 * Math.PI) + 1) % 1;
  if (Math.hypot(x, y) < inner - 14 || Math.hypot(x, y) > outer + 22) return null;
  const sector = drawn.sectors[Math.floor(turn * drawn.sectors.length)];
  return { turn, moving: sector.moving, owners: sector.owners.map((i) => drawn.ring.nodes[i].id) };
}

$("ring").addEventListener("pointermove", (event) => {
  const at = pointedAt(event);
  show($("pointed"), at && `At ${percent(at.turn)}: ${some(at.owners) || "nobody"}${at.moving ? ` (${percent(at.moving)} moving here)` : ""}`);
});
$("ring").addEventListener("pointerleave", () => show($("pointed")));
$("ring").addEventListener("click", (event) => go({ node: pointedAt(event)?.owners[0] ?? "" }));
