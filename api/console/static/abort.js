// The dialog that asks before it aborts a change.

import { act } from "./action.js";
import { get, post, ringPath } from "./api.js";
import { openDialog } from "./dialog.js";
import { $, h, onAction, show } from "./dom.js";
import { sentence } from "./format.js";
import { model } from "./model.js";

const confirmButton = $("abort-confirm");

// asked has the ring, the id of the change, and the opening of the dialog.
let asked;

function describe({ id, state, error, taking_back: takingBack }) {
  if (state === "aborted") return { tone: "good", outcome: `change ${id} is aborted.` };
  if (takingBack) return { tone: "good", outcome: `change ${id} is being taken back.` };
  if (state === "done") return { tone: "bad", outcome: `too late: change ${id} is done. Roll back to undo it.` };
  if (state === "failed") return { tone: "warn", outcome: `change ${id} has failed by itself: ${error}.` };
  return { tone: "warn", outcome: `the abort is stored, and change ${id} has yet to end.` };
}

onAction("abort", ({ id, summary }) => {
  show($("abort-what"), `Change ${id}, `, h("strong", {}, summary), ". Any ranges that it is moving stay with their old owners.");
  show($("abort-error"));
  confirmButton.disabled = false;
  asked = { ring: model.ring.live.ring, id, summary, dialog: openDialog($("abort")) };
});

confirmButton.addEventListener("click", async () => {
  const { ring, id, summary, dialog } = asked;
  const path = ringPath(ring.name, "changes", id);
  const send = () => post(`${path}/abort`, undefined, { if_uid: ring.uid });
  const findOut = async () => {
    const change = await get(path);
    return change.ended || change.taking_back ? change : undefined;
  };
  confirmButton.disabled = true;
  const { refusal } = await act({ ring: ring.name, what: `abort ${summary}`, send, findOut, describe, dialog });
  if (refusal) {
    show($("abort-error"), sentence(refusal.message));
    confirmButton.disabled = false;
  }
});

// The button that opened the dialog is about to go, if the change was aborted.
$("abort").addEventListener("close", () => {
  if (confirmButton.disabled) $("headline").focus();
});
