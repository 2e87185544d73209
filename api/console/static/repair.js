// The panel of a ring's latest repair, and the dialog that asks before it starts or stops one.

import { act } from "./action.js";
import { get, post, ringPath } from "./api.js";
import { openDialog } from "./dialog.js";
import { $, h, onAction, show } from "./dom.js";
import { bytes, count, percent, sentence, shortList, shortTime, withoutZeros } from "./format.js";
import { model } from "./model.js";
import { badge, bar, nodeLink, quietParagraph, whoAndWhy } from "./parts.js";
import { foldedList } from "./problems.js";

const maxProblems = 100;
const toneOfState = { running: "busy", done: "good", incomplete: "warn", aborted: "warn" };

// asked is the action that the dialog asks about, as act takes it.
let asked;

// repairButton repairs the ranges of one node, or with none all of them.
export const repairButton = (node) => h("button", { "data-action": "repair", "data-key": "repair", "data-node": node }, "Repair…");

function details(repair) {
  const { id, of, state, done, asked, ended, purged } = repair;
  const progress = { role: "progressbar", "aria-label": `Repair ${id}`, "aria-valuenow": String(Math.floor(100 * done)) };
  const figures = [`${percent(done)} compared`, `${bytes(repair.bytes)} sent`, purged && `${count(purged, "delete")} purged`];
  const troubled = repair.nodes.filter((node) => node.problem);
  const problemItems = troubled.slice(0, maxProblems).map((node) => h("li", {}, nodeLink(node.id), " ", node.problem));
  if (troubled.length > maxProblems) problemItems.push(h("li", {}, `and ${troubled.length - maxProblems} more`));
  return [
    h("p", {}, badge(state, toneOfState[state]), " ", figures.filter(Boolean).join(", ")),
    state === "running" && h("div", progress, bar({ value: done, colour: "moving" })),
    foldedList(`Problems of ${count(troubled.length, "node")}`, problemItems),
    quietParagraph(`Repair ${id}`, of && ` of ${shortList(of)}`, `, asked ${shortTime(asked)} `, whoAndWhy(repair), ended && `; ended ${shortTime(ended)}`),
  ];
}

function schedule({ handoff, repair_every: every }) {
  const what = handoff === "shared" ? "Replicas are compared" : "Deletes are purged, on stores that can,";
  return quietParagraph(`${what} ${every ? `every ${withoutZeros(every)}` : "only when you ask"}.`);
}

export function renderRepair({ live: { ring }, repair, past }, mayChange) {
  $("repair").hidden = ring.handoff === "timed";
  const button = repair?.state === "running" ? h("button", { "data-action": "abort-repair", "data-key": "repair" }, "Stop…") : repairButton();
  const heading = h("div", { class: "heading" }, h("h2", {}, past ? "Repair now" : "Repair"), h("span"), mayChange && button);
  show($("repair"), heading, repair?.id && details(repair), schedule(ring));
}

const describe = ({ id, state }) => ({ tone: state === "incomplete" ? "warn" : "good", outcome: `repair ${id} is ${state}.` });

// ask opens the dialog. If the answer is lost, isOutcome says whether the ring's latest repair is the one that was asked for.
function ask({ what, effect, label, path, body, isOutcome }) {
  const { name } = model.ring;
  const send = () => post(ringPath(name, ...path), body);
  const findOut = async () => {
    const { last_repair: latest } = await get(ringPath(name, "availability"));
    return latest && isOutcome(latest) ? latest : undefined;
  };
  show($("confirm-title"), `${sentence(what)}?`);
  show($("confirm-effect"), effect);
  show($("confirm-error"));
  show($("confirm-run"), label);
  $("confirm-run").disabled = false;
  asked = { ring: name, what, send, findOut, describe, dialog: openDialog($("confirm")) };
}

onAction("repair", ({ node }) => {
  const before = model.ring.condition.last_repair?.id ?? 0;
  ask({
    what: node ? `repair the ranges of node ${node}` : `repair ring ${model.ring.name}`,
    effect: "The owners read these ranges, merge what differs and purge deletes where they can. That loses no write, and keeps to the copy rate.",
    label: "Repair",
    path: ["repair"],
    body: node && { of: [node] },
    isOutcome: ({ id }) => id > before,
  });
});

onAction("abort-repair", () =>
  ask({
    what: "stop the repair",
    effect: "What has been merged so far stays.",
    label: "Stop it",
    path: ["repair", "abort"],
    isOutcome: ({ state }) => state !== "running",
  }),
);

$("confirm-run").addEventListener("click", async () => {
  $("confirm-run").disabled = true;
  const { refusal } = await act(asked);
  if (!refusal) return;
  show($("confirm-error"), sentence(refusal.message));
  $("confirm-run").disabled = false;
});
