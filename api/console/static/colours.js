// Gives nodes their colours: one each while there are few, and else one for each zone.

import { byName } from "./format.js";

// The colours are the classes c0 to c9 of base.css.
const palette = Array.from({ length: 10 }, (_, i) => `c${i}`);

// lastColours are those of the last call, by name.
let lastColours = new Map();

// coloursOf returns {ofNode, legend, by}: a class for each node, the [name, class] pairs of a legend,
// and whether those names are the nodes' "id" or their "zone".
export function coloursOf(nodes) {
  if (nodes.length <= palette.length) return colourBy("id", nodes);
  const zones = new Set(nodes.map((node) => node.zone));
  if (zones.size > 1 && zones.size <= palette.length) return colourBy("zone", nodes);
  return { ofNode: nodes.map((_, i) => palette[i % palette.length]), legend: [] };
}

// colourBy lets a name keep its colour while others come and go.
function colourBy(field, nodes) {
  const names = [...new Set(nodes.map((node) => node[field]))].sort(byName);
  const takenColours = names.map((name) => lastColours.get(name));
  const freeColours = palette.filter((colour) => !takenColours.includes(colour));
  const legend = names.map((name) => [name, lastColours.get(name) ?? freeColours.shift()]);
  lastColours = new Map(legend);
  return { by: field, ofNode: nodes.map((node) => lastColours.get(node[field])), legend };
}
