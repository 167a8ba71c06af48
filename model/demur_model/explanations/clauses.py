"""Each cause and each reason in words."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from demur_model.answers import Record
from demur_model.explanations.causes import Signs, wanting_belief
from demur_model.manifest import Manifest, Policy
from demur_model.quoting import legible
from demur_model.views.base import Oddity

NAMES_LISTED = 3


def answered(prediction: Record, signs: Signs, ignored: list[Oddity], despite: list[Oddity]) -> str:
    belief = prediction["interval"][0]
    shown = "over 0.99" if belief >= 0.995 else f"{belief:.2f}"
    text = f"Answered {_quoted(prediction['label'])} with a belief of {shown}"
    if signs.missing:
        text += f", without {_views(signs.missing)}"
    if despite:
        text += f", although {_told(despite)}"
    if signs.distrusted:
        text += f", all but ignoring {_views(signs.distrusted)}"
        text += f": {_told(ignored)}" if ignored else " as unlike the training rows"
    return f"{text}."


def unusual(signs: Signs) -> list[Oddity]:
    """Beside a value that is far out, one that is only a little unusual would distract."""
    values = [oddity for oddity in signs.oddities if not oddity.is_gap]
    values = [oddity for oddity in values if oddity.is_far] or values
    worst = {oddity.view: oddity for oddity in reversed(values)}
    return sorted(values, key=lambda oddity: oddity is not worst[oddity.view])[:NAMES_LISTED]


def _strange(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    named = unusual(signs)
    clauses = [oddity.text for oddity in named]
    others = [view for view in signs.distrusted if all(oddity.view != view for oddity in named)]
    if mismatched := [view for view in others if view in signs.usual_cells]:
        clauses.append(f"the values in {_views(mismatched)} are each usual, but don't fit together")
    if rest := [view for view in others if view not in mismatched]:
        clauses.append(f"{_views(rest)} {_are(rest)} unlike the training rows")
    if others or any(oddity.is_far for oddity in named):
        return _joined(clauses, ", and ")
    return "the row as a whole is unlike the training rows" + f" ({_told(named)})" * bool(named)


def _missing(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    if not signs.trust:
        return "every view is missing"
    names = [_views(signs.missing)] * bool(signs.missing) + [legible(gap.column) for gap in signs.gaps]
    return f"{_listed(names)} {_are([*signs.missing, *signs.gaps])} missing"


def _disagreement(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    sides = sorted(signs.votes.items(), key=lambda side: (side[0] != prediction["label"], -len(side[1])))
    said = [
        f"{_listed(map(_quoted, sources))} {'says' if len(sources) == 1 else 'say'} {_quoted(label)}"
        for label, sources in sides[:NAMES_LISTED]
    ]
    return f"the sources disagree, as {_joined(said, ', but ')}"


def _ambiguous(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    ranked = sorted(zip(prediction["probability"], manifest.classes, strict=True), key=lambda pair: -pair[0])
    first, second = (f"{_quoted(name)} ({_percent(share, 2)})" for share, name in ranked[:2])
    return f"the evidence doesn't settle whether it is {first} or {second}"


def _risk(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    if signs.uncertified:
        return f"no guarantee was certified for this value of {legible(signs.uncertified)}"
    if (guarantee := wanting_belief(prediction, signs)) is None:
        return "the guarantee does not cover such a row"
    belief, needed = _apart(prediction["interval"][0], guarantee.threshold or 0)
    return (
        f"the guarantee of {guarantee.promise.brief} needs a belief of {needed}, "
        f"and {_quoted(prediction['label'])} has {belief}"
    )


def _miss(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    chances = dict(zip(manifest.classes, prediction["probability"], strict=True))
    if not (bounds := [each for each in signs.bounds if each.promise.lever == "miss"]):
        return "it might be of a class whose misses are bounded"
    guarantee = max(bounds, key=lambda each: chances[str(each.class_name)] - (each.threshold or 0))
    name = str(guarantee.class_name)
    chance, allowed = _apart(100 * chances[name], 100 * (guarantee.threshold or 0))
    return (
        f"it might be {_quoted(name)} ({chance}%), and to miss at most {_percent(guarantee.bound)} "
        f"of that class, the model can't dismiss a chance above {allowed}%"
    )


def _cost(manifest: Manifest, prediction: Record, signs: Signs) -> str:
    policy = manifest.policy or Policy()
    chances = dict(zip(manifest.classes, prediction["probability"], strict=True))
    risked = {
        name: chance * policy.costs.get(name, 1)
        for name, chance in chances.items()
        if name != prediction["label"]
    }
    expected, review = _apart(sum(risked.values()), policy.review_cost or 0)
    worst = max(risked, key=risked.__getitem__)
    return (
        f"it might be {_quoted(worst)} ({_percent(chances[worst], 2)}), so answering "
        f"{_quoted(prediction['label'])} would cost {expected} on average, against {review} for a review"
    )


CLAUSES = {
    **{"strange": _strange, "missing": _missing, "disagreement": _disagreement, "ambiguous": _ambiguous},
    **{"risk": _risk, "miss": _miss, "cost": _cost},
}


def _told(oddities: list[Oddity]) -> str:
    return _joined([oddity.text for oddity in oddities], ", and ")


def _quoted(name: str) -> str:
    return f"“{legible(name)}”"


def _views(names: list[str]) -> str:
    return f"the view{'s' * (len(names) > 1)} {_listed(map(_quoted, names))}"


def _are(subjects: list[Any]) -> str:
    return "is" if len(subjects) == 1 else "are"


def _listed(given: Iterable[str]) -> str:
    names = list(given)
    if len(names) > NAMES_LISTED + 1:
        names[NAMES_LISTED:] = [f"{len(names) - NAMES_LISTED:,} more"]
    return _joined(names, " and ")


def _joined(parts: list[str], last: str) -> str:
    return last.join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _percent(share: float, digits: int = 3) -> str:
    return f"{float(f'{100 * share:.{digits}g}'):g}%"


def _apart(first: float, second: float) -> tuple[str, str]:
    """With enough digits that a close call doesn't read as a tie."""
    readings = [(f"{first:.{digits}g}", f"{second:.{digits}g}") for digits in range(2, 9)]
    plain = [(format(Decimal(one), "f"), format(Decimal(other), "f")) for one, other in readings]
    return next((pair for pair in plain if pair[0] != pair[1]), plain[0])
