// The panel of the running transition and the open changes. In the past, it shows what made the epoch in view.

import { $, h, show } from "./dom.js";
import { count, duration, goDuration, percent, sentence, shortTime } from "./format.js";
import { badge, bar, nodeLink, quietParagraph, waitList, whoAndWhy } from "./parts.js";
import { progressOf } from "./progress.js";

const phases = ["announce", "transfer", "cutover", "stable"];
const toneOfState = { pending: "warn", running: "busy", done: "good", aborted: "warn", failed: "bad" };
const maxChanges = 25;

// phaseSteps shows how long each phase before the current one took. entry is from the ring's history.
function phaseSteps(currentPhase, entry, currentCaption) {
  const current = phases.indexOf(currentPhase);
  const steps = phases.map((phase, i) => {
    const caption = i === current ? currentCaption : goDuration(entry?.took?.[phase] ?? "");
    return h("li", { class: i < current && "passed", "aria-current": i === current && "step" }, phase, h("small", {}, caption));
  });
  return h("ol", { class: "steps", "aria-label": "Phases" }, steps);
}

function flowItem({ from, to, share }, largestShare) {
  const source = from ? nodeLink(from) : h("span", { class: "quiet" }, "new replica");
  const target = to ? nodeLink(to) : h("span", { class: "quiet" }, "dropped");
  const arrow = h("span", { role: "img", "aria-label": "to" }, " → ");
  return h("li", {}, h("span", {}, source, arrow, target), bar({ value: share / largestShare, colour: "moving" }), percent(share));
}

// whatMoves lists the largest hand-overs from one node to another.
function whatMoves(overview, entry) {
  if (overview.ring.phase === "stable") return null;
  const { flows } = overview;
  const toCopy = entry?.moved && `, ${percent(entry.moved)} of all replicas to copy${entry.wave ? ` in wave ${entry.wave}` : ""}`;
  const items = flows.map((flow) => flowItem(flow, flows[0].share));
  return [
    h("h3", {}, "What moves", h("span", { class: "quiet" }, count(overview.moving_ranges, "range"), toCopy)),
    h("ul", { class: "flows" }, items),
    overview.more_flows > 0 && quietParagraph(`and ${count(overview.more_flows, "smaller hand-over")}`),
  ];
}

function abortButton({ id, summary }) {
  const attributes = { "data-action": "abort", "data-id": id, "data-summary": summary, "aria-label": `Abort change ${id}: ${summary}` };
  return h("button", attributes, "Abort…");
}

function changeItem(change, mayChange) {
  const { id, state, phase, summary, asked, ended, error } = change;
  const details = [
    h("p", {}, badge(state, toneOfState[state]), " ", h("strong", {}, summary)),
    quietParagraph(`Change ${id}, asked ${shortTime(asked)} `, whoAndWhy(change)),
    progressOf(change),
    change.held_up && h("p", { class: "toned warn" }, change.held_up.title),
    change.taking_back && h("p", { class: "error" }, `Being taken back: ${change.taking_back}`),
    error && h("p", { class: "error" }, sentence(error)),
    !ended && !phase && waitList(change.waiting_on),
  ];
  const canAbort = mayChange && !ended && !change.final;
  return h("li", { class: "change", "data-key": id }, h("div", {}, details), canAbort && abortButton(change));
}

function changeList(changes, mayChange) {
  const items = changes.slice(0, maxChanges).map((change) => changeItem(change, mayChange));
  const more = changes.length - maxChanges;
  return [h("ul", { class: "changes" }, items), more > 0 && quietParagraph(`and ${more} more`)];
}

function transitionSection(state, running, mayChange) {
  const { ring } = state.live;
  const entry = state.epochs.startOfPhase(ring.epoch);
  const waits = running[0]?.waiting_on ?? []; // all running changes wait for the same
  const tooLateToAbort = mayChange && running.some((change) => change.final);
  return [
    h("h2", {}, "Transition"),
    phaseSteps(ring.phase, entry, `for ${duration(state.fetchedAt - state.phaseBegan)}`),
    waits.length > 0 && [h("h3", {}, "Waiting on"), waitList(waits)],
    changeList(running, mayChange),
    tooLateToAbort && quietParagraph("From cutover a transition only goes forward. To undo it, let it finish and roll back."),
    whatMoves(state.live, entry),
  ];
}

function firstNodeSection({ name, handoff }) {
  return [
    h("h2", {}, "Add the first node"),
    h("pre", {}, `ringward join ${name} n1=10.0.0.1:7000`),
    handoff !== "timed" && quietParagraph("The join ends once that node runs and holds a lease."),
  ];
}

function sectionOf({ ended, state, phase }) {
  if (ended) return "ended";
  return state === "running" && !phase ? "betweenWaves" : state;
}

function presentActivity(state, mayChange) {
  const { ring } = state.live;
  const { running = [], betweenWaves = [], pending = [], ended = [] } = Object.groupBy(state.changes, sectionOf);
  const isMoving = ring.phase !== "stable";
  const hasNodes = ring.nodes.length > 0;
  // Beside a transition there is room only for the last change, and only if that went wrong.
  const recent = isMoving ? ended.slice(0, 1).filter((change) => change.state !== "done") : ended;
  const hasNothingToShow = hasNodes && !isMoving && state.changes.length === 0;
  return [
    isMoving && transitionSection(state, running, mayChange),
    betweenWaves.length > 0 && [h("h2", {}, "Between waves"), changeList(betweenWaves.toReversed(), mayChange)],
    pending.length > 0 && [h("h2", {}, "Waiting to start"), changeList(pending.toReversed(), mayChange)],
    !hasNodes && pending.length === 0 && firstNodeSection(ring),
    recent.length > 0 && [h("h2", {}, "Recent changes"), changeList(recent, mayChange)],
    hasNothingToShow && [h("h2", {}, "Changes"), quietParagraph("None is open.")],
  ];
}

// causeList shows the changes that made an epoch. The summary of a single one is the epoch's own.
function causeList(causes) {
  const items = causes.map((cause) => {
    const summary = causes.length > 1 && `${cause.summary}, `;
    return h("li", { class: "change" }, h("p", {}, `Change ${cause.id}, `, summary, whoAndWhy(cause)));
  });
  return h("ul", { class: "changes" }, items);
}

function epochDetails(entry, phase, phaseStart) {
  const isInTransition = phaseStart.began && !entry.aborted;
  const hasCopied = entry.moved && phase === "stable" && !entry.aborted;
  return [
    isInTransition && phaseSteps(phase, phaseStart, ""),
    h("p", {}, h("strong", { class: entry.aborted && "error" }, entry.what)),
    hasCopied && h("p", {}, `${percent(entry.moved)} of all replicas were copied.`),
    causeList(entry.changes ?? []),
  ];
}

function pastActivity({ past, epochs }) {
  const { epoch, phase } = past.ring;
  const entry = epochs.entry(epoch);
  const phaseStart = epochs.startOfPhase(epoch);
  return [h("h2", {}, `Epoch ${epoch}`), entry && epochDetails(entry, phase, phaseStart), whatMoves(past, phaseStart)];
}

export function renderActivity(state, mayChange) {
  show($("activity"), state.past?.ring ? pastActivity(state) : presentActivity(state, mayChange));
}
