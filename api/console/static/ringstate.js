// What is known of one ring, and which parts of it need fetching again.

import { get, getOrRefusal, ringPath, serverNow } from "./api.js";
import { Epochs } from "./epochs.js";

// How often the facts that make no epoch, such as load, are fetched.
const slowPollMs = 2000;
const endedChangesShown = 5;

export class RingState {
  // live is the overview of the present epoch.
  live = null;
  // past is the overview of the epoch in view, or {refusal}, if the view is of the past.
  past = null;
  // changes are the open ones and the last few that ended, newest first.
  changes = [];
  // condition says how much of the ring is served now, and which nodes run outside it.
  condition = null;
  load = null;
  // health is the coordinator's, which says whether its store is full.
  health = null;
  // ahead lists, on a held ring, the nodes that have seen ranges move after the backup.
  ahead = null;
  // route says where the key in view goes, and owners lists all that it has had.
  route = null;
  owners = null;
  // fetchedAt is used in place of the present time, so that the page's clocks stop while it is out of contact.
  fetchedAt = 0;
  // isStale says that there may be a newer epoch than live.
  isStale = true;

  // #fetchedFor holds, for each of the fields above, the inputs with which it was last fetched.
  #fetchedFor = {};
  // #liveNode is the node that live was fetched for.
  #liveNode;

  constructor(name) {
    this.name = name;
    this.epochs = new Epochs(name);
  }

  // shown is the overview that the panels draw.
  get shown() {
    return this.past?.ring ? this.past : this.live;
  }

  get openChanges() {
    return this.changes.filter(({ state }) => state === "pending" || state === "running");
  }

  // phaseBegan is the time at which the present phase began.
  get phaseBegan() {
    const { ring } = this.live;
    const start = this.epochs.startOfPhase(ring.epoch) ?? ring;
    return Date.parse(start.time);
  }

  // refresh fetches what a view needs.
  async refresh({ epoch, node, key, hash }) {
    if (this.isStale || this.#liveNode !== node) await this.#refreshLive(node);
    const { uid, held, epoch: presentEpoch } = this.live.ring;
    const sought = key ? { key } : hash && { hash };
    const tick = Math.floor(Date.now() / slowPollMs);
    await Promise.all([
      this.#refreshChanges(),
      this.#refreshCondition(),
      this.#update("load", [uid, tick], () => this.#getOrRefusal("load")),
      this.#update("health", [tick], () => get("../healthz").catch(() => null)),
      this.#update("ahead", [uid, held && tick], () => held && this.#getAhead()),
      this.#update("past", [uid, epoch, node], () => epoch && this.#getOrRefusal("overview", { epoch, node })),
      this.#update("route", [uid, sought, epoch || presentEpoch], () => sought && this.#getOrRefusal("lookup", { ...sought, epoch })),
      this.#update("owners", [uid, sought, presentEpoch], () => sought && this.#getOrRefusal("tenures", sought)),
    ]);
    this.fetchedAt = serverNow();
  }

  // #update sets a field to what fetchValue returns, unless its inputs are those of the last time.
  async #update(field, inputs, fetchValue) {
    const encoded = JSON.stringify(inputs);
    if (this.#fetchedFor[field] === encoded) return;
    this[field] = await fetchValue();
    this.#fetchedFor[field] = encoded;
  }

  #getOrRefusal(part, query) {
    return getOrRefusal(ringPath(this.name, part), query);
  }

  async #getAhead() {
    const ring = await get(ringPath(this.name));
    return ring.ahead;
  }

  async #refreshLive(node) {
    // This comes first, so that an epoch that is announced during the fetch is not forgotten.
    this.isStale = false;
    try {
      const live = await get(ringPath(this.name, "overview"), { node });
      const wasMadeAgain = this.live && live.ring.uid !== this.live.ring.uid;
      if (wasMadeAgain) this.epochs = new Epochs(this.name);
      await this.epochs.fetchNewer();
      this.live = live;
      this.#liveNode = node;
    } catch (error) {
      this.isStale = true;
      throw error;
    }
  }

  // Leases and nodes' reports make no epoch. So this is fetched in every round.
  async #refreshCondition() {
    this.condition = await get(ringPath(this.name, "availability"));
  }

  // Open changes, and what they wait for, make no epoch. So they are fetched in every round.
  async #refreshChanges() {
    const reply = await get(ringPath(this.name, "changes"), { ended: endedChangesShown });
    this.changes = reply.changes;
  }
}
