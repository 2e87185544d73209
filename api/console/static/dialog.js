// Opens dialogs, so that a late reply can tell whether the one that asked is still there.

import { onRingChange } from "./view.js";

// latestOpenings has one for each element, since one dialog can open over another.
const latestOpenings = new Map();

// openDialog shows a dialog, and returns this one opening of it. Once that has been closed,
// isOpen stays false and close does nothing, even if the same element is opened again.
export function openDialog(element) {
  const opening = {
    get isOpen() {
      return latestOpenings.get(element) === opening && element.open;
    },
    close() {
      if (opening.isOpen) element.close();
    },
  };
  latestOpenings.set(element, opening);
  element.showModal();
  return opening;
}

onRingChange(() => latestOpenings.forEach((opening) => opening.close()));
