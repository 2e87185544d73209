// What is the matter with each node, in a word or two.

import { h } from "./dom.js";
import { badge, spaced } from "./parts.js";

// A state is {word, tone, urgency}. Nodes with a higher urgency are listed first.
const down = { word: "down", tone: "bad", urgency: 5 };
const wordOfCause = { acquire_fails: "cannot acquire", wiped: "other disk", lapsed: "lease lapsed" };

function stateOfProblem({ cause, unavailable }) {
  if (cause === "down") return down;
  const word = wordOfCause[cause] ?? cause.replaceAll("_", " ");
  return unavailable > 0 ? { word, tone: "bad", urgency: 4 } : { word, tone: "warn", urgency: 3 };
}

// statesByNode returns a Map from each member's id to its states. A node that simply serves has none.
export function statesByNode(nodes, problems = []) {
  const states = new Map(nodes.map((node) => [node.id, []]));
  for (const problem of problems) {
    for (const id of problem.nodes ?? []) states.get(id)?.push(stateOfProblem(problem));
  }
  for (const { id, up, state, cordoned, drained } of nodes) {
    const own = states.get(id);
    // A problem says it better: a node that runs with another disk is not up either.
    if (!up && own.length === 0) own.push(down);
    if (state !== "active") own.push({ word: state, tone: "busy", urgency: 2 });
    if (cordoned) own.push({ word: drained ? "drained" : "cordoned", tone: "", urgency: 1 });
  }
  return states;
}

export function stateLabels(states) {
  if (states.length === 0) return h("span", { class: "quiet" }, "up");
  return spaced(states.map(({ word, tone }) => badge(word, tone)));
}
