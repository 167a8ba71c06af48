"""What a user should hear of a calibration that succeeds."""

from collections.abc import Sequence

import numpy as np

from demur_model.errors import CertificationError
from demur_model.guarantees import Guarantee
from demur_model.manifest import Manifest, Policy
from demur_training import wording
from demur_training.certify import conformal
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.sample import Sample
from demur_training.certify.targets import Targets
from demur_training.reporter import Reporter


def of_rows(samples: Sequence[Sample], manifest: Manifest, targets: Targets, reporter: Reporter) -> None:
    once, every = samples[0], samples[-1]
    if once is not every:
        reporter.note(
            f"Some calibration rows are copies, or nearly. A guarantee must hold both on {len(once):,} rows "
            f"that differ and on {len(every):,} rows as they come."
        )
    if (rows_a_trial := max(map(once.rows_a_trial, targets.bounds or targets.promises[:1]), default=1)) > 1:
        reporter.warn(wording.runs(rows_a_trial))
    if unlabelled := int(once.unlabelled.sum()):
        missing = wording.counted(unlabelled, "row")
        reporter.note(f"The guarantees allow for the worst on {missing} of the random sample with no label.")
    rows = np.bincount(once.outcomes.truth[~once.unlabelled], minlength=len(once.classes))
    counts = dict(zip(once.classes, rows, strict=True))
    if absent := [name for name in manifest.classes if not counts[name]]:
        reporter.warn(
            f"The calibration rows lack these classes, so none is tested: {wording.listed(absent)}."
        )
    if unknown := [name for name in once.classes[len(manifest.classes) :] if counts[name]]:
        reporter.warn(wording.unknown_labels(unknown))
    if sets := [each for each in targets.promises if each.classes == "each"]:
        fewest = conformal.fewest_rows(sets[0].bound)
        if few := [name for name in manifest.classes if counts[name] < fewest]:
            reporter.warn(
                f"{sets[0].option} takes {fewest:,} calibration rows of a class. "
                f"These have fewer, and so are in every set: {wording.listed(few)}."
            )


def of_review_share(outcomes: Outcomes, targets: Targets, reporter: Reporter) -> None:
    """Raises CertificationError if the other targets rule the share out."""
    share, declined = targets.review_share, 1 - float(outcomes.answered.mean())
    if not share or abs(declined - share) <= 0.2 * min(share, 1 - share) + 1 / len(outcomes):
        return
    if (outcomes.abstain_for_targets & ~outcomes.abstain_vacuity).any() and declined > share:
        others = [
            *dict.fromkeys(each.flag for each in targets.bounds),
            *["the costs"] * bool(targets.review_cost),
        ]
        raise CertificationError(
            f"--review-share {share:g} can't be met together with {' and '.join(others)}: the model would "
            f"abstain on {wording.percent(declined)} of rows. Raise the share, or loosen the rest."
        )
    cause = "strange or tied rows can't be answered" if declined > share else "it is equally sure of the rest"
    reporter.warn(
        f"--review-share {share:g} can't be met: the nearest that the model comes is to abstain on "
        f"{wording.percent(declined)}, since {cause}."
    )


def of_changes(old: Manifest, new: Manifest, reporter: Reporter) -> tuple[Guarantee, ...]:
    """Returns the guarantees that are dropped."""
    for guarantee in new.guarantees:
        weak = [count.name for count in guarantee.by_class if count.rows and count.wrong == count.answered]
        if weak and guarantee.class_name is None and guarantee.within is None:
            fate = "got a right answer" if guarantee.promise.is_bound else "had its class in the set"
            reporter.warn(
                f"The {guarantee.kind} guarantee holds overall, yet no calibration row of these classes "
                f"{fate}: {wording.listed(weak)}."
            )
    if new.policy:
        _of_costs(new.policy, new, reporter)
    elif old.policy:
        reporter.warn(f"The earlier policy is dropped: {wording.policy(old.policy)}")
    if new.guarantees and old.certified_group and not new.certified_group:
        reporter.warn(
            f"The earlier guarantees counted each {wording.quoted(old.certified_group)} once. These rows "
            "lack that column, so they are taken to be independent."
        )
    kept = {each.promise for each in new.guarantees}
    dropped = tuple(each for each in old.guarantees if each.promise not in kept)
    for each in dropped:
        reporter.warn(f"The earlier {each.kind} guarantee is dropped: {each.promise}")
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
