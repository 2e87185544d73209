// Gives nodes their colours: one each while there are few, and else one for each zone.

import { byName } from "./format.js";

const palette = Array.from({ length: 10 }, (_, i) => `c${i}`);
let kept = new Map();

// coloursOf returns a class for each node, and the [name, class] pairs of a legend.
export function coloursOf(nodes) {
  const zones = [...new Set(nodes.map(({ zone }) => zone))];
  if (nodes.length <= palette.length) return named(nodes, "id", nodes.map(({ id }) => id));
  if (zones.length > 1 && zones.length <= palette.length) return named(nodes, "zone", zones);
  return { ofNode: nodes.map((_, i) => palette[i % palette.length]), legend: [] };
}

// named keeps the colour of a name while others come and go.
function named(nodes, by, names) {
  names.sort(byName);
  const colours = new Map(names.filter((name) => kept.has(name)).map((name) => [name, kept.get(name)]));
  for (const name of names.filter((name) => !colours.has(name))) {
    colours.set(name, palette.find((colour) => ![...colours.values()].includes(colour)));
  }
  kept = colours;
  return { by, ofNode: nodes.map((node) => colours.get(node[by])), legend: names.map((name) => [name, colours.get(name)]) };
}
