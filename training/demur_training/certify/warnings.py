"""What a user should hear of a calibration that succeeds."""

import numpy as np

from demur_model.manifest import Guarantee, Manifest, Policy
from demur_training import wording
from demur_training.certify import conformal
from demur_training.certify.targets import Targets
from demur_training.data.dataset import Dataset
from demur_training.reporter import Reporter


def of_classes(sample: Dataset, manifest: Manifest, targets: Targets, reporter: Reporter) -> None:
    counts = dict(zip(sample.classes, np.bincount(sample.labels, minlength=len(sample.classes)), strict=True))
    if absent := [name for name in manifest.classes if not counts[name]]:
        reporter.warn(
            f"The calibration rows lack these classes, so none is tested: {wording.listed(absent)}."
        )
    if unknown := [name for name in sample.classes[len(manifest.classes) :] if counts[name]]:
        reporter.warn(wording.unknown_labels(unknown))
    fewest = conformal.fewest_rows(targets.class_coverage or 0)
    if few := [name for name in manifest.classes if counts[name] < fewest]:
        reporter.warn(
            f"--class-coverage {targets.class_coverage:g} takes {fewest:,} calibration rows of a class. "
            f"These have fewer, and so are in every set: {wording.listed(few)}."
        )


def of_review_share(declined: float, share: float, reporter: Reporter) -> None:
    cause = "strange or tied rows can't be answered" if declined > share else "it is equally sure of the rest"
    reporter.warn(
        f"--review-share {share:g} can't be met: the nearest that the model comes is to abstain on "
        f"{wording.percent(declined)}, since {cause}."
    )


def of_changes(old: Manifest, new: Manifest, reporter: Reporter) -> tuple[Guarantee, ...]:
    """Returns the guarantees that are dropped."""
    for guarantee in new.guarantees:
        weak = [count.name for count in guarantee.by_class if count.rows and count.wrong == count.answered]
        if weak and guarantee.class_name is None:
            fate = "got a right answer" if guarantee.kind == "max_error" else "had its class in the set"
            reporter.warn(
                f"The {guarantee.kind} guarantee holds overall, yet no calibration row of these classes "
                f"{fate}: {wording.listed(weak)}."
            )
    if new.policy:
        _of_costs(new.policy, new, reporter)
    elif old.policy:
        reporter.warn(f"The earlier policy is dropped: {wording.policy(old.policy)}")
    kept = set(map(wording.promise, new.guarantees))
    dropped = tuple(each for each in old.guarantees if wording.promise(each) not in kept)
    for each in dropped:
        reporter.warn(f"The earlier {each.kind} guarantee is dropped: {wording.promise(each)}")
    return dropped


def _of_costs(policy: Policy, manifest: Manifest, reporter: Reporter) -> None:
    if not policy.review_cost:
        return
    if manifest.caution is None:
        reporter.warn(
            f"The recipe {manifest.recipe} doesn't calibrate its probability, and has no caution to lower: "
            "costs can only add abstentions. The default recipe, robust, suits them better."
        )
    costs = [policy.costs.get(name, 1) for name in manifest.classes]
    if min(costs) < max(costs) and policy.review_cost > min(costs) / 2:
        reporter.warn(
            "A review costs so much here that naming a less likely class could be cheaper. "
            "The label is always the likeliest class, so the model abstains on such rows."
        )
