// Keeps what is known of the server up to date, and says when it has changed.

import { Problem, get, now, orRefusal, ringPath } from "./api.js";
import { Epochs } from "./epochs.js";
import { slide, view } from "./view.js";
import { watch } from "./watch.js";

const second = 1000;

export const model = {
  caller: null,
  rings: null,
  damaged: [], // rings that cannot be read, each with its name and error
  // ring is the Following of the ring in view.
  ring: null,
  // trouble is the Problem that keeps the page from being live, and heard is when it last was.
  trouble: null,
  heard: 0,
};

// Following is what is known of one ring.
class Following {
  live = null; // the overview of the present epoch
  past = null; // that of the epoch in view, or its refusal
  changes = [];
  load = null;
  health = null; // the coordinator's, which says whether its store is full
  ahead = null; // on a held ring, the nodes that have seen ranges move after the backup
  route = null; // of the key in view
  owners = null; // all that it has had
  asOf = 0; // when all this was fetched: the page's clocks stop while it is out of contact
  progressed = 0; // when waiting_on was last seen to change
  stale = true;
  #asked = {};

  constructor(name) {
    this.name = name;
    this.epochs = new Epochs(name);
  }

  get shown() {
    return this.past?.ring ? this.past : this.live;
  }

  get open() {
    return this.changes.filter(({ state }) => state === "pending" || state === "running");
  }

  #get(what, query) {
    return get(ringPath(this.name, what), query);
  }

  // #once fetches a part unless it was last fetched for the same question.
  async #once(part, question, fetch) {
    if (this.#asked[part] === JSON.stringify(question)) return;
    this[part] = await fetch();
    this.#asked[part] = JSON.stringify(question);
  }

  async refresh({ epoch, node, key, hash }) {
    if (this.stale || this.#asked.node !== node) await this.#refreshLive(node);
    const { uid, epoch: present } = this.live.ring;
    const sought = key ? { key } : hash && { hash };
    const tick = Math.floor(Date.now() / (2 * second));
    const { held } = this.live.ring;
    await Promise.all([
      this.#refreshChanges(),
      this.#once("load", [uid, tick], () => this.#get("load").catch(orRefusal)),
      this.#once("health", [tick], () => get("../healthz").catch(() => null)),
      this.#once("ahead", [uid, held && tick], async () => held && (await get(ringPath(this.name))).ahead),
      this.#once("past", [uid, epoch, node], () => epoch && this.#get("overview", { epoch, node }).catch(orRefusal)),
      this.#once("route", [uid, sought, epoch || present], () => sought && this.#get("lookup", { ...sought, epoch }).catch(orRefusal)),
      this.#once("owners", [uid, sought, present], () => sought && this.#get("tenures", sought).catch(orRefusal)),
    ]);
    this.asOf = now();
  }

  async #refreshLive(node) {
    this.stale = false;
    try {
      const live = await this.#get("overview", { node });
      if (this.live && live.ring.uid !== this.live.ring.uid) this.epochs = new Epochs(this.name);
      await this.epochs.catchUp();
      this.live = live;
      this.#asked.node = node;
    } catch (error) {
      this.stale = true;
      throw error;
    }
  }

  // Open changes, and what they wait for, make no epoch: they are polled.
  async #refreshChanges() {
    const waits = () => JSON.stringify(this.changes.find(({ state }) => state === "running")?.waiting_on);
    const before = waits();
    this.changes = (await this.#get("changes", { ended: 5 })).changes;
    if (before && before !== waits()) this.progressed = now();
  }
}

let wanted = false;
let wake = () => {};
let stream = null;
let listed = 0;

// refresh asks for one more round of fetching, however often it is called during this one.
export function refresh() {
  wanted = true;
  wake();
}

// restart goes on after a 401, with nothing left of what the last token could see.
export function restart() {
  Object.assign(model, { caller: null, rings: null, damaged: [], ring: null, trouble: null, heard: 0 });
  refresh();
}

export const damageOf = (ring) => model.damaged.find(({ name }) => name === ring)?.error;

function unwatch() {
  stream?.abort();
  stream = null;
}

function keepWatching(ring) {
  if (stream) return;
  const mine = (stream = new AbortController());
  const cue = () => {
    ring.stale = true;
    refresh();
  };
  watch(ring.name, ring.live.ring.epoch, mine.signal, cue)
    .catch(() => {}) // the next round finds out why, or makes up for the stream by polling
    .then(() => {
      ring.stale = true;
      if (stream === mine) stream = null;
    });
}

async function round() {
  if (!model.caller || model.trouble || !model.ring?.live || Date.now() - listed > 15 * second) {
    const [caller, { rings, damaged = [] }] = await Promise.all([get("whoami"), get("rings")]);
    Object.assign(model, { caller, damaged, rings: [...rings, ...damaged].map(({ name }) => name) });
    listed = Date.now();
  }
  if (!view().ring && model.rings.length) slide({ ring: model.rings[0] });
  const name = model.rings.find((known) => known === view().ring && !damageOf(known));
  if (name !== model.ring?.name) {
    unwatch();
    model.ring = name ? new Following(name) : null;
  }
  const { ring } = model;
  if (!ring) {
    listed = 0;
    return;
  }
  await ring.refresh(view());
  if (ring !== model.ring) return;
  keepWatching(ring);
  if (ring.epochs.older && model.heard) await ring.epochs.fetchOlder();
  wanted ||= Boolean(ring.epochs.older);
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// follow fetches and calls render for as long as the page is open. A hidden tab
// fetches nothing and gives up its stream: a browser has only six connections to a server.
export async function follow(render) {
  addEventListener("hashchange", refresh);
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    wanted = false;
    if (document.hidden && model.heard) unwatch();
    else if (model.trouble?.status !== 401) {
      const overdue = setTimeout(() => {
        model.trouble ??= new Problem(0, "the server is slow to answer");
        render();
      }, 8 * second);
      await round().then(
        () => Object.assign(model, { trouble: null, heard: Date.now() }),
        (error) => {
          if (!(error instanceof Problem)) reportError(error);
          model.trouble = error;
          unwatch();
        },
      );
      clearTimeout(overdue);
      render();
    }
    await pause(50);
    if (!wanted) await Promise.race([pause(second), new Promise((resolve) => (wake = resolve))]);
  }
}
