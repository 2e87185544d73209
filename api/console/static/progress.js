// How far a change has come. The coordinator works it out, and words it.

import { h } from "./dom.js";
import { bar } from "./parts.js";

export function progressOf({ id, progress }) {
  if (!progress) return null;
  const attributes = { role: "progressbar", "aria-label": `Change ${id}`, "aria-valuenow": String(Math.floor(100 * progress.done)) };
  return [h("div", attributes, bar({ value: progress.done, colour: "moving" })), h("p", {}, progress.text)];
}
