// The dialog that previews a change and then runs it. Nothing runs that was not previewed as it stands.

import { post, ringPath } from "./api.js";
import { $, h, onAction, onSubmit, show } from "./dom.js";
import { sentence } from "./format.js";
import { model, refresh } from "./model.js";
import { planView, runnable } from "./plan.js";
import { go } from "./view.js";

const form = $("proposal");
const fields = form.elements;
let ring;
// previewed is the batch whose plan is showing.
let previewed = null;
// edits counts changes to the form, so that the plan of an earlier state is dropped.
let edits = 0;

function batch() {
  const text = (name) => fields[name].value.trim();
  const weight = text("weight") ? Number(text("weight")) : undefined;
  const force = fields.force.checked;
  return {
    join: { join: [{ id: text("newcomer"), addr: text("addr"), zone: text("zone") || undefined, weight }] },
    leave: { leave: [text("member")], force },
    reweight: { update: [{ id: text("member"), weight }] },
    rebalance: { rebalance: true },
    rollback: { rollback: Number(text("epoch")), force },
    resume: { resume: true, force },
  }[fields.kind.value];
}

function offer(next) {
  previewed = next;
  const risky = Boolean(next?.force || next?.resume);
  fields.consent.checked = fields.reason.required = false;
  $("consent").hidden = !(fields.consent.required = risky);
  $("preview").hidden = Boolean(next);
  $("run").hidden = !next;
  $("run").className = risky ? "danger" : "primary";
  show($("run"), next?.force ? "Force" : next && !next.if_epoch ? "Queue" : "Run");
}

function edited() {
  edits++;
  for (const label of form.querySelectorAll("[data-for]")) {
    label.hidden = label.control.disabled = !label.dataset.for.split(" ").includes(fields.kind.value);
  }
  fields.weight.required = fields.kind.value === "reweight";
  $("resume-warning").hidden = fields.kind.value !== "resume";
  offer(null);
  show($("plan"));
  show($("propose-error"));
}

const complain = (error) => show($("propose-error"), sentence(error.message));

// acceptedRisk returns the fields that tie a forced change to its plan. The plan has a digest if its list is too long to send back.
function acceptedRisk(plan) {
  if (plan.at_risk_digest) return { accept_digest: plan.at_risk_digest };
  return { accept_loss: plan.at_risk.map(({ first, last }) => ({ first, last })) };
}

async function preview() {
  const [asked, edit] = [batch(), ++edits];
  offer(null);
  show($("plan"), h("p", { class: "quiet" }, "Planning…"));
  try {
    const plan = await post(ringPath(ring, "changes"), asked, { dry_run: true });
    if (edit !== edits) return;
    show($("plan"), planView(plan));
    if (!runnable(plan)) return;
    offer({
      ...asked,
      // The server refuses if_epoch during a transition, which is just when a dead node may have to be removed.
      if_epoch: plan.exact ? plan.epoch : undefined,
      ...(asked.force && acceptedRisk(plan)),
    });
    fields.reason.focus();
  } catch (error) {
    if (edit !== edits) return;
    show($("plan"));
    complain(error);
  }
}

async function run() {
  fields.reason.required = true;
  if (!form.reportValidity()) return;
  $("run").disabled = true;
  try {
    await post(ringPath(ring, "changes"), { ...previewed, reason: fields.reason.value.trim() });
    $("propose").close();
    go({ epoch: "" });
    refresh();
  } catch (error) {
    if (error.status === 409) await preview();
    complain(error.status === 0 ? new Error("the server did not answer, so the change may or may not be stored: look before you run it again") : error);
  } finally {
    $("run").disabled = false;
  }
}

onAction("propose", ({ kind, member = "", epoch = "" }) => {
  const { name, nodes, held } = model.ring.live.ring;
  ring = name;
  form.reset();
  fields.kind.value = kind;
  fields.member.value = member;
  fields.epoch.value = epoch;
  fields.weight.value = nodes.find(({ id }) => id === member)?.weight ?? "";
  fields.kind.querySelector("[value=resume]").hidden = !held;
  show($("propose-title"), `Change ring ${name}`);
  show($("members"), nodes.map(({ id }) => h("option", { value: id })));
  edited();
  $("propose").showModal();
});

form.addEventListener("input", ({ target }) => target === fields.reason || target === fields.consent || edited());
// Enter only ever previews: running takes a press of its own button.
onSubmit(form, () => {
  if (previewed) return $("run").focus();
  show($("propose-error"));
  return preview();
});
$("run").addEventListener("click", run);
