"""Why a model declined a row, or answered it without a view, in one sentence."""

from collections.abc import Iterable
from typing import Any

from demur_model.answers import Record
from demur_model.explanations.causes import rank_causes, read_signs, uncovered, wanting_belief
from demur_model.explanations.clauses import CLAUSES, NAMES_LISTED, answered, unusual
from demur_model.instances import Row
from demur_model.manifest import Manifest
from demur_model.views.base import Oddity


class Explainer:
    """It needs no run of the model, so it also explains a stored prediction."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def explain(self, prediction: Record, row: Row | None) -> dict[str, Any]:
        """Without the prediction's row, no column is named."""
        signs = read_signs(self._manifest, prediction, row)
        if not prediction["abstain"]:
            ignored = [oddity for oddity in unusual(signs) if oddity.view in signs.distrusted]
            heard = [oddity for oddity in signs.oddities if oddity.view not in signs.distrusted]
            despite = [oddity for oddity in heard if oddity.is_far or oddity.is_gap][:NAMES_LISTED]
            is_strange = bool(signs.distrusted) or any(oddity.is_far for oddity in despite)
            has_gaps = bool(signs.missing) or any(oddity.is_gap for oddity in despite)
            causes = ["strange"] * is_strange + ["missing"] * has_gaps
            return _explanation(answered(prediction, signs, ignored, despite), causes, ignored + despite)
        manifest, reasons = self._manifest, prediction["reasons"]
        causes, lacks_belief = [], wanting_belief(prediction, signs) is not None
        if "vacuity" in reasons or (reasons == ["risk"] and lacks_belief):
            causes = rank_causes(manifest, prediction, signs)
        elif "risk" in reasons and not lacks_belief:
            causes, signs = uncovered(manifest, signs)
        # Where vacuity forbids an answer anyway, the other rules would only lengthen the sentence.
        told = causes if "vacuity" in reasons else [*reasons, *causes]
        # A row's fault comes before the rule that it falls outside of.
        in_words = told if lacks_belief else sorted(told, key="risk".__eq__)
        clauses = [CLAUSES[cause](manifest, prediction, signs) for cause in in_words]
        named = unusual(signs) * ("strange" in causes) + signs.gaps[:NAMES_LISTED] * ("missing" in causes)
        causes = [cause for cause in dict.fromkeys([*told, *reasons]) if cause != "vacuity"]
        return _explanation(f"Declined: {'; '.join(clauses)}.", causes, named)


def _explanation(text: str, causes: Iterable[str], named: list[Oddity]) -> dict[str, Any]:
    columns = [
        {"view": odd.view, "column": odd.column, "usual": odd.usual and list(odd.usual)} for odd in named
    ]
    return {"text": text, "causes": list(causes), "columns": columns}
