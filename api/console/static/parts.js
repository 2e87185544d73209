// Small pieces that several panels show.

import { h, svg } from "./dom.js";
import { shortTime } from "./format.js";
import { link } from "./view.js";

export const nodeLink = (id) => h("a", { href: link({ node: id }), class: "id" }, id);
export const epochLink = (epoch) => h("a", { href: link({ epoch }), "aria-label": `Epoch ${epoch}` }, epoch);

export function nodeLinks(ids) {
  if (ids.length === 0) return "nobody";
  return ids.map((id, i) => [i > 0 && ", ", nodeLink(id)]);
}

export const quietParagraph = (...children) => h("p", { class: "quiet" }, children);

// A tone is good, busy, warn or bad. The text always says what the colour does.
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

// spaced puts a space between those of some elements that are shown.
export const spaced = (elements) => elements.filter(Boolean).map((element, i) => [i > 0 && " ", element]);

// whoAndWhy says who asked for a change, and for what reason.
export function whoAndWhy({ by, reason }) {
  return [by && ["by ", h("bdi", {}, by)], by && reason && ": ", reason && h("q", {}, reason)];
}

// bar draws a value on a scale from 0 to 1. after is what the value is heading for, and mark what it should be.
export function bar({ value, after = value, mark, colour = "accent" }) {
  const length = (fraction) => `${(100 * Math.min(fraction || 0, 1)).toFixed(1)}%`;
  const low = Math.min(value, after);
  const high = Math.max(value, after);
  const shapes = [
    svg("rect", { class: "trough", y: 3, width: "100%", height: 8, rx: 2 }),
    svg("rect", { class: colour, y: 3, width: length(low), height: 8, rx: 2 }),
    high > low && svg("rect", { class: "moving", x: length(low), y: 3, width: length(high - low), height: 8 }),
    mark > 0 && svg("rect", { class: "mark", x: length(mark), width: 2, height: 14 }),
  ];
  return svg("svg", { class: "bar", "aria-hidden": "true" }, shapes);
}

// table takes each column as [heading] or [heading, class].
export function table(label, columns, ...bodies) {
  const headings = columns.map(([heading, className]) => h("th", { scope: "col", class: className }, heading));
  return h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, headings)), bodies);
}

export function swatch(colour) {
  return svg("svg", { class: "swatch", "aria-hidden": "true" }, svg("rect", { class: colour, width: 10, height: 10, rx: 3 }));
}

// waitText adds when a wait ends, in local time.
export const waitText = ({ why, until }) => (until ? `${why}, until ${shortTime(until)}` : why);

// waitList shows what a change waits for.
export function waitList(waits) {
  const items = waits.map((wait) => h("li", {}, waitText(wait)));
  return h("ul", { class: "waits" }, items);
}
