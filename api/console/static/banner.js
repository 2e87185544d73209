// What stands below whether keys are served: what is moving, what holds it up, what else is wrong, and the ring's controls.

import { $, h, show } from "./dom.js";
import { bytes, count, duration, fullTime, percent, sentence, shortList } from "./format.js";
import { waitText } from "./parts.js";
import { withCommands } from "./problems.js";
import { showTitle } from "./title.js";
import { link, linkToPage, view } from "./view.js";

function firstWait({ waiting_on: waits }) {
  if (waits.length === 0) return "";
  return `${sentence(waitText(waits[0]))}.${waits.length > 1 ? " More is listed below." : ""}`;
}

function howFar(ring, change) {
  if (!change?.progress) return change && firstWait(change);
  const limit = ring.copy_rate ? ` Each node is held to ${bytes(ring.copy_rate)}/s.` : "";
  return `${change.progress.text}.${limit}`;
}

// A verdict is {tone, title, why}. This one is for a ring with a transition or an open change.
function busyVerdict(state) {
  const { ring } = state.live;
  const running = state.openChanges.filter((change) => change.state === "running");
  const changes = running.length > 0 ? running : state.openChanges.toReversed();
  const summaries = changes.map((change) => change.summary);
  const what = shortList(summaries, 2);
  const stuck = changes.find((change) => change.held_up);
  if (stuck) return { tone: "warn", title: `${stuck.held_up.title}: ${stuck.summary}`, why: `${sentence(waitText(stuck.held_up))}.` };

  const why = howFar(ring, changes[0]);
  if (ring.phase === "stable") {
    if (ring.paused) return { tone: "warn", title: `Paused: ${what}`, why };
    return { tone: "busy", title: `${running.length > 0 ? "Between waves" : "Waiting to start"}: ${what}`, why };
  }
  const moving = `Moving ${ring.replicas > 1 ? "replicas of " : ""}${percent(ring.moving)} of the keys`;
  return { tone: "busy", title: what ? `${moving}: ${what}` : moving, why };
}

function presentVerdict(state, faults) {
  const { ring } = state.live;
  if (ring.phase !== "stable" || state.openChanges.length > 0) return busyVerdict(state);
  if (ring.held) return { tone: "warn", title: "Held after a restore" };
  if (ring.nodes.length === 0) return { tone: "", title: "This ring has no nodes yet" };
  if (ring.paused) return { tone: "warn", title: "Paused" };
  if (state.condition.degraded > 0) return { tone: "", title: "Nothing is moving" };
  if (faults.length > 0) return { tone: "warn", title: "Nothing is moving, but something needs attention" };
  const upCount = ring.nodes.filter((node) => node.up).length;
  const allAre = upCount === 1 ? "The node is" : `All ${count(upCount, "node")} are`;
  const nodesAre = upCount === ring.nodes.length ? allAre : `${upCount} of ${count(ring.nodes.length, "node")} are`;
  const age = duration(state.fetchedAt - Date.parse(ring.time));
  return { tone: "good", title: "Stable", why: `${nodesAre} up and nothing has changed for ${age}.` };
}

function pastVerdict({ ring, refusal }) {
  if (refusal) return { tone: "warn", title: "That epoch cannot be shown, so this is the present", why: `${sentence(refusal)}.` };
  const causes = (ring.problems ?? []).map((problem) => problem.what);
  return { tone: "past", title: `In the past: epoch ${ring.epoch}, ${fullTime(ring.time)}`, why: ["Then:", ring.availability, ...causes].join(" ") };
}

// faultsOf has an item for each thing that is wrong now, though it takes no key's service away.
function faultsOf({ live, condition, load, health }, cluster) {
  const tooHot = load?.keys?.filter((key) => key.too_hot) ?? [];
  const fault = (tone, ...words) => h("li", { class: tone }, words);
  const isClusterDegraded = cluster?.state === "degraded" && !health?.store_full; // which would be said twice
  const faults = [
    health?.store_full && fault("bad", withCommands(`${sentence(health.store_full)}.`)),
    condition.hold && fault("warn", withCommands(`${sentence(condition.hold)}.`)),
    isClusterDegraded && fault("warn", h("a", { href: linkToPage({ page: "coordinators" }) }, "Coordinators"), ": ", withCommands(cluster.verdict)),
    condition.backup_problem && fault("warn", `${sentence(condition.backup_problem)}.`),
    live.ring.paused && fault("warn", "The ring is paused: no new wave starts, except for repairs."),
    tooHot.length > 0 && fault("warn", `${count(tooHot.length, "key")} too hot for any one node: see Load.`),
  ];
  return faults.filter(Boolean);
}

function repairNote({ last_repair: repair }) {
  return repair?.state === "running" && h("p", {}, `Repair ${repair.id} is running: ${percent(repair.done)} compared.`);
}

// proposeButton opens the dialog of propose.js, with a kind of change chosen.
function proposeButton(label, kind, epoch) {
  return h("button", { class: "primary", "data-action": "propose", "data-key": label, "data-kind": kind, "data-epoch": epoch }, label);
}

function pastControls(past, mayChange) {
  const canRollBack = mayChange && past?.ring?.phase === "stable";
  return [
    h("a", { class: "button", href: link({ epoch: "" }) }, "Back to now"),
    canRollBack && proposeButton("Roll back to this…", "rollback", past.ring.epoch),
  ];
}

// presentControls offers a pause only while there is something to pause.
function presentControls({ live: { ring }, openChanges }, mayChange) {
  const settings = h("button", { "data-action": "settings", "data-key": "settings" }, "Settings…");
  if (!mayChange) return settings;
  const pause = ring.paused ? "unpause" : "pause";
  return [
    proposeButton("Change…", "join"),
    settings,
    (ring.paused || openChanges.length > 0) && h("button", { "data-action": pause, "data-key": "pause" }, `${sentence(pause)}…`),
    ring.held > 0 && proposeButton("Resume…", "resume"),
  ];
}

// tabTitle is the worst that there is to say.
function tabTitle({ degraded, availability }, title, isLive) {
  if (!isLive) return "Out of contact";
  return degraded > 0 ? availability : title;
}

export function renderBanner(state, { cluster, isLive, mayChange }) {
  const faults = faultsOf(state, cluster);
  const { tone, title, why } = state.past ? pastVerdict(state.past) : presentVerdict(state, faults);
  const isPresent = !state.past?.ring;
  $("verdict").className = tone;
  showTitle(tabTitle(state.condition, title, isLive));
  show($("headline"), isPresent && !isLive && "Last heard: ", title);
  show($("reasons"), why && h("p", {}, why), isPresent && [repairNote(state.condition), faults.length > 0 && h("ul", { class: "faults" }, faults)]);
  show($("controls"), view().epoch ? pastControls(state.past, mayChange) : presentControls(state, mayChange));
}
