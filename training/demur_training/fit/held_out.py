"""The manifest's figures from rows that a classifier never trained on."""

import torch

from demur_model.manifest import HeldOut
from demur_model.nn.decision import DecisionRule, decide
from demur_training.fit.job import Fitted, Job
from demur_training.fit.loop import CHUNK


@torch.no_grad()
def held_out_figures(job: Job, fitted: Fitted) -> HeldOut:
    thresholds = DecisionRule(
        *(value.to(job.device) for value in DecisionRule.uncalibrated(len(job.layout.views)))
    )
    parts = [
        decide(fold.classifier, job.features.take(rows), thresholds)
        for fold in fitted.folds
        for rows in fold.rows.split(CHUNK)
    ]
    label, abstain, trust = (
        torch.cat([part[name] for part in parts]).cpu().numpy()
        for name in ("label_index", "abstain", "source_trust")
    )
    rows = torch.cat([fold.rows for fold in fitted.folds]).cpu().numpy()
    wrong, present = label != job.dataset.labels[rows], job.dataset.present[rows]
    view_trust = {}
    for index, view in enumerate(job.layout.views):
        own = [source.views == (view,) for source in fitted.classifier.sources]
        if any(own) and present[:, index].any():
            view_trust[view] = float(trust[present[:, index]][:, own].mean())
    return HeldOut(
        method=fitted.method,
        rows=len(rows),
        accuracy=float(1 - wrong.mean()),
        abstention_rate=float(abstain.mean()),
        error_among_answered=None if abstain.all() else float(wrong[~abstain].mean()),
        view_trust=view_trust,
        view_missing=dict(zip(job.layout.views, (~job.dataset.present).mean(0).tolist(), strict=True)),
    )
