"""Why a model declined a row, or answered it without a view, in one sentence."""

from collections.abc import Iterable
from typing import Any

from demur_model.answers import Record
from demur_model.explanations.causes import Signs, rank_causes, read_signs
from demur_model.instances import Row
from demur_model.manifest import Manifest
from demur_model.views.base import Oddity

_NAMES_LISTED = 3


class Explainer:
    """It needs no run of the model, so it also explains a stored prediction."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def explain(self, prediction: Record, row: Row | None) -> dict[str, Any]:
        """Without the prediction's row, no column is named."""
        signs = read_signs(self._manifest, prediction, row)
        if not prediction["abstain"]:
            return _answered(prediction, signs)
        causes = rank_causes(self._manifest, prediction, signs)
        rules = [reason for reason in prediction["reasons"] if reason != "vacuity"]
        by_vacuity = "vacuity" in prediction["reasons"]
        if not by_vacuity and (uncovered := self._uncovered(signs)):
            causes = uncovered
        clauses = {cause: _CLAUSES[cause](self._manifest, prediction, signs) for cause in causes}
        if not by_vacuity:  # otherwise the rules change nothing, and would only lengthen the sentence
            clauses = {reason: self._rule(reason, prediction, signs) for reason in rules} | clauses
        named = _unusual(signs) * ("strange" in causes) + signs.gaps[:_NAMES_LISTED] * ("missing" in causes)
        return _explanation(
            f"Declined: {'; '.join(clauses.values())}.", dict.fromkeys([*clauses, *rules]), named
        )

    def _uncovered(self, signs: Signs) -> list[str]:
        required = {view for guarantee in self._manifest.guarantees for view in guarantee.required_views}
        return ["missing"] * bool(required.intersection(signs.missing))

    def _rule(self, reason: str, prediction: Record, signs: Signs) -> str:
        guarantee = self._manifest.guarantee("max_error")
        if reason == "risk" and self._uncovered(signs):
            return "the guarantee covers only rows like those that it was calibrated on"
        if reason == "risk" and guarantee and guarantee.threshold:
            belief, needed = _apart(prediction["interval"][0], guarantee.threshold)
            return (
                f"the guarantee of at most {_percent(guarantee.bound)} errors needs a belief of {needed}, "
                f"and {_quoted(prediction['label'])} has {belief}"
            )
        return f"the model's rule on {reason} forbids an answer"


def _answered(prediction: Record, signs: Signs) -> dict[str, Any]:
    text = f"Answered {_quoted(prediction['label'])} with a belief of {prediction['interval'][0]:.2f}"
    named = [oddity for oddity in _unusual(signs) if oddity.view in signs.distrusted]
    if signs.missing:
        text += f", without {_views(signs.missing)}"
    if signs.distrusted:
        why = _joined([oddity.text for oddity in named], ", and ") if named else "unlike the training rows"
        text += f", all but ignoring {_views(signs.distrusted)}{':' if named else ' as'} {why}"
    causes = ["strange"] * bool(signs.distrusted) + ["missing"] * bool(signs.missing)
    return _explanation(f"{text}.", causes, named)


def _explanation(text: str, causes: Iterable[str], named: list[Oddity]) -> dict[str, Any]:
    columns = [
        {"view": odd.view, "column": odd.column, "usual": odd.usual and list(odd.usual)} for odd in named
    ]
    return {"text": text, "causes": list(causes), "columns": columns}


def _unusual(signs: Signs) -> list[Oddity]:
    """Beside a value that is far out, one that is only a little unusual would distract."""
    unusual = [oddity for oddity in signs.oddities if not oddity.is_gap]
    unusual = [oddity for oddity in unusual if oddity.is_far] or unusual
    worst = {oddity.view: oddity for oddity in reversed(unusual)}
    return sorted(unusual, key=lambda oddity: oddity is not worst[oddity.view])[:_NAMES_LISTED]


def _strange(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    named = _unusual(signs)
    clauses = [oddity.text for oddity in named]
    if others := [view for view in signs.distrusted if all(oddity.view != view for oddity in named)]:
        clauses.append(f"{_views(others)} {_are(others)} unlike the training rows")
    elif not any(oddity.is_far for oddity in named):
        clauses.insert(0, "the row as a whole is unlike the training rows")
    return _joined(clauses, ", and ")


def _missing(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    if not signs.trust:
        return "every view is missing"
    names = [_views(signs.missing)] * bool(signs.missing) + [gap.column for gap in signs.gaps]
    return f"{_listed(names)} {_are([*signs.missing, *signs.gaps])} missing"


def _disagreement(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    sides = sorted(signs.votes.items(), key=lambda side: (side[0] != prediction["label"], -len(side[1])))
    said = [
        f"{_listed(map(_quoted, sources))} {'says' if len(sources) == 1 else 'say'} {_quoted(label)}"
        for label, sources in sides[:_NAMES_LISTED]
    ]
    return f"the sources disagree, as {_joined(said, ', but ')}"


def _ambiguous(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    ranked = sorted(zip(prediction["probability"], manifest.classes, strict=True), key=lambda pair: -pair[0])
    first, second = (f"{_quoted(name)} ({_percent(share, 2)})" for share, name in ranked[:2])
    return f"the evidence doesn't settle whether it is {first} or {second}"


_CLAUSES = {"strange": _strange, "missing": _missing, "disagreement": _disagreement, "ambiguous": _ambiguous}


def _quoted(name: str) -> str:
    return f"“{name}”"


def _views(names: list[str]) -> str:
    return f"the view{'s' * (len(names) > 1)} {_listed(map(_quoted, names))}"


def _are(subjects: list[Any]) -> str:
    return "is" if len(subjects) == 1 else "are"


def _listed(given: Iterable[str]) -> str:
    names = list(given)
    if len(names) > _NAMES_LISTED + 1:
        names[_NAMES_LISTED:] = [f"{len(names) - _NAMES_LISTED:,} more"]
    return _joined(names, " and ")


def _joined(parts: list[str], last: str) -> str:
    return last.join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _percent(share: float, digits: int = 3) -> str:
    return f"{float(f'{100 * share:.{digits}g}'):g}%"


def _apart(first: float, second: float) -> tuple[str, str]:
    """With enough digits that a close call doesn't read as a tie."""
    digits = next((count for count in (2, 3, 4) if round(first, count) != round(second, count)), 5)
    return f"{first:.{digits}f}", f"{second:.{digits}f}"
