import { thisTab } from "../shared/memory.js";

const CLAIMED_AT_ONCE = 10;
const CLAIM_AT = 3;
const MOST_UNDONE = 50;

/** The rows that are leased to this tab, and what was said of the last few. It knows nothing of the page. */
export class Desk {
  /** Each is a review with its `version` and `readings`. The first is the one in view. */
  rows = [];
  /** Oldest first: `{ item, _id, model }`, and `row` unless the page was reloaded since. */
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
  /** A row whose label was taken back after a reload, and that must be fetched again. */
  #recalled;
  #model = "";

  constructor(store, outbox, lease) {
    this.#store = store;
    this.#outbox = outbox;
    this.#lease = lease;
  }

  /** Only this model's rows from now on, or with "" all. */
  choose(model) {
    this.#model = model;
    this.done = this.done.filter((each) => this.#isWanted(each));
  }

  /** `said` is `{ label }` or `{ cant_tell: true }`. */
  give(said) {
    const [row] = this.rows;
    const item = this.#outbox.add(row, said);
    this.rows.shift();
    this.done = [...this.done, { item, _id: row._id, model: row.model, row }].slice(-MOST_UNDONE);
    this.labelled += 1;
    this.#remember();
  }

  undo() {
    const { item, _id, row } = this.done.at(-1);
    this.#outbox.undo(item, _id);
    this.done.pop();
    this.labelled -= 1;
    // Without the row, nothing may be labelled until the service has sent it again.
    this.rows = row ? [row, ...this.#without(item.prediction_id)] : [];
    this.#recalled = row ? undefined : item.prediction_id;
    this.paused = false;
    this.#unsure = true;
    this.#remember(item.prediction_id);
  }

  /** For a row that needs no label after all. */
  drop(id) {
    this.rows = this.#without(id);
    this.doubt();
  }

  /** A row whose label the service refused comes back, if it still waits. */
  doubt() {
    this.#unsure = true;
  }

  noticeActivity() {
    this.#pauseIfIdle();
    this.#lastActive = Date.now();
  }

  giveBack() {
    this.rows = [];
    this.#recalled = undefined;
    this.#mustRelease = true;
  }

  /** Keeps the lease, and claims more if rows are `wanted`. Calls must not overlap. */
  async refresh({ wanted, waiting }) {
    this.#pauseIfIdle();
    if (this.#mustRelease) {
      await this.#store.post("reviews/release", { lease: this.#lease });
      this.#mustRelease = false;
    }
    if (this.paused) return;
    if (this.#recalled) await this.#recall(this.#recalled);
    if (this.#unsure || (this.rows.length && Date.now() - this.#renewed > this.#leaseMs / 3)) await this.#renew();
    if (this.#mustRelease) return this.refresh({ wanted, waiting });
    if (wanted && this.rows.length <= CLAIM_AT && waiting > this.rows.length) {
      if (!this.rows.length) this.#renewed = Date.now();
      await this.#take("reviews/claim", { limit: CLAIMED_AT_ONCE, model: this.#model || undefined });
    }
    this.#remember();
  }

  async #recall(id) {
    const record = await this.#store.record(id);
    if (record) await this.#complete([record]);
    if (this.#recalled !== id) return;
    this.rows = record ? [record] : [];
    this.#recalled = undefined;
  }

  async #renew() {
    const instances = this.#unsure;
    this.#unsure = false;
    const held = await this.#take("reviews/renew", { instances }, instances);
    // Someone else has labelled the others, or has claimed them after the lease ran out. The row in view stays all the
    // same, or a key that was meant for it would label the next.
    this.rows = this.rows.filter(({ prediction_id: id }, place) => !place || held.has(id) || this.#outbox.about(id)?.undo);
    this.#renewed = Date.now();
  }

  /** Returns the ids in the reply. */
  async #take(path, body, hasInstances = true) {
    try {
      const { reviews, lease_seconds } = await this.#store.post(path, { ...body, lease: this.#lease });
      this.#leaseMs = 1000 * lease_seconds;
      await this.#complete(reviews);
      // The lease may come from a page that worked on another model.
      if (!reviews.every((review) => this.#isWanted(review))) this.giveBack();
      // One model's rows come together, so that the keys keep their meaning for a while.
      const isFirst = (review) => review.prediction_id === this.#first;
      reviews.sort((one, other) => isFirst(other) - isFirst(one) || one.model.name.localeCompare(other.model.name));
      const isNew = (id) => !this.#outbox.about(id) && !this.rows.some((row) => row.prediction_id === id);
      if (hasInstances && !this.#mustRelease && !this.#recalled) this.rows.push(...reviews.filter((row) => isNew(row.prediction_id)));
      return new Set(reviews.map((review) => review.prediction_id));
    } catch (problem) {
      this.#unsure = true;
      throw problem;
    }
  }

  async #complete(reviews) {
    for (const review of reviews) review.version = await this.#store.version(review.model);
    const read = async (review) => (review.readings = await this.#store.readings(review.prediction_id));
    await Promise.all(reviews.filter((review) => review.instance).map(read));
  }

  #isWanted({ model }) {
    return !this.#model || model?.name === this.#model;
  }

  #without(id) {
    return this.rows.filter((row) => row.prediction_id !== id);
  }

  #pauseIfIdle() {
    if (!this.rows.length || Date.now() - this.#lastActive < this.#leaseMs) return;
    this.paused = true;
    this.giveBack();
  }

  /** So that a reload shows the same row, and can still undo. */
  #remember(first = this.rows[0]?.prediction_id ?? this.#first) {
    thisTab.set("first", (this.#first = first));
    thisTab.set("done", this.done.map(({ item, _id, model }) => ({ item, _id, model })));
    thisTab.set("labelled", this.labelled);
  }
}
