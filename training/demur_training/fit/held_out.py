"""The manifest's figures from rows that a classifier never trained on."""

from collections.abc import Sequence

import numpy as np
import torch

from demur_model.decision_rule import StoredRule
from demur_model.manifest import HeldOut
from demur_model.nn.decision import decide, on_device, uncalibrated
from demur_model.nn.encoders import Encoders
from demur_model.nn.features import Features
from demur_training.certify.forecast import error_curve
from demur_training.certify.outcomes import Outcomes
from demur_training.data.columns.learning import hide_categories
from demur_training.data.copies import first_copies
from demur_training.data.dataset import Indices
from demur_training.evaluate.figures import two_class_auc
from demur_training.fit.encoders.features import compute_features
from demur_training.fit.job import Fitted, Job
from demur_training.fit.loop import CHUNK


@torch.no_grad()
def held_out_outcomes(
    encoders: Encoders, job: Job, fitted: Fitted, rule: StoredRule | None = None, classes: Sequence[int] = ()
) -> tuple[Outcomes, Indices]:
    """Under this rule, or the trained one. Also says which rows they are: no copies, and a fair sample."""
    first = np.unique(first_copies(job.dataset), return_index=True)[1]
    parts, counted = [], []
    for fold in fitted.folds:
        features = _as_if_new(encoders, job, held := fold.rows.cpu().numpy())
        once = np.flatnonzero(np.isin(held, first))
        for rows in (once[start : start + CHUNK] for start in range(0, len(once), CHUNK)):
            outputs = decide(
                fold.classifier, features.take(job.rows(rows)), rule and on_device(rule, job.device)
            )
            arrays = {name: output.cpu().numpy() for name, output in outputs.items()}
            parts.append(Outcomes.from_outputs(arrays, job.dataset.labels[held[rows]], classes))
            counted.append(held[rows])
    rows, outside = np.concatenate(counted), job.dataset.outside_sample
    fair = np.arange(len(rows)) if outside is None else np.flatnonzero(~outside[rows])
    return Outcomes.joined(parts).take(fair), rows[fair]


def held_out_figures(encoders: Encoders, job: Job, fitted: Fitted) -> HeldOut | None:
    outcomes, rows = held_out_outcomes(encoders, job, fitted, classes=[1])
    if not len(rows):
        return None
    wrong, abstain, trust = ~outcomes.correct, ~outcomes.answered, outcomes.source_trust
    present = job.dataset.present[rows]
    view_trust = {}
    for index, view in enumerate(job.layout.views):
        own = [source.views == (view,) for source in fitted.classifier.sources]
        if any(own) and present[:, index].any():
            view_trust[view] = float(trust[present[:, index]][:, own].mean())
    bold = uncalibrated(fitted.classifier, job.classes)._replace(caution=np.zeros(1, np.float32))
    is_calibrated = fitted.classifier.caution is not None
    return HeldOut(
        method=fitted.method,
        rows=len(rows),
        accuracy=float(1 - wrong.mean()),
        abstention_rate=float(abstain.mean()),
        error_among_answered=None if abstain.all() else float(wrong[~abstain].mean()),
        auc=two_class_auc(outcomes, job.classes),
        view_trust=view_trust,
        view_missing=dict(zip(job.layout.views, (~job.dataset.present).mean(0).tolist(), strict=True)),
        error_curve=error_curve(
            held_out_outcomes(encoders, job, fitted, bold)[0], is_calibrated=is_calibrated
        ),
    )


def _as_if_new(encoders: Encoders, job: Job, held: Indices) -> Features:
    """A category that only these rows have is unseen, as a new row's would be."""
    features = job.features.take(job.rows(held))
    hidden, changed = hide_categories(job.dataset, held)
    if len(changed):
        anew = compute_features(encoders, hidden.take(changed), job.device, job.reporter)
        features.values[job.rows(changed)], features.trust[job.rows(changed)] = anew
    return features
