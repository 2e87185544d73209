// Draws every panel from the model whenever that has been refreshed.

import "./abort.js";
import { renderActivity } from "./activity.js";
import { coloursOf } from "./colours.js";
import { renderFrame } from "./frame.js";
import { renderHistory } from "./history.js";
import { renderLoad } from "./load.js";
import { follow, model } from "./model.js";
import { renderNodes } from "./nodes.js";
import "./propose.js";
import { renderRing } from "./ring.js";
import { renderSearch } from "./search.js";
import { renderTimeline } from "./timeline.js";
import { renderVerdict } from "./verdict.js";

let drawn = [];

function render() {
  if (!renderFrame()) return;
  const { ring, caller, trouble } = model;
  const mayChange = caller.role === "operator" && !trouble;
  renderVerdict(ring, mayChange);
  renderActivity(ring, mayChange);
  renderLoad(ring);
  renderSearch(ring);
  renderTimeline(ring);

  // These grow with the fleet, and most rounds change nothing that they show.
  const inputs = [ring.shown, ring.route, ring.epochs.entries, location.hash, mayChange];
  if (inputs.every((input, i) => input === drawn[i])) return;
  drawn = inputs;
  const colours = coloursOf(ring.shown.ring.nodes);
  renderRing(ring.shown, colours, ring.route);
  renderNodes(ring.shown, colours, mayChange && !ring.past);
  renderHistory(ring);
}

follow(() => {
  try {
    render();
  } catch (error) {
    reportError(error); // and go on: a page that had stopped would still say that it is live
  }
});
