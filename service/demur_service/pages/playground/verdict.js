import { byId } from "../shared/dom.js";
import { isolated, stressed } from "../shared/words.js";
import { ModelService } from "./model-service.js";

/** Each call costs money, so it waits until the typing has stopped. */
const REST_MS = 800;
const PATIENCE_MS = 35_000;
const FAILURES = {
  timeout: "gave no answer in time",
  unavailable: "is unavailable",
  over_limit: "has reached its limit of calls",
  invalid: "replied with something that is no class",
  declined: "declined too",
};
let latest;

/** `tone` is "answer", "abstain", "waiting" or "problem". */
export function announce(tone, decision, explanation = "", { canRetry = false } = {}) {
  byId("verdict").className = tone;
  byId("decision").textContent = decision;
  byId("explanation").replaceChildren(...isolated(explanation));
  byId("retry").hidden = !canRetry;
  byId("broken").hidden = true;
  latest = clearTimeout(latest);
  byId("fallback").replaceChildren();
}

/** The service's own explanation, with its first word, "Answered" or "Declined:", set large. */
export function showVerdict({ abstain, explanation: { text } }) {
  const [decision] = text.split(" ", 1);
  announce(abstain ? "abstain" : "answer", decision, text.slice(decision.length + 1));
}

/** Shows what the fallback says of a declined instance, unless another verdict comes first. */
export function askFallback({ name, key }, json) {
  const show = (...words) => latest === timer && byId("fallback").replaceChildren(...words);
  const ask = async () => {
    const service = Object.assign(new ModelService(PATIENCE_MS), { name, key });
    const [{ fallback }] = (await service.predict(`{"instances": [${json}], "trial": true}`)).predictions;
    if (fallback?.label) show("The fallback answers ", stressed(fallback.label), ".");
    else show(fallback ? `The fallback ${FAILURES[fallback.error]}.` : "");
  };
  const timer = (latest = setTimeout(() => ask().catch(({ message }) => show(message)), REST_MS));
  show("Asking the fallback…");
}
