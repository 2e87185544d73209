// The dialog that asks before it aborts a change.

import { post, ringPath } from "./api.js";
import { $, h, onAction, show } from "./dom.js";
import { sentence } from "./format.js";
import { model, refresh } from "./model.js";

// abortPath is the call that aborts the change in the dialog.
let abortPath;

onAction("abort", ({ id, summary }) => {
  abortPath = ringPath(model.ring.name, "changes", id, "abort");
  show($("abort-what"), `Change ${id}, `, h("strong", {}, summary), ". Any ranges that it is moving stay with their old owners.");
  show($("abort-error"));
  $("abort").showModal();
});

$("abort-confirm").addEventListener("click", async () => {
  try {
    await post(abortPath);
    $("abort").close();
    $("headline").focus(); // the button that opened the dialog is about to go
  } catch (error) {
    show($("abort-error"), sentence(error.message));
  }
  refresh();
});
