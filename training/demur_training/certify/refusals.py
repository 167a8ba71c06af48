"""Saying why a guarantee can't be certified, and what could be."""

import math

from demur_model.quoting import quoted
from demur_training.certify import conformal, misses
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.risk_control import Candidates
from demur_training.certify.targets import Targets
from demur_training.wording import counted, percent, stated


def refuse_max_error(candidates: Candidates, max_error: float, confidence: float, unit: str) -> str:
    """`unit` is what counts once: a row or a group."""
    opening = (
        f"--max-error {max_error:g} can't be certified with {stated(confidence)} confidence "
        f"on {counted(candidates.rows, unit)}."
    )
    if not candidates.planned[0]:
        return f"{opening} The model abstains on all of them, so check that they are like its training data."
    sentences = [opening]
    if offer := candidates.best_offer(max_error, confidence):
        share = percent(offer.share_answered)
        sentences.append(f"They would certify --max-error {offer.max_error:g}, answering {share}.")
    if offer := candidates.offer_on_more_rows(max_error, confidence):
        sentences.append(
            f"At the error rates seen here, {max_error:g} would take about {counted(offer.rows, unit)}, "
            f"answering {percent(offer.share_answered)}."
        )
    else:
        sentences.append(
            f"More {unit}s are unlikely to help: even its surest answers are wrong too often for "
            f"{max_error:g}, which takes a better model."
        )
    return " ".join(sentences)


def refuse_set_coverage(outcomes: Outcomes, coverage: float, unit: str) -> str:
    rows, best = len(outcomes), conformal.best_coverage(outcomes)
    sentences = [f"--set-coverage {coverage:g} can't be certified on {counted(rows, unit)}."]
    if offer := math.floor(best * 1000) / 1000:
        sentences.append(f"They would certify --set-coverage {offer:g}.")
    if unknown := rows - int(best * (rows + 1)):
        sentences.append(f"No set can hold the {counted(unknown, 'label')} that the model has no class for.")
    if rows < (needed := conformal.fewest_rows(coverage)):
        sentences.append(f"A coverage of {coverage:g} takes at least {counted(needed, unit)}.")
    return " ".join(sentences)


def refuse_max_miss(name: str, rows: int, targets: Targets, unit: str) -> str:
    max_miss = (targets.max_miss or {})[name]
    together = " for all bounds together" if targets.bounds > 1 else ""
    needed = counted(misses.fewest_rows(max_miss, targets.level), f"calibration {unit}")
    sentences = [
        f"--max-miss {max_miss:g} can't be certified with {stated(targets.confidence)} confidence{together}: "
        f"it needs at least {needed} of {quoted(name)}, and has {rows:,}."
    ]
    if rows and (offer := math.ceil(100 * (1 - targets.level ** (1 / rows))) / 100) < 1:
        sentences.append(f"They would certify --max-miss {offer:g}.")
    return " ".join(sentences)


def refuse_review_share(declined: float, targets: Targets) -> str:
    others = {
        "--max-error": targets.max_error,
        "--max-miss": targets.max_miss,
        "the costs": targets.review_cost,
    }
    named = " and ".join(flag for flag, value in others.items() if value)
    return (
        f"--review-share {targets.review_share:g} can't be met together with {named}: the model would "
        f"abstain on {percent(declined)} of rows. Raise the share, or loosen the rest."
    )
