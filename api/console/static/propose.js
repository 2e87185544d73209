// The dialog that previews a change and then runs it. Nothing runs that was not previewed as it stands.

import { submitBatch } from "./action.js";
import { post, ringPath } from "./api.js";
import { openDialog } from "./dialog.js";
import { $, h, onAction, onSubmit, show } from "./dom.js";
import { sentence } from "./format.js";
import { model } from "./model.js";
import { quietParagraph } from "./parts.js";
import { isRunnable, planView } from "./plan.js";
import { navigate, view } from "./view.js";

const form = $("proposal");
const fields = form.elements;

// asked has the ring, the opening of the dialog and, if the form is not what chooses it, the batch.
let asked;
// previewed has the batch that Run would submit and its plan. It is null while there is nothing to run.
let previewed = null;
// formVersion rises with each edit and each preview, so that a plan that arrives late is dropped.
let formVersion = 0;

function batchOfForm() {
  const text = (name) => fields[name].value.trim();
  const weight = text("weight") ? Number(text("weight")) : undefined;
  const force = fields.force.checked;
  const batchOfKind = {
    join: { join: [{ id: text("newcomer"), addr: text("addr"), zone: text("zone") || undefined, weight }] },
    leave: { leave: [text("member")], force },
    reweight: { update: [{ id: text("member"), weight }] },
    rebalance: { rebalance: true },
    rollback: { rollback: Number(text("epoch")), force },
    resume: { resume: true, force },
  };
  return batchOfKind[fields.kind.value];
}

// acceptedRisk returns the fields that tie a forced change to its plan. The plan has a digest if its list
// is too long to send back.
function acceptedRisk(plan) {
  if (plan.at_risk_digest) return { accept_digest: plan.at_risk_digest };
  return { accept_loss: plan.at_risk.map(({ first, last }) => ({ first, last })) };
}

// tieToPlan lets a batch do no more than its plan shows, however long it has to wait.
function tieToPlan(batch, plan) {
  const within = { effects: plan.effects, max_moved: plan.max_moved };
  return { ...batch, within, ...(batch.force && acceptedRisk(plan)) };
}

function runLabel({ batch, plan }) {
  if (batch.force) return "Force";
  return plan.exact ? "Run" : "Queue";
}

// setPreviewed offers to run a batch or, with null, to preview one.
function setPreviewed(batchAndPlan) {
  previewed = batchAndPlan;
  const batch = previewed?.batch;
  const mayLoseData = Boolean(batch?.force || batch?.resume);
  fields.reason.required = false; // a preview needs none
  fields.consent.checked = false;
  fields.consent.required = mayLoseData;
  $("consent").hidden = !mayLoseData;
  $("preview").hidden = Boolean(batch);
  $("run").hidden = !batch;
  $("run").className = mayLoseData ? "danger" : "primary";
  show($("run"), previewed && runLabel(previewed));
}

// afterEdit shows the fields of the chosen kind of change, and drops the plan.
function afterEdit() {
  formVersion++;
  const kind = asked.batch ? "" : fields.kind.value;
  fields.kind.closest("label").hidden = !kind;
  for (const label of form.querySelectorAll("[data-for]")) {
    const applies = label.dataset.for.split(" ").includes(kind);
    label.hidden = !applies;
    label.control.disabled = !applies;
  }
  fields.weight.required = kind === "reweight";
  $("resume-warning").hidden = kind !== "resume";
  setPreviewed(null);
  show($("plan"));
  show($("propose-error"));
}

const showError = (message) => show($("propose-error"), sentence(message));

async function preview() {
  formVersion++;
  const version = formVersion;
  const batch = asked.batch ?? batchOfForm();
  setPreviewed(null);
  show($("plan"), quietParagraph("Planning…"));
  try {
    const plan = await post(ringPath(asked.ring.name, "changes"), { ...batch, if_uid: asked.ring.uid }, { dry_run: true });
    if (version !== formVersion) return;
    show($("plan"), planView(plan));
    if (!isRunnable(plan)) return;
    setPreviewed({ batch, plan });
    fields.reason.focus();
  } catch (error) {
    if (version !== formVersion) return;
    show($("plan"));
    showError(error.message);
  }
}

async function run() {
  fields.reason.required = true;
  if (!form.reportValidity()) return;
  const { ring, dialog, onRun } = asked;
  const { batch, plan } = previewed;
  $("run").disabled = true;
  const tied = { ...tieToPlan(batch, plan), reason: fields.reason.value.trim() };
  const { reply, refusal } = await submitBatch({ ring, what: plan.summary, batch: tied, dialog });
  if (reply) onRun?.(reply);
  if (!refusal) return;
  $("run").disabled = false;
  const planIsOutdated = refusal.status === 409;
  if (planIsOutdated) await preview();
  if (dialog.isOpen) showError(refusal.message);
}

function open({ title, batch, onRun }) {
  const { ring } = model.ring.live;
  asked = { ring, batch, onRun };
  $("run").disabled = false;
  show($("propose-title"), title);
  afterEdit();
  asked.dialog = openDialog($("propose"));
}

// proposeBatch opens the dialog on a batch that is complete, and previews it at once. onRun, if
// given, is called with the change once that is stored.
export function proposeBatch({ title, batch, onRun }) {
  form.reset();
  open({ title, batch, onRun });
  preview();
}

// afterKindChosen keeps what was entered for one kind of change out of another.
function afterKindChosen(nodes) {
  const member = fields.kind.value === "reweight" && nodes.find(({ id }) => id === fields.member.value);
  fields.weight.value = member?.weight ?? "";
  fields.force.checked = false;
}

onAction("propose", ({ kind, member = "", newcomer = "", epoch = "" }) => {
  const { name, nodes, held } = model.ring.live.ring;
  form.reset();
  fields.kind.value = kind;
  fields.member.value = member;
  fields.newcomer.value = newcomer;
  fields.epoch.value = epoch;
  afterKindChosen(nodes);
  fields.kind.querySelector("[value=resume]").hidden = !held;
  const memberOptions = nodes.map(({ id }) => h("option", { value: id }));
  show($("members"), memberOptions);
  const returnToPresent = () => view().ring === name && navigate({ epoch: "" });
  open({ title: `Change ring ${name}`, onRun: returnToPresent });
});

form.addEventListener("input", ({ target }) => {
  if (target === fields.kind) afterKindChosen(asked.ring.nodes);
  const leavesPlanAlone = target === fields.reason || target === fields.consent;
  if (!leavesPlanAlone) afterEdit();
});

// Enter only ever previews. Running takes a press of its own button.
onSubmit(form, () => {
  if (previewed) {
    $("run").focus();
    return;
  }
  show($("propose-error"));
  preview();
});
$("run").addEventListener("click", run);
