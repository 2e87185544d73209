// The first thing to read: what is moving, what holds it up, and what else is wrong.

import { $, h, show } from "./dom.js";
import { count, duration, moment, percent, sentence, some } from "./format.js";
import { link, view } from "./view.js";

// How long a change may wait without any progress before the page calls it held up.
const tolerance = 20_000;

// phaseBegan returns when the present phase began.
export const phaseBegan = ({ epochs, live }) => Date.parse((epochs.phaseOf(live.ring.epoch) ?? live.ring).time);

const onDownNode = ({ nodes }, waits) => waits.find(({ node }) => nodes.some(({ id, up }) => id === node && !up));

// heldUp says whether a change waits for a node that is down, or has long shown no progress.
function heldUp(following, change) {
  const { ring } = following.live;
  if (onDownNode(ring, change.waiting_on)) return true;
  if (change.state === "pending") return following.asOf - Date.parse(change.asked) > tolerance;
  return ring.handoff !== "timed" && following.asOf - Math.max(phaseBegan(following), following.progressed) > tolerance;
}

function present(following) {
  const { live: { ring }, open } = following;
  const running = open.filter(({ state }) => state === "running");
  const changes = running.length ? running : open.toReversed();
  const what = some(changes.map(({ summary }) => summary), 2);
  const stuck = changes.find((change) => change.waiting_on.length && heldUp(following, change));
  const waits = (stuck ?? changes[0])?.waiting_on ?? [];
  const worst = onDownNode(ring, waits) ?? waits[0];
  const why = worst && `${sentence(worst.why)}.${waits.length > 1 ? " More is listed below." : ""}`;
  const amount = `${ring.replicas > 1 ? "replicas of " : ""}${percent(ring.moving)} of the keys`;
  if (stuck && running.length) return { tone: "bad", title: `Held up in ${ring.phase}: ${what}`, why };
  if (stuck) return { tone: "bad", title: `Cannot start: ${stuck.summary}`, why };
  if (ring.phase !== "stable") return { tone: "busy", title: `Moving ${amount}${what && `: ${what}`}`, why };
  if (open.length) return { tone: "busy", title: `Waiting to start: ${what}`, why };
  if (!ring.nodes.length) return { tone: "", title: "This ring has no nodes yet" };
  if (faults(ring, following).length) return { tone: "warn", title: "Nothing is moving, but the ring needs attention" };
  return { tone: "good", title: "Stable", why: `${ring.nodes.length === 1 ? "The node is" : `All ${count(ring.nodes.length, "node")} are`} up and nothing has changed for ${duration(following.asOf - Date.parse(ring.time))}.` };
}

function faults(ring, { load, health, ahead }) {
  const down = ring.nodes.filter(({ up }) => !up).map(({ id }) => id);
  const tooHot = load?.keys?.filter((key) => key.too_hot) ?? [];
  return [
    health?.store_full && `${sentence(health.store_full)}.`,
    ahead && `The ring is held: it was restored from a backup of epoch ${ring.held}, but ranges moved after it, as ${some(ahead)} has seen. Restore again, with its ring file as --ring-file.`,
    ring.held && !ahead && `The ring is held: it was restored from a backup of epoch ${ring.held}, and moves and drops nothing until every node is back or an operator resumes it.`,
    down.length && `${count(down.length, "node")} down: ${some(down, 5)}.`,
    ring.nodes.length && ring.short_of_replicas && `${percent(ring.short_of_replicas)} of the keys have fewer than ${count(ring.replicas, "replica")}.`,
    ring.nodes.length && ring.unwritable && `Writes fail for ${percent(ring.unwritable)} of the keys, which have too few owners. Join more nodes, or lower replicas.`,
    tooHot.length && `${count(tooHot.length, "key")} too hot for any one node: see Load.`,
  ].filter(Boolean);
}

function past(following) {
  const { ring, refusal } = following.past;
  const today = `Now: ${present(following).title}.`;
  if (refusal) return { tone: "warn", title: "That epoch cannot be shown, so this is the present", why: `${sentence(refusal)}.` };
  return { tone: "past", title: `In the past: epoch ${ring.epoch}, ${moment(ring.time)}`, why: today };
}

export function renderVerdict(following, mayChange) {
  const { tone, title, why } = following.past ? past(following) : present(following);
  const { ring } = following.shown;
  const wrong = faults(ring, following.past ? {} : following);
  $("verdict").className = `banner ${tone}`;
  document.title = `${title} · ${ring.name} · Ringward`;
  show($("headline"), title);
  show($("reasons"), why && h("p", {}, why), wrong.length > 0 && h("ul", { class: "faults" }, wrong.map((fault) => h("li", {}, fault))));

  const propose = (words, data) => mayChange && h("button", { class: "primary", "data-action": "propose", "data-key": words, ...data }, words);
  show($("controls"), view().epoch
    ? [h("a", { class: "button", href: link({ epoch: "" }) }, "Back to now"),
      following.past?.ring?.phase === "stable" && propose("Roll back to this…", { "data-kind": "rollback", "data-epoch": ring.epoch })]
    : [ring.held > 0 && propose("Resume…", { "data-kind": "resume" }), propose("Change…", { "data-kind": "join" })]);
}
