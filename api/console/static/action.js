// Sends a request that changes something, and sees to it that the operator learns the outcome: in the
// dialog that asked while that is open, and otherwise in a notice that stays until it is dismissed.

import { Problem, get, post, ringPath, serverNow, sleep } from "./api.js";
import { $, h, show } from "./dom.js";
import { sentence, shortTime } from "./format.js";
import { refresh } from "./model.js";

const lookEveryMs = 1000;
// A request may still be on its way when its answer is given up. After this many looks it is taken for lost.
const maxLooks = 60;
const endedChangesSearched = 100;

// newNotice returns a function that shows a notice about an action, or rewrites it.
function newNotice(ring, what) {
  const element = h("div");
  return (tone, outcome) => {
    element.className = `banner ${tone}`;
    const subject = [`${shortTime(serverNow())}, ring `, h("bdi", {}, ring), ", ", h("strong", {}, what), ": "];
    show(element, h("p", {}, subject, sentence(outcome)), h("button", {}, "Dismiss"));
    if (!element.isConnected) $("notices").append(element);
  };
}

$("notices").addEventListener("click", ({ target }) => target.closest("button")?.parentElement.remove());

// lookUntilFound returns what findOut finds, or undefined. It goes on through an outage.
async function lookUntilFound(findOut, notify) {
  for (let looks = 0; looks < maxLooks; await sleep(lookEveryMs)) {
    try {
      const reply = await findOut();
      if (reply) return reply;
      looks++;
      if (looks === 1) notify("warn", "the answer was lost, and so far this has not been carried out. Still looking.");
    } catch (error) {
      if (error.isTemporary || error.status === 401) continue;
      notify("bad", `the answer was lost, and the outcome cannot be found out: ${error.message}.`);
      return undefined;
    }
  }
  notify("bad", "this was not carried out.");
  return undefined;
}

// act returns {reply}, {refusal} with a Problem for the open dialog to show, or {} if the notice says all.
//   ring and what name the action in a notice, such as "cache" and "pause".
//   send makes the request.
//   findOut is called if its answer is lost. It returns what the reply would be, or undefined if there is no trace.
//   describe turns a reply into {tone, outcome}.
//   dialog, if any, is from openDialog. It is closed unless the request is refused.
export async function act({ ring, what, send, findOut, describe, dialog }) {
  const notify = newNotice(ring, what);
  let reply;
  try {
    reply = await send();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (!error.leavesOutcomeOpen) {
      if (dialog?.isOpen) return { refusal: error };
      notify("bad", `refused: ${error.message}.`);
      return {};
    }
    dialog?.close();
    notify("warn", `${error.message}. Finding out whether this was carried out.`);
    reply = await lookUntilFound(findOut, notify);
    if (!reply) return {};
  }
  const { tone, outcome } = describe(reply);
  const isPlainToSee = dialog?.isOpen && tone === "good";
  if (!isPlainToSee) notify(tone, outcome);
  dialog?.close();
  refresh();
  return { reply };
}

function describeChange({ id, state, error }) {
  if (error) return { tone: "bad", outcome: `change ${id} ${state === "failed" ? "has failed" : "was aborted"}: ${error}.` };
  return { tone: "good", outcome: `change ${id} is ${state}.` };
}

// submitBatch is act for a batch. ring has the name and the uid.
export function submitBatch({ ring: { name, uid }, what, batch, dialog }) {
  const path = ringPath(name, "changes");
  const requestID = crypto.getRandomValues(new Uint32Array(3)).join("-");
  const send = () => post(path, { ...batch, if_uid: uid, request_id: requestID });
  const findOut = async () => {
    const { changes } = await get(path, { ended: endedChangesSearched });
    return changes.find((change) => change.request_id === requestID);
  };
  return act({ ring: name, what, send, findOut, describe: describeChange, dialog });
}
