import { byId, quoted } from "../shared/dom.js";

export const DISTRUSTED_BELOW = 0.5;
const NAMES_LISTED = 3;

/** `tone` is "answer", "abstain" or "problem". */
export function announce(tone, decision, explanation) {
  byId("verdict").className = tone;
  byId("decision").textContent = decision;
  byId("explanation").textContent = explanation;
}

/** Says in one sentence why the model answers or abstains. */
export function showVerdict(model, prediction) {
  const findings = sourceFindings(model, prediction);
  const aside = findings.length ? `; ${findings.join(", and ")}` : "";
  if (prediction.abstain) {
    announce("abstain", "Abstains", `because ${whyNot(model, prediction)}${aside}.`);
  } else {
    const [belief, vacuity] = apart(prediction.interval[0], prediction.vacuity);
    const reason = `because its belief, ${belief}, ${belief === vacuity ? "equals" : "exceeds"} the vacuity, ${vacuity}`;
    announce("answer", `Answers ${quoted(prediction.label)}`, `${reason}${aside}.`);
  }
}

function whyNot(model, { label, reasons, interval, vacuity, sources }) {
  if (!Object.values(sources).some((source) => source.present)) return "every view is missing";
  if (label === null) return "no class has any belief";
  const [belief, doubt] = apart(interval[0], vacuity);
  if (reasons.includes("vacuity")) {
    return `the vacuity, ${doubt}, exceeds the largest belief, ${belief} in ${quoted(label)}`;
  }
  return whyNotCovered(model, label, interval[0]);
}

function whyNotCovered(model, label, largest) {
  const { bound, threshold } = model.guarantees.find(({ kind }) => kind === "max_error");
  const share = bound.toLocaleString("en", { style: "percent", maximumSignificantDigits: 3 });
  const guarantee = `its guarantee of at most ${share} errors`;
  if (largest >= threshold) return `${guarantee} covers only rows with the views that it was calibrated on`;
  const [belief, needed] = apart(largest, threshold);
  return `${guarantee} needs a belief of ${needed}, and ${quoted(label)} has ${belief}`;
}

function sourceFindings(model, prediction) {
  const own = model.sources
    .filter(({ name }) => name !== "joint")
    .map(({ name }) => ({ name, ...prediction.sources[name] }));
  const present = own.filter((source) => source.present);
  if (!present.length) return [];
  const trusted = present.filter((source) => source.trust >= DISTRUSTED_BELOW);
  const opinions = new Set(trusted.map((source) => source.label).filter((label) => label !== null));
  return [
    clause(present.filter((source) => !trusted.includes(source)), "distrusted"),
    clause(own.filter((source) => !source.present), "missing"),
    prediction.abstain && opinions.size > 1 && "the trusted sources disagree",
  ].filter(Boolean);
}

function clause(sources, state) {
  if (!sources.length) return "";
  if (sources.length > NAMES_LISTED) return `${sources.length} sources are ${state}`;
  const names = new Intl.ListFormat("en-GB").format(sources.map(({ name }) => quoted(name)));
  return `${names} ${sources.length === 1 ? "is" : "are"} ${state}`;
}

/** Two masses, with enough digits that a close call doesn't read as a tie. */
function apart(first, second) {
  const digits = [2, 3, 4].find((count) => first.toFixed(count) !== second.toFixed(count)) ?? 2;
  return [first.toFixed(digits), second.toFixed(digits)];
}
