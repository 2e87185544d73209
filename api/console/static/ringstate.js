// What is known of one ring, and which parts of it need fetching again. What depends on the view
// is handed out only for the view that it was fetched for, so nothing shows under another's name.

import { get, getOrRefusal, ringPath, serverNow } from "./api.js";
import { Epochs } from "./epochs.js";
import { view } from "./view.js";

// How often the facts that make no epoch, such as load, are fetched.
const slowPollMs = 2000;
const endedChangesShown = 5;

// subjectsOf says what each fetched value is about, in a view.
function subjectsOf({ epoch, key, hash }) {
  return { past: epoch, route: JSON.stringify([epoch, key, hash]), owners: JSON.stringify([key, hash]) };
}

// withoutMarks returns an overview in which no node's ranges are marked.
function withoutMarks(overview) {
  if (!overview?.sectors) return overview;
  overview.unmarked ??= { ...overview, sectors: overview.sectors.map((sector) => ({ ...sector, chosen: 0 })) };
  return overview.unmarked;
}

export class RingState {
  // changes are the open ones and the last few that ended, newest first.
  changes = [];
  // condition says how much of the ring is served now, and which nodes run outside it.
  condition = null;
  // fetchedAt is used in place of the present time, so that the page's clocks stop while it is out of contact.
  fetchedAt = 0;
  // isStale says that there may be a newer epoch than live.
  isStale = true;

  // #fetched holds, by name, each value that #update has fetched, with its subject and version.
  #fetched = {};
  #live = null;
  // #liveNode is the node whose ranges #live marks.
  #liveNode;

  constructor(name) {
    this.name = name;
    this.epochs = new Epochs(name);
  }

  // live is the overview of the present epoch.
  get live() {
    return this.#liveNode === view().node ? this.#live : withoutMarks(this.#live);
  }

  // past is the overview of the epoch in view, or {refusal}, if the view is of the past.
  get past() {
    const past = this.#valueFor("past");
    return this.#fetched.past?.version === view().node ? past : withoutMarks(past);
  }

  // route says where the key in view goes, and owners lists all that it has had.
  get route() {
    return this.#valueFor("route");
  }

  get owners() {
    return this.#valueFor("owners");
  }

  get load() {
    return this.#valueFor("load");
  }

  // repair is the latest, if there has been any.
  get repair() {
    return this.#valueFor("repair");
  }

  // health is the coordinator's, which says whether its store is full.
  get health() {
    return this.#valueFor("health");
  }

  // isAwaited says that the epoch in view has not come yet, so that there is nothing to draw.
  get isAwaited() {
    return Boolean(this.#live && view().epoch && !this.past);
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
  async refresh(wanted) {
    const { epoch, node, key, hash } = wanted;
    if (this.isStale || this.#liveNode !== node) await this.#refreshLive(node);
    const presentEpoch = this.#live.ring.epoch;
    const sought = key ? { key } : hash && { hash };
    const tick = Math.floor(Date.now() / slowPollMs);
    const update = (name, version, fetchValue) => this.#update(name, subjectsOf(wanted)[name], version, fetchValue);
    await Promise.all([
      this.#refreshChanges(),
      this.#refreshCondition(),
      update("load", tick, () => this.#getOrRefusal("load")),
      update("health", tick, () => get("../healthz").catch(() => null)),
      update("past", node, () => epoch && this.#getOrRefusal("overview", { epoch, node })),
      update("route", epoch || presentEpoch, () => sought && this.#getOrRefusal("lookup", { ...sought, epoch })),
      update("owners", presentEpoch, () => sought && this.#getOrRefusal("tenures", sought)),
    ]);
    this.fetchedAt = serverNow();
  }

  // #update fetches a value, unless it has that version of that subject already.
  async #update(name, subject, version, fetchValue) {
    const fetched = this.#fetched; // if the ring is made again meanwhile, the value goes with the old one
    if (fetched[name] && fetched[name].subject === subject && fetched[name].version === version) return;
    fetched[name] = { subject, version, value: await fetchValue() };
  }

  // #valueFor returns a fetched value, or null if it is about anything but what is in view.
  #valueFor(name) {
    const { subject, value } = this.#fetched[name] ?? {};
    return (subject === subjectsOf(view())[name] && value) || null;
  }

  #getOrRefusal(part, query) {
    return getOrRefusal(ringPath(this.name, part), query);
  }

  // #forget drops all that was known of an earlier ring of this name.
  #forget() {
    this.epochs = new Epochs(this.name);
    this.#fetched = {};
    this.#live = null;
    this.changes = [];
    this.condition = null;
  }

  async #refreshLive(node) {
    // This comes first, so that an epoch that is announced during the fetch is not forgotten.
    this.isStale = false;
    try {
      const live = await get(ringPath(this.name, "overview"), { node });
      const wasMadeAgain = this.#live && live.ring.uid !== this.#live.ring.uid;
      if (wasMadeAgain) this.#forget();
      await this.epochs.fetchNewer();
      this.#live = live;
      this.#liveNode = node;
    } catch (error) {
      this.isStale = true;
      throw error;
    }
  }

  // Leases and nodes' reports make no epoch. So this is fetched in every round.
  async #refreshCondition() {
    this.condition = await get(ringPath(this.name, "availability"));
    const summary = this.condition.last_repair;
    await this.#update("repair", undefined, JSON.stringify(summary), () => summary && this.#getOrRefusal("repair"));
  }

  // Open changes, and what they wait for, make no epoch. So they are fetched in every round.
  async #refreshChanges() {
    const reply = await get(ringPath(this.name, "changes"), { ended: endedChangesShown });
    const states = (changes) => changes.map(({ id, state }) => `${id} ${state}`).join();
    // Cordons and the pace take effect as soon as their change is stored, without an epoch.
    if (states(reply.changes) !== states(this.changes)) this.isStale = true;
    this.changes = reply.changes;
  }
}
