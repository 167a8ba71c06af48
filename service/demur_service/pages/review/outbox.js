import { Memory, randomToken, thisTab } from "../shared/memory.js";

/** Another tab gets this long to send its own labels. After that it has probably been closed. */
const ABANDONED_MS = 45_000;
const REFUSED_FOR_GOOD = [400, 413, 422];

/**
 * Labels that the service has not yet acknowledged. Each is written to the browser's disk before the page moves on,
 * and sent until there is a reply. Its token makes a repeat harmless, and `replaces` keeps it off a newer label.
 */
export class Outbox {
  #kept = new Memory(localStorage, "outbox");
  #rejected = new Memory(sessionStorage, "rejected");
  #store;
  #lease;

  constructor(store, lease) {
    this.#store = store;
    this.#lease = lease;
  }

  /** `said` is part of a label of POST /feedback. Returns the whole of it. */
  add({ prediction_id, _id }, said) {
    const by = thisTab.get("reviewer")?.trim() || undefined;
    const item = { prediction_id, by, token: randomToken(), replaces: null, ...said };
    const time = Math.max(Date.now(), (this.entries.at(-1)?.time ?? 0) + 1);
    const name = randomToken();
    this.#kept.set(name, { name, time, lease: this.#lease, item, _id });
    this.dismiss(prediction_id);
    return item;
  }

  undo({ prediction_id, by, token, replaces }, _id) {
    this.add({ prediction_id, _id }, { undo: true, by, token, replaces });
  }

  /** Oldest first. */
  get entries() {
    return this.#kept.values().sort((first, second) => first.time - second.time);
  }

  /** Entries that the service didn't take, each with the `conflict` that it met, or else a `cause`. */
  get rejected() {
    return this.#rejected.values().sort((first, second) => first.time - second.time);
  }

  dismiss(id) {
    this.#rejected.delete(id);
  }

  /** The last unsent word on a row, if there is one. */
  about(id) {
    return this.entries.findLast(({ item }) => item.prediction_id === id)?.item;
  }

  /** One at a time, since an undo must follow its label. `refused` hears of each that can never be stored. */
  async send(refused) {
    for (let entry; (entry = this.#next()); this.#kept.delete(entry.name)) {
      const reject = (why) => this.#rejected.set(entry.item.prediction_id, { ...entry, ...why });
      try {
        const { conflicts: [conflict] = [] } = await this.#store.post("feedback", { labels: [entry.item], lease: entry.lease });
        if (conflict) reject({ conflict });
      } catch (problem) {
        if (!REFUSED_FOR_GOOD.includes(problem.status)) throw problem;
        reject({ cause: problem.message.replace(/^label 0: /, "") });
        refused();
      }
    }
  }

  #next() {
    return this.entries.find(({ lease, time }) => lease === this.#lease || Date.now() - time > ABANDONED_MS);
  }
}
