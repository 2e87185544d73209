// The dialog for the maintenance of a node or a zone: whether it can stop now, and cordoning, draining and uncordoning it.

import { get, ringPath } from "./api.js";
import { openDialog } from "./dialog.js";
import { $, h, onAction, show } from "./dom.js";
import { count, sentence } from "./format.js";
import { refresh } from "./model.js";
import { stateLabels, statesByNode } from "./nodestates.js";
import { quietParagraph } from "./parts.js";
import { withCommands } from "./problems.js";
import { proposeBatch } from "./propose.js";
import { repairButton } from "./repair.js";

const dialog = $("maintain");
// An answer is taken down once the next one has been awaited for this long.
const slowAnswerMs = 2000;

// Each step's name is also the field of a batch that asks for it.
const steps = [
  { name: "cordon", does: "No new ranges, and no eviction. For a short stop.", appliesTo: (node) => !node.cordoned },
  { name: "drain", does: "Also move all ranges to the others. For a long stop.", appliesTo: (node) => !node.drained },
  { name: "uncordon", does: "Take a share of the ranges again.", appliesTo: (node) => node.cordoned },
];

// subject is {node} or {zone}, as the question whether it can stop takes it.
let subject;
let opening;
// askedAbout is the subject of the question that has yet to be answered, if there is one.
let askedAbout = null;

const subjectName = () => (subject.node ? `node ${subject.node}` : `zone ${subject.zone}`);

function stopAnswer(tone, title, sentences) {
  const paragraphs = sentences.map((text) => h("p", {}, withCommands(text)));
  return h("div", { class: `note ${tone}` }, h("strong", { class: "toned" }, title), paragraphs);
}

function stopVerdict({ stoppable, reasons = [], notes = [] }) {
  if (!stoppable) return stopAnswer("bad", "No: it cannot stop now.", [...reasons, ...notes]);
  return stopAnswer("good", "Yes: it can stop now.", [...notes, "That holds for this moment, and only if nothing else is stopped."]);
}

const unknownVerdict = (why) => stopAnswer("warn", "It is not known whether it can stop.", [`${sentence(why)}.`]);

async function askWhetherItCanStop(ringName) {
  if (askedAbout === subject) return;
  const asked = subject;
  askedAbout = asked;
  const showAnswer = (answer) => asked === subject && show($("stoppable"), answer);
  const slowTimer = setTimeout(() => showAnswer(unknownVerdict("the server is slow to answer")), slowAnswerMs);
  showAnswer(await get(ringPath(ringName, "stoppable"), asked).then(stopVerdict, (error) => unknownVerdict(error.message)));
  clearTimeout(slowTimer);
  if (asked === subject) askedAbout = null;
}

function facts(members, problems) {
  if (subject.zone) {
    const having = (field) => members.filter((node) => node[field]).length;
    return `${count(members.length, "node")}: ${having("up")} up, ${having("cordoned")} cordoned, ${having("drained")} drained`;
  }
  const states = statesByNode(members, problems);
  return members.map(({ id, addr, zone }) => [stateLabels(states.get(id)), " · ", h("bdi", {}, addr), zone && [" · ", h("bdi", {}, zone)]]);
}

function stepItem({ name, does }) {
  const button = h("button", { "data-action": "maintenance-step", "data-step": name }, `${sentence(name)}…`);
  return h("li", { "data-key": name }, button, does);
}

function stepItems(ring, members) {
  const isRepairable = ring.handoff === "shared" && subject.node && members.length > 0;
  return [
    steps.filter(({ appliesTo }) => members.some(appliesTo)).map(stepItem),
    isRepairable && h("li", { "data-key": "repair" }, repairButton(subject.node), "Compare its ranges with their other replicas."),
  ];
}

// renderMaintenance asks again in each round, so that a no turns into a yes while the dialog is open.
export function renderMaintenance({ live: { ring }, condition }, { problem, mayChange }) {
  if (!dialog.open) return;
  const members = ring.nodes.filter((node) => node.id === subject.node || node.zone === subject.zone);
  show($("maintain-facts"), facts(members, condition.problems));
  show($("maintain-steps"), mayChange && stepItems(ring, members));
  if (problem) show($("stoppable"), unknownVerdict(problem.message));
  else askWhetherItCanStop(ring.name);
}

onAction("maintain", ({ node, zone }) => {
  subject = { node, zone };
  show($("maintain-title"), `Maintain ${subjectName()}`);
  show($("stoppable"), quietParagraph("Asking whether it can stop…"));
  show($("maintain-facts"));
  show($("maintain-steps"));
  opening = openDialog(dialog);
  refresh();
});

onAction("maintenance-step", ({ step }) => {
  const batch = subject.node ? { [step]: [subject.node] } : { [`${step}_zone`]: subject.zone };
  proposeBatch({ title: `${sentence(step)} ${subjectName()}`, batch, onRun: opening.close });
});
