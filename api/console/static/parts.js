// Small pieces that several panels show.

import { h, svg } from "./dom.js";
import { link } from "./view.js";

export const nodeLink = (id) => h("a", { href: link({ node: id }), class: "id" }, id);
export const nodeLinks = (ids) => (ids.length ? ids.map((id, i) => [i > 0 && ", ", nodeLink(id)]) : "nobody");
export const epochLink = (epoch) => h("a", { href: link({ epoch }), "aria-label": `Epoch ${epoch}` }, epoch);

// A tone is good, busy, warn or bad. The text always says what the colour does.
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

// cause says who asked for a change, and why.
export const cause = ({ by, reason }) => [by && ["by ", h("bdi", {}, by)], by && reason && ": ", reason && h("q", {}, reason)];

// bar draws a value on a scale from 0 to 1, with what it is heading for and a mark for what it should be.
export function bar({ value, after = value, mark, colour = "accent" }) {
  const at = (fraction) => `${(100 * Math.min(fraction || 0, 1)).toFixed(1)}%`;
  const [low, high] = [Math.min(value, after), Math.max(value, after)];
  return svg("svg", { class: "bar", "aria-hidden": "true" },
    svg("rect", { class: "trough", y: 3, width: "100%", height: 8, rx: 2 }),
    svg("rect", { class: colour, y: 3, width: at(low), height: 8, rx: 2 }),
    high > low && svg("rect", { class: "moving", x: at(low), y: 3, width: at(high - low), height: 8 }),
    mark > 0 && svg("rect", { class: "mark", x: at(mark), width: 2, height: 14 }));
}

// table takes its columns as [heading, class].
export const table = (label, columns, ...bodies) =>
  h("table", { "aria-label": label },
    h("thead", {}, h("tr", {}, columns.map(([heading, kind]) => h("th", { scope: "col", class: kind }, heading)))), bodies);

export const swatch = (colour) => svg("svg", { class: "swatch", "aria-hidden": "true" }, svg("rect", { class: colour, width: 10, height: 10, rx: 3 }));

export const waits = (list) => h("ul", { class: "waits" }, list.map(({ why }) => h("li", {}, why, progress(why))));

function progress(why) {
  const [, done, total] = why.match(/\(progress (\d+) of (\d+)\)/) ?? [];
  return total && bar({ value: done / total, colour: "moving" });
}
