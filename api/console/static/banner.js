// The banner: what is moving, what holds it up, and what else is wrong.

import { $, h, show } from "./dom.js";
import { count, duration, fullTime, percent, sentence, shortList } from "./format.js";
import { waitText } from "./parts.js";
import { link, view } from "./view.js";

// A verdict is {tone, title, why}. This one is for a ring with a transition or an open change.
function busyVerdict(state) {
  const { ring } = state.live;
  const running = state.openChanges.filter((change) => change.state === "running");
  const changes = running.length > 0 ? running : state.openChanges.toReversed();
  const summaries = changes.map((change) => change.summary);
  const what = shortList(summaries, 2);
  const stuck = changes.find((change) => change.held_up);
  const wait = stuck?.held_up ?? changes[0]?.waiting_on[0];
  const why = wait && `${sentence(waitText(wait))}.`;

  const isStable = ring.phase === "stable";
  if (ring.paused && isStable) return { tone: "warn", title: `Paused: ${what}`, why };
  if (stuck) return { tone: "bad", title: `${stuck.held_up.title}: ${stuck.summary}`, why };
  if (isStable) return { tone: "busy", title: `${running.length > 0 ? "Between waves" : "Waiting to start"}: ${what}`, why };
  const moving = `Moving ${ring.replicas > 1 ? "replicas of " : ""}${percent(ring.moving)} of the keys`;
  return { tone: "busy", title: what ? `${moving}: ${what}` : moving, why };
}

function presentVerdict(state) {
  const { ring } = state.live;
  if (ring.phase !== "stable" || state.openChanges.length > 0) return busyVerdict(state);
  if (ring.nodes.length === 0) return { tone: "", title: "This ring has no nodes yet" };
  if (state.condition.degraded > 0 || faults(ring, state).length > 0) return { tone: "warn", title: "Nothing is moving, but the ring needs attention" };
  const nodesAre = ring.nodes.length === 1 ? "The node is" : `All ${count(ring.nodes.length, "node")} are`;
  const age = duration(state.fetchedAt - Date.parse(ring.time));
  return { tone: "good", title: "Stable", why: `${nodesAre} up and nothing has changed for ${age}.` };
}

function pastVerdict(state) {
  const { ring, refusal } = state.past;
  if (refusal) return { tone: "warn", title: "That epoch cannot be shown, so this is the present", why: `${sentence(refusal)}.` };
  return { tone: "past", title: `In the past: epoch ${ring.epoch}, ${fullTime(ring.time)}`, why: `Now: ${presentVerdict(state).title}.` };
}

// faults returns a sentence for each thing that is wrong. The second argument is known only of the present.
function faults(ring, { load, health, condition }) {
  const hasNodes = ring.nodes.length > 0;
  const down = ring.nodes.filter((node) => !node.up).map((node) => node.id);
  const tooHot = load?.keys?.filter((key) => key.too_hot) ?? [];
  const found = [];
  if (health?.store_full) found.push(`${sentence(health.store_full)}.`);
  if (ring.paused) found.push(`The ring is paused: no new wave starts, except for repairs, until ringward unpause ${ring.name}.`);
  if (condition?.hold) found.push(`${sentence(condition.hold)}.`);
  if (down.length > 0) found.push(`${count(down.length, "node")} down: ${shortList(down, 5)}.`);
  if (hasNodes && ring.short_of_replicas) {
    found.push(`${percent(ring.short_of_replicas)} of the keys have fewer than ${count(ring.replicas, "replica")}.`);
  }
  if (hasNodes && ring.unwritable) {
    found.push(`Writes fail for ${percent(ring.unwritable)} of the keys, which have too few owners. Join more nodes, or lower replicas.`);
  }
  if (tooHot.length > 0) found.push(`${count(tooHot.length, "key")} too hot for any one node: see Load.`);
  return found;
}

// proposeButton opens the dialog of propose.js, with a kind of change chosen.
function proposeButton(label, kind, epoch) {
  return h("button", { class: "primary", "data-action": "propose", "data-key": label, "data-kind": kind, "data-epoch": epoch }, label);
}

function controls(state, mayChange) {
  const { ring } = state.shown;
  if (view().epoch) {
    const canRollBack = mayChange && state.past?.ring?.phase === "stable";
    return [
      h("a", { class: "button", href: link({ epoch: "" }) }, "Back to now"),
      canRollBack && proposeButton("Roll back to this…", "rollback", ring.epoch),
    ];
  }
  return mayChange && [ring.held > 0 && proposeButton("Resume…", "resume"), proposeButton("Change…", "join")];
}

export function renderBanner(state, mayChange) {
  const { tone, title, why } = state.past ? pastVerdict(state) : presentVerdict(state);
  const { ring } = state.shown;
  const faultItems = faults(ring, state.past ? {} : state).map((fault) => h("li", {}, fault));
  $("verdict").className = `banner ${tone}`;
  const { unavailable, availability } = state.condition;
  document.title = `${unavailable > 0 ? availability : title} · ${ring.name} · Ringward`;
  show($("headline"), title);
  show($("reasons"), why && h("p", {}, why), faultItems.length > 0 && h("ul", { class: "faults" }, faultItems));
  show($("controls"), controls(state, mayChange));
}
