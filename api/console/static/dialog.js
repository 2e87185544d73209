// Opens dialogs, so that a late reply can tell whether the one that asked is still there.

import { onRingChange } from "./view.js";

let latestOpening = null;

// openDialog shows a dialog, and returns this one opening of it. Once that has been closed,
// isOpen stays false and close does nothing, even if the same element is opened again.
export function openDialog(element) {
  const opening = {
    get isOpen() {
      return latestOpening === opening && element.open;
    },
    close() {
      if (opening.isOpen) element.close();
    },
  };
  latestOpening = opening;
  element.showModal();
  return opening;
}

onRingChange(() => latestOpening?.close());
