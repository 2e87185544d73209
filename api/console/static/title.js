// The tab's title. A hidden tab fetches nothing, so its title must not go on saying that all is well.

import { view } from "./view.js";

// showTitle takes what the page says of health, if anything. That comes first, since a tab shows only a few words.
export function showTitle(health) {
  document.title = [!document.hidden && health, view().ring, "Ringward"].filter(Boolean).join(" · ");
}

document.addEventListener("visibilitychange", () => showTitle());
