import { byId, element } from "../shared/dom.js";
import { counted, isolated, moment, muted, named, percent, sentence, stressed } from "../shared/words.js";
import { showRow } from "./row.js";

const PAGE = 25;
const LIKELIEST = 3;

/** Past answers, newest first. */
export class AnswersTab {
  #store;
  #isHeld;
  #correct;
  #failed;
  #query;
  #after;

  /** `isHeld` tells whether a row waits for this reviewer. `correct` stores a label, and `failed` shows a problem. */
  constructor(store, { isHeld, correct, failed }) {
    this.#store = store;
    this.#isHeld = isHeld;
    this.#correct = correct;
    this.#failed = failed;
    byId("search").onsubmit = (event) => {
      event.preventDefault();
      this.search(this.#query?.model);
    };
    byId("older").onclick = () => this.#fetch(this.#query);
  }

  search(model) {
    const { _id, since, until, ...choices } = Object.fromEntries(new FormData(byId("search")));
    const utc = (local) => local && new Date(local).toISOString();
    this.#query = { model, _id: _id.trim(), since: utc(since), until: utc(until), ...choices };
    this.#after = undefined;
    byId("records").replaceChildren();
    this.#fetch(this.#query);
  }

  async #fetch(query) {
    byId("older").hidden = true;
    byId("found").textContent = "Searching…";
    try {
      const paging = { order: "newest", limit: PAGE, after: this.#after, explain: true };
      const { predictions, next } = await this.#store.get("predictions", { ...query, ...paging });
      for (const record of predictions) record.version = await this.#store.version(record.model);
      if (query !== this.#query) return;
      this.#after = next;
      byId("records").append(...predictions.map((record) => this.#entry(record)));
      const count = byId("records").children.length;
      const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
      const found = `${next ? "The latest " : ""}${counted(count, "answer")}. Times are in ${zone}.`;
      byId("found").textContent = count ? found : "No stored answer matches.";
    } catch (problem) {
      if (query !== this.#query) return;
      byId("found").textContent = sentence(problem.message);
      if (problem.status === 401) this.#failed(problem);
    }
    byId("older").hidden = !this.#after;
  }

  #entry(record, open = false) {
    const { prediction, truth, model } = record;
    const isHidden = !truth && this.#isHeld(record.prediction_id);
    const isWrong = truth && !prediction.abstain && truth.label !== prediction.label;
    let outcome = element("span", {}, "Answered ", named(prediction.label));
    if (prediction.abstain) outcome = element("span", { className: "declined" }, "Declined");
    if (isHidden) outcome = element("span", { className: "muted" }, "In your queue");
    const summary = element(
      "summary",
      {},
      element("time", { dateTime: record.time }, moment(record.time)),
      element("span", {}, named(record._id ?? "no _id"), " ", element("span", { className: "muted" }, named(model.name))),
      outcome,
      element("span", { className: isWrong ? "wrong" : "" }, ...(truth ? [isWrong ? "Wrong: it is " : "Labelled ", named(truth.label)] : [])),
    );
    const entry = element("details", { className: "record", open }, summary);
    const fill = async () => {
      const account = isHidden ? [muted("The model's opinion shows once you have labelled this row.")] : this.#account(record, entry);
      const row = await this.#store.readings(record.prediction_id).then(
        (readings) => showRow({ ...record, readings }),
        (problem) => muted(sentence(problem.message)),
      );
      entry.append(element("div", {}, element("div", { className: "account" }, ...account), row));
    };
    entry.addEventListener("toggle", fill, { once: true });
    return entry;
  }

  #account(record, entry) {
    const { prediction, version } = record;
    const likeliest = version.classes
      .map((name, index) => [name, prediction.probability[index]])
      .sort((one, other) => other[1] - one[1])
      .slice(0, LIKELIEST);
    const chance = (share) => (share < 0.001 ? "under 0.1%" : percent(share));
    const audit = record.audit && record.truth ? " Drawn at random for the live check." : "";
    return [
      element("p", {}, ...isolated(prediction.explanation.text)),
      muted("Likeliest: ", ...likeliest.flatMap(([name, share], place) => [place ? ", " : "", named(name), ` (${chance(share)})`])),
      ...record.candidates.map((shadow) => muted(`The candidate ${shadow.version} `, ...decision(shadow.prediction))),
      element("ul", { hidden: !record.history.length }, ...record.history.map(historyLine)),
      this.#labelForm(record, entry),
      muted(`Version ${version.version}, prediction ${record.prediction_id}.${audit}`),
    ];
  }

  #labelForm(record, entry) {
    const { classes, other_classes } = record.version;
    const options = [...new Set([...classes, ...other_classes])].map((name) => element("option", { value: name }, name));
    const choice = element("select", { required: true, ariaLabel: "True class" }, element("option", { value: "" }, "True class…"), ...options);
    const button = element("button", {}, record.truth ? "Correct the label" : "Give a label");
    const form = element("form", { className: "line" }, choice, button);
    form.onsubmit = async (event) => {
      event.preventDefault();
      Object.assign(button, { disabled: true, textContent: "Saving…" });
      await this.#correct(record.prediction_id, choice.value);
      const fresh = await this.#store.record(record.prediction_id).catch(() => record);
      const replacement = this.#entry({ ...fresh, version: record.version }, true);
      entry.replaceWith(replacement);
      replacement.firstChild.focus({ preventScroll: true });
    };
    return form;
  }
}

const decision = ({ abstain, label }) => (abstain ? ["declined."] : ["answered ", stressed(label), "."]);

function historyLine({ kind, label, by, time }) {
  const said = { label: ["Labelled ", named(label)], cant_tell: ["Couldn't tell"], undo: ["Taken back"] }[kind];
  return element("li", {}, ...said, ...(by ? [", by ", named(by)] : []), `, ${moment(time)}`);
}
