// The first thing on the page: whether every key is served now, and if not, why and what to do. The words are the server's.

import { $, h, show } from "./dom.js";
import { sentence, shortList, shortTime } from "./format.js";
import { toneOf } from "./harm.js";
import { problemItem } from "./problems.js";
import { view } from "./view.js";

const heldBackItem = ({ nodes, why }) => problemItem({ what: `Not removed: ${shortList(nodes)}.`, advice: `${sentence(why)}.` });

function renderKnown({ condition }) {
  const { availability, problems = [], held_back: heldBack = [] } = condition;
  $("served").className = `banner ${toneOf(condition)}`;
  show($("served-title"), view().epoch && "Now: ", availability);
  show($("problems"), problems.map(problemItem), heldBack.map(heldBackItem));
}

function withoutCoordinators({ handoff, lease_ttl: leaseTTL }) {
  if (handoff === "exclusive") return `A node that reaches no coordinator stops serving after ${leaseTTL}.`;
  return "Nodes and callers that reach no coordinator go on with the epoch that they have.";
}

// renderUnknown is for a page that is out of contact, where the last answer must not pass for the present.
function renderUnknown({ condition, live, fetchedAt }) {
  $("served").className = "banner";
  show($("served-title"), "It is not known whether keys are served.");
  show($("problems"), h("li", {}, withoutCoordinators(live.ring)), h("li", {}, `Last heard, at ${shortTime(fetchedAt)}: ${condition.availability}`));
}

export function renderServed(state, isLive) {
  if (isLive) renderKnown(state);
  else renderUnknown(state);
}
