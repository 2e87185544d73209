// How much harm a ring's condition does. Red is kept for keys that are not served, and for not knowing.

import { byName } from "./format.js";

// toneOf takes the server's two figures, as a ring or its condition has them.
export function toneOf({ unavailable, degraded }) {
  if (unavailable > 0) return "bad";
  return degraded > 0 ? "warn" : "good";
}

const isStopped = (ring) => Number(Boolean(ring.held || ring.paused));

export function worstFirst(rings) {
  const byHarm = (a, b) => b.unavailable - a.unavailable || b.degraded - a.degraded || isStopped(b) - isStopped(a);
  return rings.toSorted((a, b) => byHarm(a, b) || byName(a.name, b.name));
}
