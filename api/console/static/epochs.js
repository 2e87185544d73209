// A ring's history, oldest first. Epoch numbers may jump, so the timeline goes by place in this list.

import { get, ringPath } from "./api.js";

export class Epochs {
  entries = [];
  // older is the epoch before which there are more pages to fetch, if there are.
  older;

  constructor(ring) {
    this.path = ringPath(ring, "epochs");
  }

  // catchUp fetches the entries that are newer than those it has. It starts
  // afresh if its newest is no longer in the history, as after a restore.
  async catchUp() {
    const known = this.entries.at(-1)?.epoch;
    const fresh = [];
    let page = {};
    do {
      page = await get(this.path, { before: page.before, limit: page.before ? 1000 : 50 });
      fresh.push(...page.epochs);
    } while (page.before > known);
    const joint = fresh.reverse().findIndex(({ epoch }) => epoch === known);
    if (joint < 0) [this.entries, this.older] = [fresh, page.before];
    else this.entries = this.entries.concat(fresh.slice(joint + 1));
  }

  async fetchOlder() {
    const page = await get(this.path, { before: this.older, limit: 1000 });
    this.entries = page.epochs.reverse().concat(this.entries);
    this.older = page.before;
  }

  indexOf(epoch) {
    return this.entries.findLastIndex((entry) => entry.epoch === Number(epoch));
  }

  entry(epoch) {
    return this.entries[this.indexOf(epoch)];
  }

  // at returns the entry that was current at a time. Where a clock was set back and
  // several seem to have been, it is the one that began closest before that time.
  at(time) {
    const began = (entry) => Date.parse(entry.time);
    const newest = this.entries.at(-1);
    if (newest && began(newest) <= time) return newest;
    return this.entries
      .filter((entry, i) => began(entry) <= time && time < began(this.entries[i + 1]))
      .reduce((best, entry) => (best && began(best) > began(entry) ? best : entry), undefined);
  }

  // phaseOf returns the entry with which an epoch's phase began. A node that
  // goes up or down makes another epoch in the same phase.
  phaseOf(epoch) {
    let i = this.indexOf(epoch);
    while (i > 0 && this.entries[i].phase !== "stable" && this.entries[i - 1].phase === this.entries[i].phase) i--;
    return this.entries[i];
  }
}

export const midway = (entry) => entry.began && entry.phase !== "stable";
