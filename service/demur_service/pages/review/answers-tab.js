import { byId, element } from "../shared/dom.js";
import { showDrivers } from "../shared/drivers.js";
import { counted, isolated, moment, muted, named, percent, sentence, stressed } from "../shared/words.js";
import { showRow } from "./row.js";

const PAGE = 25;
const LIKELIEST = 3;
const MOST_OF_ONE_CASE = 100;
const FALLBACK = "fallback";

/** Past answers, newest first. */
export class AnswersTab {
  #store;
  #outbox;
  #page;
  #query;
  #after;
  /** By prediction, the labels that were last sent from its form. */
  #sent = new Map();

  /** `isHeld` tells whether a row waits for this reviewer, `changed` empties the outbox, and `failed` shows a problem. */
  constructor(store, outbox, page) {
    this.#store = store;
    this.#outbox = outbox;
    this.#page = page;
    byId("search").onsubmit = (event) => {
      event.preventDefault();
      this.search(this.#query?.model);
    };
    byId("older").onclick = () => this.#fetch(this.#query);
  }

  search(model) {
    const { id, since, until, abstain, ...choices } = Object.fromEntries(new FormData(byId("search")));
    const utc = (local) => local && new Date(local).toISOString();
    const outcome = abstain === "wrong" ? { wrong: true } : { abstain };
    this.#query = { model, id: id.trim(), since: utc(since), until: utc(until), ...outcome, ...choices };
    this.#after = undefined;
    byId("records").replaceChildren();
    this.#fetch(this.#query);
  }

  async #fetch(query) {
    byId("older").hidden = true;
    byId("found").textContent = "Searching…";
    try {
      const { predictions, next } = await this.#store.get("review/answers", { ...query, limit: PAGE, after: this.#after });
      if (query !== this.#query) return;
      this.#after = next;
      // The service looks through only so many at a time.
      if (next && !predictions.length) return this.#fetch(query);
      byId("records").append(...predictions.map((record) => this.#entry(record)));
      const count = byId("records").children.length;
      const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
      const found = `${next ? "The latest " : ""}${counted(count, "answer")}. Times are in ${zone}.`;
      byId("found").textContent = count ? found : "No stored answer matches.";
    } catch (problem) {
      if (query !== this.#query) return;
      byId("found").textContent = sentence(problem.message);
      if (problem.status === 401) this.#page.failed(problem);
    }
    byId("older").hidden = !this.#after;
  }

  #entry(record, isRevealed = false) {
    const isBlind = !isRevealed && !record.truth && this.#page.isHeld(record.prediction_id);
    const entry = element("details", { className: "record", open: isRevealed, ariaBusy: "true" }, summary(record, isBlind));
    entry.dataset.id = record.prediction_id;
    const fill = async () => {
      entry.append(await this.#body(record, isBlind).catch((problem) => element("div", {}, muted(sentence(problem.message)))));
      entry.ariaBusy = "false";
    };
    entry.addEventListener("toggle", fill, { once: true });
    return entry;
  }

  async #body({ prediction_id: id, model }, isBlind) {
    const [record, version, readings, others] = await Promise.all([
      this.#store.explained(id),
      this.#store.version(model),
      this.#store.readings(id),
      this.#store.otherClasses(model),
    ]);
    const reveal = element("button", { type: "button", onclick: () => this.#replace(record, true) }, "Show it now");
    const account = isBlind
      ? [muted("You hold this row, so the model's opinion is hidden until you have labelled it."), reveal]
      : [...accountOf(record, version), this.#labelForm(record, [...version.classes, ...others], await this.#sameCase(record))];
    const facts = muted(`Version ${model.version}, prediction_id ${id}.`);
    return element("div", {}, element("div", { className: "account" }, ...account, facts), showRow({ ...record, version, readings }));
  }

  /** The other labelled predictions with its `_id`, unless that is too common to name one case. */
  async #sameCase({ prediction_id, _id, model }) {
    if (_id === null) return [];
    const query = { id: typeof _id === "string" ? _id : JSON.stringify(_id), model: model.name, labelled: true, limit: MOST_OF_ONE_CASE };
    const { predictions, next } = await this.#store.get("review/answers", query);
    return next ? [] : predictions.filter((other) => other.prediction_id !== prediction_id);
  }

  #labelForm(record, classes, others) {
    const { prediction_id: id, truth } = record;
    const options = classes.map((name) => new Option(name, name));
    const choice = element("select", { required: true, ariaLabel: "True class" }, new Option("True class…", ""), ...options);
    const asOne = element("input", { type: "checkbox", checked: others.every((other) => other.truth.label === truth?.label) });
    const say = (said) => {
      const rows = [record, ...(asOne.checked ? others : [])];
      this.#sent.set(id, rows.map((row) => this.#outbox.add(row, { ...said, replaces: row.truth?.label ?? null })));
      return this.#save(form, record, others);
    };
    const undo = () => {
      for (const item of this.#sent.get(id)) this.#outbox.undo(item, record._id);
      this.#sent.delete(id);
      return this.#save(form, record, others);
    };
    const form = element(
      "form",
      { className: "line", onsubmit: (event) => (event.preventDefault(), say({ label: choice.value })) },
      choice,
      element("button", {}, truth ? "Correct the label" : "Give a label"),
      element("button", { type: "button", hidden: !truth, onclick: () => say({ remove: true }) }, "Remove the label"),
      element("button", { type: "button", hidden: !this.#sent.get(id)?.[0].label, onclick: undo }, "Undo"),
      element("label", { hidden: !others.length }, asOne, ` Also ${counted(others.length, "other labelled prediction")} with this _id`),
    );
    return form;
  }

  async #save(form, record, others) {
    form.replaceChildren(muted("Saving…"));
    await this.#page.changed();
    if (this.#outbox.about(record.prediction_id)) return form.replaceChildren(muted("Not saved yet. This browser keeps it, and will send it."));
    for (const each of [record, ...others].filter(entryOf)) {
      this.#replace((await this.#store.record(each.prediction_id).catch(() => {})) ?? each, each === record);
    }
  }

  #replace(record, isOpen) {
    const replacement = this.#entry(record, isOpen);
    entryOf(record)?.replaceWith(replacement);
    if (isOpen) replacement.firstChild.focus({ preventScroll: true });
  }
}

const entryOf = ({ prediction_id }) => document.querySelector(`.record[data-id="${prediction_id}"]`);
const decision = ({ abstain, label }) => (abstain ? ["declined."] : ["answered ", stressed(label), "."]);

function summary({ prediction, truth, model, time, _id }, isBlind) {
  const isWrong = truth && !prediction.abstain && truth.label !== prediction.label;
  let outcome = element("span", {}, "Answered ", named(prediction.label));
  if (prediction.abstain) outcome = element("span", { className: "declined" }, "Declined");
  if (prediction.reasons.includes("broken")) outcome = element("span", { className: "broken" }, "Declined: a guarantee is broken");
  if (isBlind) outcome = element("span", { className: "muted" }, "In your queue");
  const label = truth ? [isWrong ? "Wrong: it is " : "Labelled ", named(truth.label), truth.by === FALLBACK ? " (model-labelled)" : ""] : [];
  return element(
    "summary",
    {},
    element("time", { dateTime: time }, moment(time)),
    element("span", {}, named(_id ?? "no _id"), " ", element("span", { className: "muted" }, named(model.name))),
    outcome,
    element("span", { className: isWrong ? "wrong" : "" }, ...label),
  );
}

function accountOf({ prediction, audit, candidates, history }, { classes }) {
  const likeliest = classes
    .map((name, index) => [name, prediction.probability[index]])
    .sort((one, other) => other[1] - one[1])
    .slice(0, LIKELIEST);
  const chance = (share) => (share < 0.001 ? "under 0.1%" : percent(share));
  const { explanation, fallback } = prediction;
  return [
    element("p", {}, ...isolated(explanation.text)),
    muted("Likeliest: ", ...likeliest.flatMap(([name, share], place) => [place ? ", " : "", named(name), ` (${chance(share)})`])),
    ...(explanation.drivers?.length ? [showDrivers(prediction)] : []),
    ...(fallback?.label ? [muted("The fallback answered ", stressed(fallback.label), ".")] : []),
    ...candidates.map((shadow) => muted(`The candidate ${shadow.version} `, ...decision(shadow.prediction))),
    ...(audit ? [muted("Drawn at random for the live check.")] : []),
    element("ul", { hidden: !history.length }, ...history.map(historyLine)),
  ];
}

function historyLine({ kind, label, by, time }, place, history) {
  const said = { label: [by === FALLBACK ? "Model-labelled " : "Labelled ", named(label)], cant_tell: ["Couldn't tell"], undo: ["Taken back"] }[kind];
  const isRestored = place && new Date(time) < new Date(history[place - 1].time);
  return element("li", {}, ...said, ...(by ? [", by ", named(by)] : []), `, ${moment(time)}`, isRestored ? ", stands again" : "");
}
