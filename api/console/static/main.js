// Draws every panel from the model whenever that has been refreshed.

import "./abort.js";
import { renderActivity } from "./activity.js";
import { renderBanner } from "./banner.js";
import { coloursOf } from "./colours.js";
import { $ } from "./dom.js";
import { renderFrame } from "./frame.js";
import { renderHistory } from "./history.js";
import { renderLoad } from "./load.js";
import { renderMaintenance } from "./maintain.js";
import { keepCurrent, mayChange, model } from "./model.js";
import { renderNodes } from "./nodes.js";
import { renderOutside } from "./outside.js";
import "./propose.js";
import { renderRepair } from "./repair.js";
import { renderRing } from "./ring.js";
import { renderSearch } from "./search.js";
import { renderServed } from "./served.js";
import "./settings.js";
import { renderTimeline } from "./timeline.js";

// lastInputs are what the large panels were last drawn from.
let lastInputs = [];

// renderLargePanels skips a round that changes nothing in them. Most do not, and they grow with the fleet.
function renderLargePanels(state) {
  const problems = JSON.stringify(state.condition.problems);
  const inputs = [state.shown, state.route, state.epochs.entries, problems, location.hash, mayChange()];
  if (inputs.every((input, i) => input === lastInputs[i])) return;
  lastInputs = inputs;
  const colours = coloursOf(state.shown.ring.nodes);
  renderRing(state.shown, colours, state.route);
  renderNodes(state, colours, mayChange() && !state.past);
  renderHistory(state);
}

function render() {
  const hasRing = renderFrame();
  if (!hasRing) return;
  const state = model.ring;
  const isLive = !model.problem;
  renderServed(state, isLive);
  renderTimeline(state);
  $("ring-page").classList.toggle("awaiting", state.isAwaited);
  if (state.isAwaited) return;
  renderBanner(state, { cluster: model.cluster, isLive, mayChange: mayChange() });
  renderOutside(state, mayChange());
  renderActivity(state, mayChange());
  renderLoad(state);
  renderRepair(state, mayChange());
  renderSearch(state);
  renderMaintenance(state, { problem: model.problem, mayChange: mayChange() });
  renderLargePanels(state);
}

keepCurrent(() => {
  try {
    render();
  } catch (error) {
    reportError(error); // and go on: a page that had stopped would still say that it is live
  }
});
