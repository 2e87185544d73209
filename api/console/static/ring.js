// Draws the hash space as a circle, clockwise from the top, with a track for each replica.
// The server has cut it into equal sectors. A place on the circle is a turn, from 0 to 1.

import { $, h, show, svg } from "./dom.js";
import { count, fractionOfSpace, percent, shortList } from "./format.js";
import { nodeLink, swatch } from "./parts.js";
import { link, navigate, view } from "./view.js";

// The tracks lie between these radii, with the first replica's outermost.
const outerRadius = 168;
const innerRadius = 116;
const maxTracks = 3;
const firstTrackWidth = 26;
const trackGap = 2;
// The pin of a key reaches beyond the tracks, and the pointer counts as on the ring just as far.
const pinInnerRadius = innerRadius - 14;
const pinOuterRadius = outerRadius + 22;

// drawnOverview is what the pointer points at.
let drawnOverview;

// point returns [x, y].
function point(turn, radius) {
  const angle = 2 * Math.PI * turn;
  return [radius * Math.sin(angle), -radius * Math.cos(angle)].map((n) => n.toFixed(2));
}

// arcPath outlines the part of a band between two turns. Each edge is drawn in two halves, since SVG
// draws nothing for an arc that ends where it starts, as a whole circle would.
function arcPath({ from, to }, { inner, outer }) {
  const half = (from + to) / 2;
  const clockwiseTo = (turn) => `A${outer} ${outer} 0 0 1 ${point(turn, outer)}`;
  const backTo = (turn) => `A${inner} ${inner} 0 0 0 ${point(turn, inner)}`;
  return `M${point(from, outer)}${clockwiseTo(half)}${clockwiseTo(to)}L${point(to, inner)}${backTo(half)}${backTo(from)}Z`;
}

// runsOf joins neighbouring sectors that have the same value into {value, from, to}. It leaves out those with none.
function runsOf(sectors, valueOf) {
  const runs = [];
  for (const [i, sector] of sectors.entries()) {
    const value = valueOf(sector);
    if (i === 0 || runs.at(-1).value !== value) runs.push({ value, from: i / sectors.length });
    runs.at(-1).to = (i + 1) / sectors.length;
  }
  return runs.filter((run) => run.value);
}

// bandOf returns the radii of a replica's track. The further replicas share what the first leaves.
function bandOf(replica, trackCount) {
  if (trackCount === 1) return { inner: innerRadius, outer: outerRadius };
  const belowFirst = outerRadius - firstTrackWidth;
  if (replica === 0) return { inner: belowFirst, outer: outerRadius };
  const width = (belowFirst - innerRadius) / (trackCount - 1);
  const top = belowFirst - (replica - 1) * width;
  return { inner: top - width, outer: top - trackGap };
}

function tracks({ ring, sectors }, colours) {
  const trackCount = Math.min(ring.replicas, maxTracks);
  const colourOf = new Map(ring.nodes.map((node, i) => [node.id, colours.ofNode[i]]));
  return Array.from({ length: trackCount }, (_, replica) => {
    const band = bandOf(replica, trackCount);
    const runs = runsOf(sectors, (sector) => ring.nodes[sector.owners[replica]]?.id);
    // One path for each colour keeps a ring of many nodes small.
    const paths = [...Map.groupBy(runs, (run) => colourOf.get(run.value))].map(([colour, runsOfColour]) =>
      svg("path", { class: colour, d: runsOfColour.map((run) => arcPath(run, band)).join("") }),
    );
    const background = svg("path", { class: "trough", d: arcPath({ from: 0, to: 1 }, band) });
    // Where nodes share a colour, a line divides them.
    const classes = ["track", replica > 0 && "further", colours.by === "state" && "divided"];
    return svg("g", { class: classes.filter(Boolean).join(" ") }, background, paths);
  });
}

// bars draws a bar on each sector in which a field, such as moving, is above zero. They start at a
// radius, and point inward if maxLength is negative. The shortest has a quarter of it, so that it shows.
function bars(sectors, field, { radius, maxLength }) {
  // Rounding up to eighths lets neighbours join.
  const eighths = (sector) => sector[field] && Math.ceil(8 * Math.min(sector[field], 1)) / 8;
  const outlines = runsOf(sectors, eighths).map((run) => {
    const end = radius + maxLength * (0.25 + 0.75 * run.value);
    return arcPath(run, { inner: Math.min(radius, end), outer: Math.max(radius, end) });
  });
  return outlines.length > 0 && svg("path", { class: field, d: outlines.join("") });
}

function pin(hash) {
  const turn = fractionOfSpace(hash);
  const [x1, y1] = point(turn, pinInnerRadius);
  const [x2, y2] = point(turn, pinOuterRadius);
  return svg("g", { class: "pin" }, svg("line", { x1, y1, x2, y2 }), svg("circle", { cx: x2, cy: y2, r: 5 }));
}

function centreText({ ring, ranges }) {
  const line = (y, size, words) => svg("text", { y, class: size }, words);
  const isMoving = ring.phase !== "stable";
  return [
    line(-36, "small", `epoch ${ring.epoch}`),
    line(6, "large", isMoving ? percent(ring.moving) : count(ring.nodes.length, "node")),
    line(30, "small", isMoving ? `moving, in ${ring.phase}` : "nothing moving"),
    line(50, "small", count(ranges, "range")),
  ];
}

function picture(overview, colours, route) {
  const { ring, sectors } = overview;
  const label = `Ring ${ring.name} in epoch ${ring.epoch}: ${count(ring.nodes.length, "node")}, ${percent(ring.moving)} of the hash space moving.`;
  const layers = [
    tracks(overview, colours),
    bars(sectors, "chosen", { radius: innerRadius, maxLength: outerRadius - innerRadius }),
    bars(sectors, "moving", { radius: outerRadius + 5, maxLength: 13 }),
    bars(sectors, "down", { radius: innerRadius - 4, maxLength: -10 }),
    route?.hash && pin(route.hash),
    centreText(overview),
  ];
  return svg("svg", { viewBox: "-198 -198 396 396", role: "img", "aria-label": label, class: view().node && "choosing" }, layers);
}

function legend({ ring, sectors }, colours, route) {
  const { node } = view();
  const item = (colour, ...words) => h("li", {}, swatch(colour), h("span", {}, words));
  const labelOf = (name) => (colours.by === "id" ? nodeLink(name) : h("bdi", {}, name || "no zone"));
  const pinSwatch = svg("svg", { class: "swatch pin", "aria-hidden": "true" }, svg("circle", { cx: 5, cy: 5, r: 4 }));
  const items = [
    colours.legend.map(([name, colour]) => item(colour, labelOf(name))),
    ring.moving > 0 && item("moving", "moving"),
    sectors.some((sector) => sector.down) && item("down", "an owner is down"),
    route?.hash && h("li", {}, pinSwatch, "the key"),
    node && item("chosen", "on ", h("bdi", {}, node), " ", h("a", { href: link({ node: "" }) }, "(clear)")),
  ];
  return h("ul", { class: "legend", "aria-label": "Legend" }, items);
}

export function renderRing(overview, colours, route) {
  drawnOverview = overview;
  show($("ring"), picture(overview, colours, route));
  show($("legend"), legend(overview, colours, route));
}

// pointedAt describes the sector under the pointer, or returns null if that is off the ring.
function pointedAt({ clientX, clientY }) {
  const screenToPicture = $("ring").firstChild.getScreenCTM().inverse();
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(screenToPicture);
  const radius = Math.hypot(x, y);
  if (radius < pinInnerRadius || radius > pinOuterRadius) return null;
  const turn = (Math.atan2(x, -y) / (2 * Math.PI) + 1) % 1;
  const { ring, sectors } = drawnOverview;
  const sector = sectors[Math.floor(turn * sectors.length)];
  return { turn, moving: sector.moving, owners: sector.owners.map((i) => ring.nodes[i].id) };
}

function describePointed({ turn, moving, owners }) {
  const words = `At ${percent(turn)}: ${shortList(owners) || "nobody"}`;
  return moving ? `${words} (${percent(moving)} moving here)` : words;
}

$("ring").addEventListener("pointermove", (event) => {
  const pointed = pointedAt(event);
  show($("pointed"), pointed && describePointed(pointed));
});
$("ring").addEventListener("pointerleave", () => show($("pointed")));
$("ring").addEventListener("click", (event) => navigate({ node: pointedAt(event)?.owners[0] ?? "" }));
