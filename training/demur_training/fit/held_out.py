"""The manifest's figures from rows that a classifier never trained on."""

import torch

from demur_model.manifest import HeldOut
from demur_model.nn.decision import Thresholds, decide
from demur_training.fit.job import Fitted, Job
from demur_training.fit.loop import CHUNK


@torch.no_grad()
def held_out_figures(job: Job, fitted: Fitted) -> HeldOut:
    thresholds = Thresholds(
        *(value.to(job.device) for value in Thresholds.uncalibrated(len(job.layout.views)))
    )
    parts = [
        decide(trial.classifier, job.features.take(rows), thresholds)
        for trial in fitted.trials
        for rows in trial.rows.split(CHUNK)
    ]
    label, abstain, trust = (
        torch.cat([part[name] for part in parts]).cpu().numpy()
        for name in ("label_index", "abstain", "source_trust")
    )
    rows = torch.cat([trial.rows for trial in fitted.trials]).cpu().numpy()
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
