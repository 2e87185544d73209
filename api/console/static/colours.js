// Gives nodes their colours. A colour always stands for one thing that the legend names: a node while
// there are few, else a zone while there are few, and else only whether the node is up.

import { byName } from "./format.js";

// The colours are the classes c0 to c9 of base.css.
const palette = Array.from({ length: 10 }, (_, i) => `c${i}`);

// lastColours are those of the last call, by name.
let lastColours = new Map();

// coloursOf returns {ofNode, legend, by}: a class for each node, the [name, class] pairs of a legend,
// and whether those names are the nodes' "id", their "zone" or their "state".
export function coloursOf(nodes) {
  if (nodes.length <= palette.length) return colourBy("id", nodes);
  const zones = new Set(nodes.map((node) => node.zone));
  if (zones.size > 1 && zones.size <= palette.length) return colourBy("zone", nodes);
  // Red is in the legend wherever an owner is down.
  return { by: "state", ofNode: nodes.map((node) => (node.up ? "accent" : "down")), legend: [["the owner is up", "accent"]] };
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
