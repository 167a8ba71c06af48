import { Memory, randomToken } from "./memory.js";

/** Another tab gets this long to send its own labels. After that it has probably been closed. */
const ABANDONED_MS = 45_000;
const REFUSED_FOR_GOOD = [400, 413, 422];

/**
 * Labels that the service has not yet acknowledged. Each is written to the browser's disk before the page moves on,
 * and sent until there is a reply; the service takes a repeated one as no change.
 */
export class Outbox {
  #kept = new Memory(localStorage, "outbox");
  #store;
  #lease;

  constructor(store, lease) {
    this.#store = store;
    this.#lease = lease;
  }

  /** `item` is one of the `labels` of POST /feedback. */
  add(item) {
    const time = Math.max(Date.now(), (this.entries.at(-1)?.time ?? 0) + 1);
    const name = randomToken();
    this.#kept.set(name, { name, time, lease: this.#lease, item });
  }

  /** Oldest first. */
  get entries() {
    return this.#kept.values().sort((first, second) => first.time - second.time);
  }

  /** The last unsent word on a row, if there is one. */
  about(id) {
    return this.entries.findLast(({ item }) => item.prediction_id === id)?.item;
  }

  /** One at a time, since an undo must follow its label. `refused` hears of each that can never be stored. */
  async send(refused) {
    for (let entry; (entry = this.#next()); this.#kept.delete(entry.name)) {
      await this.#store.post("feedback", { labels: [entry.item], lease: entry.lease }).catch((problem) => {
        if (!REFUSED_FOR_GOOD.includes(problem.status)) throw problem;
        refused(entry.item, problem);
      });
    }
  }

  #next() {
    return this.entries.find(({ lease, time }) => lease === this.#lease || Date.now() - time > ABANDONED_MS);
  }
}
