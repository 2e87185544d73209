// The running transition and the open changes; or, in the past, what made the epoch in view.

import { $, h, show } from "./dom.js";
import { count, duration, percent, sentence, took, when } from "./format.js";
import { badge, bar, cause, nodeLink, waits } from "./parts.js";
import { phaseBegan } from "./verdict.js";

const phases = ["announce", "transfer", "cutover", "stable"];
const tones = { pending: "warn", running: "busy", done: "good", aborted: "warn", failed: "bad" };
const mostChanges = 25;

function steps(phase, entry, sofar) {
  const at = phases.indexOf(phase);
  return h("ol", { class: "steps", "aria-label": "Phases" }, phases.map((name, i) =>
    h("li", { class: i < at && "passed", "aria-current": i === at && "step" },
      name, h("small", {}, i === at ? sofar : took(entry?.took?.[name] ?? "")))));
}

function flows({ ring, flows: list, more_flows: more, moving_ranges: ranges }, entry) {
  if (ring.phase === "stable") return null;
  const end = (id, none) => (id ? nodeLink(id) : h("span", { class: "quiet" }, none));
  return [
    h("h3", {}, "What moves", h("span", { class: "quiet" }, count(ranges, "range"), entry?.moved && `, ${percent(entry.moved)} of all replicas copied`)),
    h("ul", { class: "flows" }, list.map(({ from, to, share }) => h("li", {},
      h("span", {}, end(from, "new replica"), h("span", { role: "img", "aria-label": "to" }, " → "), end(to, "dropped")),
      bar({ value: share / list[0].share, colour: "moving" }), percent(share)))),
    more > 0 && h("p", { class: "quiet" }, `and ${count(more, "smaller hand-over")}`),
  ];
}

function change(status, mayChange) {
  const { id, state, phase, summary, asked, ended, error } = status;
  const abortable = mayChange && !ended && phase !== "cutover";
  return h("li", { class: "change", "data-key": id },
    h("div", {},
      h("p", {}, badge(state, tones[state]), " ", h("strong", {}, summary)),
      h("p", { class: "quiet" }, `Change ${id}, asked ${when(asked)} `, cause(status)),
      error && h("p", { class: "error" }, sentence(error)),
      state === "pending" && waits(status.waiting_on)),
    abortable && h("button", { "data-action": "abort", "data-id": id, "data-summary": summary, "aria-label": `Abort change ${id}: ${summary}` }, "Abort…"));
}

const changes = (list, mayChange) => [
  h("ul", { class: "changes" }, list.slice(0, mostChanges).map((status) => change(status, mayChange))),
  list.length > mostChanges && h("p", { class: "quiet" }, `and ${list.length - mostChanges} more`),
];

function transition(following, running, mayChange) {
  const { live, live: { ring } } = following;
  const entry = following.epochs.phaseOf(ring.epoch);
  const waitingOn = running[0]?.waiting_on ?? [];
  return [
    h("h2", {}, "Transition"),
    steps(ring.phase, entry, `for ${duration(following.asOf - phaseBegan(following))}`),
    waitingOn.length > 0 && [h("h3", {}, "Waiting on"), waits(waitingOn)],
    changes(running, mayChange),
    mayChange && ring.phase === "cutover" && h("p", { class: "quiet" }, "From cutover a transition only goes forward. To undo it, let it finish and roll back."),
    flows(live, entry),
  ];
}

function firstSteps({ name, handoff }) {
  return [
    h("h2", {}, "Add the first node"),
    h("pre", {}, `ringward join ${name} n1=10.0.0.1:7000`),
    handoff !== "timed" && h("p", { class: "quiet" }, "The join ends once that node runs and holds a lease."),
  ];
}

function present(following, mayChange) {
  const { ring } = following.live;
  const { running = [], pending = [], ended = [] } = Object.groupBy(following.changes, ({ state, ended }) => (ended ? "ended" : state));
  const moving = ring.phase !== "stable";
  const news = moving ? ended.slice(0, 1).filter(({ state }) => state !== "done") : ended;
  return [
    moving && transition(following, running, mayChange),
    pending.length > 0 && [h("h2", {}, "Waiting to start"), changes(pending.toReversed(), mayChange)],
    !ring.nodes.length && !pending.length && firstSteps(ring),
    news.length > 0 && [h("h2", {}, "Recent changes"), changes(news)],
    ring.nodes.length > 0 && !moving && !following.changes.length && [h("h2", {}, "Changes"), h("p", { class: "quiet" }, "None is open.")],
  ];
}

function past({ past: overview, epochs }) {
  const { epoch, phase } = overview.ring;
  const [entry, ofPhase] = [epochs.entry(epoch), epochs.phaseOf(epoch)];
  return [
    h("h2", {}, `Epoch ${epoch}`),
    entry && [
      ofPhase.began && !entry.aborted && steps(phase, ofPhase, ""),
      h("p", {}, h("strong", {}, entry.summary)),
      entry.aborted && h("p", { class: "error" }, `Aborted: ${entry.aborted}`),
      entry.moved && phase === "stable" && !entry.aborted && h("p", {}, `${percent(entry.moved)} of all replicas were copied.`),
      h("ul", { class: "changes" }, (entry.changes ?? []).map((asked) => h("li", { class: "change" },
        h("p", {}, `Change ${asked.id}, `, entry.changes.length > 1 && `${asked.summary}, `, cause(asked))))),
    ],
    flows(overview, ofPhase),
  ];
}

export function renderActivity(following, mayChange) {
  show($("activity"), following.past?.ring ? past(following) : present(following, mayChange));
}
