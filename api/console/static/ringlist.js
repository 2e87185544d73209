// The page of all rings with their health, worst first.

import { $, h, show } from "./dom.js";
import { count, percent, sentence } from "./format.js";
import { toneOf, worstFirst } from "./harm.js";
import { badge, quietParagraph, spaced } from "./parts.js";
import { showTitle } from "./title.js";
import { linkToPage } from "./view.js";

const wordOfTone = { good: "served", warn: "degraded", bad: "unavailable" };

export const describeSettings = (ring) => `${ring.placement} · ${count(ring.replicas, "replica")} · ${ring.handoff} handoff`;

// troubleOf sums up some rings as {tone, title, short}. A damaged ring counts with those that do not serve every key.
export function troubleOf(rings, damaged) {
  const all = count(rings.length + damaged.length, "ring");
  const { bad = [], warn = [] } = Object.groupBy(rings, toneOf);
  const failing = bad.length + damaged.length;
  const failures = [bad.length > 0 && `Some keys are not served in ${bad.length} of ${all}.`, damaged.length > 0 && `Damaged: ${damaged.length} of ${all}.`];
  if (failing > 0) return { tone: "bad", title: failures.filter(Boolean).join(" "), short: `${failing} failing` };
  if (warn.length > 0) return { tone: "warn", title: `Every key is served, but some lack a replica in ${warn.length} of ${all}.`, short: `${warn.length} degraded` };
  return { tone: "good", title: "Every key of every ring is served." };
}

function item(name, badges, words, facts) {
  const title = h("h3", {}, h("a", { href: linkToPage({ ring: name }) }, name), " ", badges);
  return h("li", { "data-key": name }, h("div", {}, title, facts && quietParagraph(facts)), h("p", {}, words));
}

function ringItem(ring) {
  const tone = toneOf(ring);
  const badges = [
    badge(wordOfTone[tone], tone),
    ring.held > 0 && badge("held", "warn"),
    ring.paused && badge("paused", "warn"),
    ring.phase !== "stable" && badge(`moving ${percent(ring.moving)}`, "busy"),
  ];
  const words = [ring.availability, " ", h("span", { class: "quiet" }, ring.problems?.[0].what)];
  return item(ring.name, spaced(badges), words, `${count(ring.nodes.length, "node")} · ${describeSettings(ring)}`);
}

const damagedItem = ({ name, error }) => item(name, badge("damaged", "bad"), `${sentence(error)}.`);

export function renderRingList({ rings, damaged }, isLive) {
  const { tone, title } = isLive ? troubleOf(rings, damaged) : { tone: "", title: "It is not known whether keys are served." };
  showTitle(title);
  show(
    $("ring-list"),
    h("div", { class: `banner ${tone}` }, h("h2", { "aria-live": "polite" }, title)),
    h("ul", { class: "card rows", "aria-label": "Rings, worst first" }, damaged.map(damagedItem), worstFirst(rings).map(ringItem)),
  );
}
