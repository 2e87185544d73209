// The dialog that previews a change and then runs it. Nothing runs that was not previewed as it stands.

import { post, ringPath } from "./api.js";
import { $, h, onAction, onSubmit, show } from "./dom.js";
import { sentence } from "./format.js";
import { model, refresh } from "./model.js";
import { quietParagraph } from "./parts.js";
import { isRunnable, planView } from "./plan.js";
import { navigate } from "./view.js";

const form = $("proposal");
const fields = form.elements;

let ringName;
// previewed is the batch that Run would submit, or null while there is no plan to run.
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

function tieToPlan(batch, plan) {
  const tied = { ...batch };
  // The server refuses if_epoch during a transition, which is just when a dead node may have to be removed.
  if (plan.exact) tied.if_epoch = plan.epoch;
  if (batch.force) Object.assign(tied, acceptedRisk(plan));
  return tied;
}

function runLabel(batch) {
  if (batch?.force) return "Force";
  if (batch && !batch.if_epoch) return "Queue";
  return "Run";
}

// setPreviewed offers to run a batch or, with null, to preview one.
function setPreviewed(batch) {
  previewed = batch;
  const mayLoseData = Boolean(batch?.force || batch?.resume);
  fields.reason.required = false; // a preview needs none
  fields.consent.checked = false;
  fields.consent.required = mayLoseData;
  $("consent").hidden = !mayLoseData;
  $("preview").hidden = Boolean(batch);
  $("run").hidden = !batch;
  $("run").className = mayLoseData ? "danger" : "primary";
  show($("run"), runLabel(batch));
}

// afterEdit shows the fields of the chosen kind of change, and drops the plan.
function afterEdit() {
  formVersion++;
  const kind = fields.kind.value;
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
  const batch = batchOfForm();
  setPreviewed(null);
  show($("plan"), quietParagraph("Planning…"));
  try {
    const plan = await post(ringPath(ringName, "changes"), batch, { dry_run: true });
    if (version !== formVersion) return;
    show($("plan"), planView(plan));
    if (!isRunnable(plan)) return;
    setPreviewed(tieToPlan(batch, plan));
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
  $("run").disabled = true;
  try {
    await post(ringPath(ringName, "changes"), { ...previewed, reason: fields.reason.value.trim() });
    $("propose").close();
    navigate({ epoch: "" });
    refresh();
  } catch (error) {
    const planIsOutdated = error.status === 409;
    if (planIsOutdated) await preview();
    if (error.status === 0) {
      showError("the server did not answer, so the change may or may not be stored: look before you run it again");
    } else {
      showError(error.message);
    }
  } finally {
    $("run").disabled = false;
  }
}

onAction("propose", ({ kind, member = "", epoch = "" }) => {
  const { name, nodes, held } = model.ring.live.ring;
  ringName = name;
  form.reset();
  fields.kind.value = kind;
  fields.member.value = member;
  fields.epoch.value = epoch;
  fields.weight.value = nodes.find(({ id }) => id === member)?.weight ?? "";
  fields.kind.querySelector("[value=resume]").hidden = !held;
  const memberOptions = nodes.map(({ id }) => h("option", { value: id }));
  show($("members"), memberOptions);
  show($("propose-title"), `Change ring ${name}`);
  afterEdit();
  $("propose").showModal();
});

form.addEventListener("input", ({ target }) => {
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
