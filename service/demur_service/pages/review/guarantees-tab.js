import { byId, element } from "../shared/dom.js";
import { counted, moment, muted, named, percent, quoted, whole } from "../shared/words.js";
import { plot } from "./plot.js";

const WORST_FIRST = ["broken", "undecided", "holding"];
let shown;

/** The live check of each guarantee. */
export async function refreshGuarantees(store, model) {
  const audit = await store.get("audit", { model, history: true });
  if (shown === (shown = JSON.stringify(audit))) return;
  const checks = audit.guarantees.toSorted((one, other) => WORST_FIRST.indexOf(one.status) - WORST_FIRST.indexOf(other.status));
  const [serving, retired] = [true, false].map((wanted) => checks.filter((check) => check.serving === wanted));
  byId("checks").replaceChildren(...serving.map(card), ...audit.candidates.map(candidateCard));
  if (!serving.length) byId("checks").prepend(muted("No model has answered yet."));
  byId("retired").hidden = !retired.length;
  byId("retired-checks").replaceChildren(...retired.map(card));
}

function card(check) {
  const { promise, unit, fate } = terms(check);
  const hasBound = check.bound !== null;
  const status = { holding: "Holding", broken: "Broken", undecided: "Too early to tell" }[check.status];
  const [low, high] = check.interval.map(percent);
  const finding = check.observed === null
    ? `No ${unit} in the random sample has a label yet.`
    : `Of ${counted(check.rows, unit)} with a label, ${percent(check.observed)} ${fate}. The true share is ${low} to ${high}.`;
  const notes = [];
  if (check.alarm) {
    const { time, rows, observed } = check.alarm;
    notes.push(element("p", {}, `Found broken on ${moment(time)}: in a run of ${counted(rows, unit)}, ${percent(observed)} ${fate}.`));
  }
  if (check.unlabelled) notes.push(muted(`The band allows for ${counted(check.unlabelled, "drawn row")} with no label.`));
  return element(
    "section",
    { className: `panel check ${hasBound ? check.status : ""}` },
    element("p", { className: "status" }, hasBound ? status : "No guarantee"),
    element("h2", {}, promise),
    muted(named(check.model), ` · ${check.version}`),
    ...(check.history.length ? [plot(check, unit)] : []),
    element("p", {}, finding),
    ...notes,
  );
}

function terms({ kind, bound, class: name }) {
  const share = bound === null ? "" : percent(bound);
  const rows = name === null ? "all rows" : `the rows of ${quoted(name)}`;
  const sets = { promise: `The prediction set holds the true class for at least ${share} of ${rows}`, unit: "row", fate: "had their class in the set" };
  return {
    error: { promise: "The estimated error", unit: "answer", fate: "were wrong" },
    max_error: { promise: `At most ${share} of the answers are wrong`, unit: "answer", fate: "were wrong" },
    max_miss: { promise: `At most ${share} of ${rows} are missed`, unit: "row", fate: "were missed" },
    set_coverage: sets,
    class_coverage: sets,
  }[kind];
}

function candidateCard({ model, version, candidate, rows, answered, wrong }) {
  const line = (who, place) => element("p", {}, `${who} answered ${whole(answered[place])}, and got ${whole(wrong[place])} wrong.`);
  return element(
    "section",
    { className: "panel check" },
    element("p", { className: "status" }, "Candidate"),
    element("h2", {}, `Both versions on the same ${counted(rows, "labelled row")}`),
    muted(named(model)),
    line(`The serving version, ${version},`, 0),
    line(`The candidate, ${candidate},`, 1),
  );
}
