// A ring's history, oldest first. Epoch numbers may jump, so the timeline goes by place in this list.

import { get, ringPath } from "./api.js";

const firstPageSize = 50; // small, so that the page shows at once
const pageSize = 1000;

export class Epochs {
  entries = [];
  // olderBefore is where the next older page starts. It is undefined once all are fetched.
  olderBefore;

  constructor(ring) {
    this.path = ringPath(ring, "epochs");
  }

  // fetchNewer fetches the entries that are newer than those it has. It starts afresh if its newest
  // is not in the history, as after a restore.
  async fetchNewer() {
    const newestKnown = this.entries.at(-1)?.epoch;
    let page = await get(this.path, { limit: firstPageSize });
    const fetched = [...page.epochs];
    while (page.before > newestKnown) {
      page = await get(this.path, { before: page.before, limit: pageSize });
      fetched.push(...page.epochs);
    }
    fetched.reverse();

    const overlap = fetched.findIndex((entry) => entry.epoch === newestKnown);
    if (overlap >= 0) {
      this.entries = this.entries.concat(fetched.slice(overlap + 1));
    } else {
      this.entries = fetched;
      this.olderBefore = page.before;
    }
  }

  async fetchOlder() {
    const page = await get(this.path, { before: this.olderBefore, limit: pageSize });
    this.entries = page.epochs.reverse().concat(this.entries);
    this.olderBefore = page.before;
  }

  indexOf(epoch) {
    return this.entries.findLastIndex((entry) => entry.epoch === Number(epoch));
  }

  entry(epoch) {
    return this.entries[this.indexOf(epoch)];
  }

  // fetchEntryAt returns the entry that was current at the end of a second, as `lookup --at` does.
  async fetchEntryAt(second) {
    const until = second.toISOString().replace(/\d+Z$/, "999999999Z");
    const page = await get(this.path, { until, limit: 1 });
    return page.epochs[0];
  }

  // startOfPhase returns the entry with which an epoch's phase began. The two differ if a node went
  // up or down during a transition, which makes another epoch in the same phase.
  startOfPhase(epoch) {
    const continuesPhase = (i) => this.entries[i].phase !== "stable" && this.entries[i].phase === this.entries[i - 1].phase;
    let i = this.indexOf(epoch);
    while (i > 0 && continuesPhase(i)) i--;
    return this.entries[i];
  }
}
