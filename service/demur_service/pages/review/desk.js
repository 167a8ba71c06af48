import { thisTab } from "./memory.js";

const CLAIMED_AT_ONCE = 10;
const CLAIM_AT = 3;
const MOST_UNDONE = 50;

/** The rows that are leased to this tab, and what was said of the last few. It knows nothing of the page. */
export class Desk {
  /** Each is a review with its `version` and `readings`. The first is the one in view. */
  rows = [];
  /** Oldest first: `{ item, _id }`, and `row` unless the page was reloaded since. */
  done = thisTab.get("done") ?? [];
  labelled = thisTab.get("labelled") ?? 0;
  /** After a whole lease without a sign of life, the rows go back for others to take. */
  paused = false;

  #store;
  #outbox;
  #lease;
  #leaseMs = Infinity;
  #lastActive = Date.now();
  #renewed = 0;
  /** Whether the service may hold other rows for this lease than the ones here. */
  #unsure = true;
  #mustRelease = false;
  #first = thisTab.get("first");

  constructor(store, outbox, lease) {
    this.#store = store;
    this.#outbox = outbox;
    this.#lease = lease;
  }

  /** `said` is `{ label }` or `{ cant_tell: true }`. */
  give(said, by) {
    const [row] = this.rows;
    const item = { prediction_id: row.prediction_id, by, ...said };
    this.#outbox.add(item);
    this.rows.shift();
    this.done = [...this.done, { item, _id: row._id, row }].slice(-MOST_UNDONE);
    this.labelled += 1;
    this.#remember();
  }

  undo() {
    const { item, row } = this.done.at(-1);
    this.#outbox.add({ prediction_id: item.prediction_id, by: item.by, undo: true });
    this.done.pop();
    this.labelled -= 1;
    // Without the row, nothing may be labelled until the service has sent it again.
    this.rows = row ? [row, ...this.rows] : [];
    this.paused = false;
    this.#unsure = true;
    this.#remember(item.prediction_id);
  }

  /** For a label that the service refused. Its row comes back if it still waits. */
  forget({ prediction_id, undo }) {
    const kept = this.done.filter(({ item }) => undo || item.prediction_id !== prediction_id);
    this.labelled -= this.done.length - kept.length;
    this.done = kept;
    this.#unsure = true;
    this.#remember();
  }

  noticeActivity() {
    this.#pauseIfIdle();
    this.#lastActive = Date.now();
  }

  giveBack() {
    this.rows = [];
    this.#mustRelease = true;
  }

  /** Keeps the lease, and claims more if rows are `wanted`. Calls must not overlap. */
  async refresh({ model, wanted, waiting }) {
    this.#pauseIfIdle();
    if (this.#mustRelease) {
      await this.#store.post("reviews/release", { lease: this.#lease });
      this.#mustRelease = false;
    }
    if (this.paused) return;
    if (this.#unsure || (this.rows.length && Date.now() - this.#renewed > this.#leaseMs / 3)) await this.#renew();
    // The lease may come from a tab that worked on another model.
    if (model && !this.done.length && this.rows.some((row) => row.model.name !== model)) {
      this.giveBack();
      return this.refresh({ model, wanted, waiting });
    }
    if (wanted && this.rows.length <= CLAIM_AT && waiting > this.rows.length) {
      if (!this.rows.length) this.#renewed = Date.now();
      await this.#take("reviews/claim", { limit: CLAIMED_AT_ONCE, model: model || undefined });
    }
    this.#remember();
  }

  async #renew() {
    const instances = this.#unsure;
    this.#unsure = false;
    const held = await this.#take("reviews/renew", { instances }, instances);
    // Someone else has labelled the others, or has claimed them after the lease ran out.
    this.rows = this.rows.filter(({ prediction_id: id }) => held.has(id) || this.#outbox.about(id)?.undo);
    this.rows.sort((one, other) => (other.prediction_id === this.#first) - (one.prediction_id === this.#first));
    this.#renewed = Date.now();
  }

  /** Returns the ids in the reply. */
  async #take(path, body, hasInstances = true) {
    try {
      const { reviews, lease_seconds } = await this.#store.post(path, { ...body, lease: this.#lease });
      this.#leaseMs = 1000 * lease_seconds;
      for (const review of reviews) review.version = await this.#store.version(review.model);
      const read = async (review) => (review.readings = await this.#store.readings(review.prediction_id));
      await Promise.all(reviews.filter((review) => review.instance).map(read));
      // One model's rows come together, so that the keys keep their meaning for a while.
      reviews.sort((one, other) => one.model.name.localeCompare(other.model.name));
      const isNew = (id) => !this.#outbox.about(id) && !this.rows.some((row) => row.prediction_id === id);
      if (hasInstances && !this.#mustRelease) this.rows.push(...reviews.filter((row) => isNew(row.prediction_id)));
      return new Set(reviews.map((review) => review.prediction_id));
    } catch (problem) {
      this.#unsure = true;
      throw problem;
    }
  }

  #pauseIfIdle() {
    if (!this.rows.length || Date.now() - this.#lastActive < this.#leaseMs) return;
    this.paused = true;
    this.giveBack();
  }

  /** So that a reload shows the same row, and can still undo. */
  #remember(first = this.rows[0]?.prediction_id ?? this.#first) {
    thisTab.set("first", (this.#first = first));
    thisTab.set("done", this.done.map(({ item, _id }) => ({ item, _id })));
    thisTab.set("labelled", this.labelled);
  }
}
