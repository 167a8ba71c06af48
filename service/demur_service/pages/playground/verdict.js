import { byId } from "../shared/dom.js";
import { isolated } from "../shared/words.js";
import { forgetFallback } from "./fallback.js";

/** `tone` is "answer", "abstain", "waiting" or "problem". */
export function announce(tone, decision, explanation = "", { canRetry = false } = {}) {
  byId("verdict").className = tone;
  byId("decision").textContent = decision;
  byId("explanation").replaceChildren(...isolated(explanation));
  byId("retry").hidden = !canRetry;
  byId("broken").hidden = true;
  forgetFallback();
}

/** The service's own explanation, with its first word, "Answered" or "Declined:", set large. */
export function showVerdict({ abstain, explanation: { text } }) {
  const [decision] = text.split(" ", 1);
  announce(abstain ? "abstain" : "answer", decision, text.slice(decision.length + 1));
}
