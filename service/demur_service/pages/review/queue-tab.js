import { byId, element, setText } from "../shared/dom.js";
import { counted, isolated, named, stressed, whole } from "../shared/words.js";
import { Picker } from "./picker.js";
import { showRow } from "./row.js";

/** Nobody judges a row this quickly, so it is the second half of a double click, or was meant for the row before. */
const SETTLE_MS = 250;

/** One row at a time. Nothing of the model's opinion is even fetched until the row's label is stored. */
export class QueueTab {
  #store;
  #outbox;
  #desk;
  #changed;
  #picker = new Picker((label, event) => this.#give({ label }, event));
  #row;
  #settling;
  #last;
  #revealed;
  #waiting;

  constructor(store, outbox, desk, changed) {
    this.#store = store;
    this.#outbox = outbox;
    this.#desk = desk;
    this.#changed = changed;
    byId("cant-tell").onclick = (event) => this.#give({ cant_tell: true }, event);
    byId("undo").onclick = (event) => this.#undo(event);
    byId("resume").onclick = () => {
      desk.paused = false;
      this.#waiting = undefined;
      changed();
    };
    document.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** `waiting` counts the rows of the chosen model that have no label in the store. */
  async refresh(waiting) {
    await this.#reveal();
    await this.#desk.refresh({ waiting, wanted: !byId("queue").hidden });
    this.#waiting = waiting;
    const [row] = this.#desk.rows;
    if (row) this.#picker.offer(row.model.name, await this.#store.otherClasses(row.model));
  }

  show() {
    const [row] = this.#desk.rows;
    byId("current").hidden = byId("picker").hidden = !row;
    byId("no-row").hidden = Boolean(row);
    byId("resume").hidden = !this.#desk.paused;
    if (row !== this.#row) this.#showRow(row);
    if (this.#desk.done.at(-1) !== this.#last) this.#showLast(this.#desk.done.at(-1));

    const unsent = this.#outbox.entries;
    const left = Math.max(0, unsent.reduce((count, { item }) => count + (item.undo ? 1 : -1), this.#waiting));
    const progress = [`${counted(left, "row")} left`, `${whole(this.#desk.labelled)} done by you`];
    const rejected = this.#outbox.rejected.filter(({ item }) => !item.undo).length;
    if (unsent.length) progress.push(`${whole(unsent.length)} not saved yet`);
    if (rejected) progress.push(`${whole(rejected)} not saved`);
    if (this.#desk.labelled && !unsent.length && !rejected) progress.push("all saved");
    setText("progress", this.#waiting === undefined ? "" : progress.join(" · "));
    setText("no-row-reason", this.#whyNoRow(left, unsent.length));
  }

  /** The keys label rows again. */
  takeFocus(from) {
    from.blur();
    if (this.#row) this.#picker.show(this.#row.version);
  }

  #whyNoRow(left, unsent) {
    if (this.#desk.paused) return "Paused. You were away, so your rows went back to the queue.";
    if (this.#waiting === undefined || (unsent && left)) return "Waiting for the service…";
    if (!left) return "Nothing is waiting. New rows will appear here, and “demur export” hands the labels to training.";
    return "The rows that are left are with other reviewers. Any that they leave will appear here.";
  }

  #showRow(row) {
    if (this.#row) this.#settle();
    this.#row = row;
    if (!row) return;
    const source = element("span", { className: "muted" }, named(row.model.name));
    byId("row-title").replaceChildren("Row ", named(row._id ?? row.prediction_id), " ", source);
    byId("row").replaceChildren(showRow(row));
    this.#picker.show(row.version);
    if (byId("current").getBoundingClientRect().top < 0) byId("current").scrollIntoView();
    byId("current").animate({ opacity: [0.3, 1] }, SETTLE_MS);
  }

  #settle() {
    clearTimeout(this.#settling);
    byId("picker").ariaDisabled = "true";
    this.#settling = setTimeout(() => (byId("picker").ariaDisabled = null), SETTLE_MS);
  }

  #showLast(last) {
    this.#last = last;
    this.#revealed = undefined;
    byId("last").hidden = !last;
    byId("intro").hidden = Boolean(last);
    byId("last-opinion").replaceChildren();
    if (!last) return;
    const row = named(last._id ?? "the last row");
    const said = last.item.cant_tell ? ["You couldn't tell ", row] : ["You labelled ", row, " as ", stressed(last.item.label)];
    byId("last-label").replaceChildren(...said, ".");
  }

  async #reveal() {
    const last = this.#last;
    if (last === this.#revealed || !last?.item.label || this.#outbox.about(last.item.prediction_id)) return;
    const record = await this.#store.record(last.item.prediction_id);
    if (last !== this.#last) return;
    this.#revealed = last;
    if (!record) return;
    const { abstain, label, explanation } = record.prediction;
    const leaning = label === null ? ["had no opinion"] : ["leant to ", named(label)];
    const stance = abstain ? leaning : [label === last.item.label ? "agrees" : "differs"];
    const audit = record.audit ? " This row was drawn at random, and counts in the live check." : "";
    byId("last-opinion").replaceChildren(element("strong", {}, "The model ", ...stance, "."), " ", ...isolated(explanation.text), audit);
  }

  #give(said, event) {
    const isMeant = this.#row && this.#row === this.#desk.rows[0] && !byId("picker").ariaDisabled;
    if (!isMeant || isRepeat(event)) return false;
    this.#desk.give(said);
    this.#changed();
    return true;
  }

  #undo(event) {
    if (!this.#desk.done.length || isRepeat(event)) return;
    this.#desk.undo();
    this.#changed();
  }

  #onKey(event) {
    const field = event.target.closest("input, select, textarea");
    const isInEmptySearch = field?.id === "class-search" && !field.value;
    if (byId("queue").hidden || document.querySelector("main").hidden || (field && !isInEmptySearch)) return;
    const isCommand = event.ctrlKey || event.metaKey || event.altKey;
    if (isCommand ? event.key === "z" : event.key.toLowerCase() === "u" && !(field && this.#picker.needsU)) this.#undo(event);
    else if (isCommand || !this.#row) return;
    else if (event.key === "?") this.#give({ cant_tell: true }, event);
    else if ((field && event.key !== "/") || !this.#picker.press(event)) return;
    event.preventDefault();
  }
}

const isRepeat = (event) => event.repeat || event.detail > 1;
