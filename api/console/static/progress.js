// How far a change has come. The coordinator works all of it out.

import { h } from "./dom.js";
import { bytes, duration, parseGoDuration } from "./format.js";
import { bar } from "./parts.js";

const wholePercent = (fraction) => Math.floor(100 * fraction);

export function progressText({ done, bytes: copied, rate, left, idle }) {
  const parts = [
    `${wholePercent(done)}% done`,
    copied > 0 && `${bytes(copied)} copied${rate > 0 ? ` at ${bytes(rate)}/s` : ""}`,
    left && `about ${duration(parseGoDuration(left))} left`,
    idle && `no progress for ${duration(parseGoDuration(idle))}`,
  ];
  return parts.filter(Boolean).join(", ");
}

export function progressOf({ id, progress }) {
  if (!progress) return null;
  const attributes = { role: "progressbar", "aria-label": `Change ${id}`, "aria-valuenow": String(wholePercent(progress.done)) };
  return [h("div", attributes, bar({ value: progress.done, colour: "moving" })), h("p", {}, progressText(progress))];
}
