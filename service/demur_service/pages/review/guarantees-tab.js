import { byId, element } from "../shared/dom.js";
import { counted, moment, muted, named, percent, whole } from "../shared/words.js";
import { plot } from "./plot.js";

const WORST_FIRST = ["broken", "undecided", "holding"];
const STATUSES = { holding: "Holding", broken: "Broken", undecided: "Too early to tell" };
/** For a model without a guarantee. Every other check comes with the service's own words. */
const ESTIMATE = { claim: "The estimated error", unit: "answer", fate: "were wrong", is_floor: false };
let shown;

/** The live check of each guarantee, and on the other tabs a warning of those that are broken. */
export async function refreshGuarantees(store, model) {
  const audit = await store.get("audit", { model, history: true });
  if (shown === (shown = JSON.stringify(audit))) return;
  const checks = audit.guarantees.toSorted((one, other) => WORST_FIRST.indexOf(one.status) - WORST_FIRST.indexOf(other.status));
  const [serving, retired] = [true, false].map((wanted) => checks.filter((check) => check.serving === wanted));
  byId("checks").replaceChildren(...serving.map(card), ...audit.candidates.map(candidateCard));
  if (!serving.length) byId("checks").prepend(muted("No model has answered yet."));
  byId("retired").hidden = !retired.length;
  byId("retired-checks").replaceChildren(...retired.map(card));
  const broken = Map.groupBy(serving.filter(({ status }) => status === "broken"), ({ model }) => model);
  byId("broken").hidden = !broken.size;
  byId("broken").replaceChildren(...[...broken].map(warning));
}

function warning([model, checks]) {
  const link = element("a", { href: "#guarantees" }, checks.length > 1 ? `${checks.length} guarantees` : "A guarantee");
  const subject = element("strong", {}, link, " of ", named(model), checks.length > 1 ? " are broken. " : " is broken. ");
  return element("p", {}, subject, ...nextStep(checks.some(({ declining }) => declining)));
}

const nextStep = (isDeclining) => [
  isDeclining ? "The answers concerned are declined. " : "This declines no answer, but the promise is gone. ",
  "Label the queue, then run ",
  element("code", {}, "demur calibrate MODEL --store S -o MODEL"),
  ". The server loads the new file by itself.",
];

function card(check) {
  const wording = check.wording ?? ESTIMATE;
  const { claim, unit, fate } = wording;
  const notes = [];
  if (check.alarm) {
    const { time, rows, observed } = check.alarm;
    notes.push(element("p", {}, `Found broken on ${moment(time)}: in a run of ${counted(rows, unit)}, ${percent(observed)} ${fate}.`));
  }
  if (check.status === "broken" && check.serving) notes.push(element("p", {}, ...nextStep(check.declining)));
  if (check.recurring) {
    const repeats = `These are only ${counted(check.inputs, "distinct input")}`;
    notes.push(element("p", {}, `${repeats}. A few recur and are wrong, which past answers will show.`));
  }
  if (check.unlabelled) notes.push(muted(`The band allows for ${counted(check.unlabelled, "drawn row")} with no label.`));
  if (check.model_labelled) {
    const share = `${whole(check.model_labelled)} of the sample's ${counted(check.labelled, "labelled row")}`;
    notes.push(element("p", {}, `Model-labelled: ${share}. On those, this checks agreement with the fallback model, not the truth.`));
  }
  return element(
    "section",
    { className: `panel check ${check.wording ? check.status : ""}` },
    element("p", { className: "status" }, check.wording ? STATUSES[check.status] : "No guarantee"),
    element("h2", {}, claim),
    muted(named(check.model), ` · ${check.version}`),
    ...(check.history.length ? [plot(check, wording)] : []),
    element("p", {}, finding(check, wording)),
    ...notes,
  );
}

function finding({ rows, labelled, observed, interval }, { unit, fate }) {
  const [low, high] = interval.map(percent);
  if (observed !== null) return `Of ${counted(rows, unit)} with a label, ${percent(observed)} ${fate}. The true share is ${low} to ${high}.`;
  if (!labelled) return "Only labels on this version's random sample count, and it has none yet. Work on the queue to give some.";
  return (
    `The random sample has ${counted(labelled, "label")}, but none counts here yet. This speaks only of ${unit}s, and a label ` +
    "counts once half of the rows that were drawn or dealt before it have one too. Go on with the queue."
  );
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
