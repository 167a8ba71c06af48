"""`robust`: the networks train on all rows, and cross-fitting sets whatever needs held-out ones."""

import torch
from torch import Tensor

from demur_model.nn.robust import Robust, soften
from demur_training.data.splits import folds
from demur_training.fit.job import Fitted, Fold, Job, Recipe
from demur_training.fit.loop import CHUNK
from demur_training.fit.recipes.robust.held_out_readings import HeldOutReadings
from demur_training.fit.recipes.robust.networks import Examples, build_networks, train_networks
from demur_training.fit.recipes.robust.settings import RobustSettings
from demur_training.fit.recipes.robust.weighing import fit_temperature, fit_weights

# In softened units: about thirty standard deviations.
_FURTHEST_FROM_CLASS = 8.0


class RobustRecipe(Recipe[RobustSettings]):
    settings_type = RobustSettings

    def fit(self, job: Job) -> Fitted:
        splits = self._splits(job)
        row_sets = [*(kept for kept, _ in splits), torch.arange(len(job.labels), device=job.device)]
        *tried, final = (self._train(job, rows) for rows in job.reporter.progress(row_sets, "Training"))
        for classifier in tried:
            classifier.gate, classifier.weights = final.gate, final.weights
            classifier.familiarity = final.familiarity
        self.tune(final, HeldOutReadings(job, tried, splits))
        held_out = [Fold(classifier, held) for classifier, (_, held) in zip(tried, splits, strict=True)]
        return Fitted(final, held_out, "cross-fit", {})

    def tune(self, classifier: Robust, held_out: HeldOutReadings) -> None:
        settings, ungated = self.settings, held_out.read()
        classifier.gate.fit(ungated.strangeness, ungated.present > 0, settings.gate_quantile)
        clean = held_out.read()
        fit_weights(classifier, clean, held_out.read(troubled=True), held_out.labels)
        fit_temperature(classifier, clean, held_out.labels)
        shares = classifier.weights.logits(classifier.combine(clean).fused).softmax(1)
        classifier.familiarity.fit(clean.strangeness, clean.trust, shares, settings.familiarity_quantile)

    def _splits(self, job: Job) -> list[tuple[Tensor, Tensor]]:
        """Only as many folds as it takes to hold out enough rows. Groups differ too much to skip any."""
        splits: list[tuple[Tensor, Tensor]] = []
        for kept, held in folds(job.dataset, self.settings.folds, self.settings.seed):
            splits.append((job.rows(kept), job.rows(held)))
            enough = sum(len(rows) for _, rows in splits) >= self.settings.held_out_rows
            if enough and job.dataset.groups is None:
                break
        return splits

    def _train(self, job: Job, rows: Tensor) -> Robust:
        settings = self.settings
        prior = (job.labels.bincount(minlength=job.classes) + 1) / (len(job.labels) + job.classes)
        heads = build_networks(job.layout, job.classes, settings)
        classifier = Robust(job.layout, heads, prior, settings.rank, settings.caution).to(job.device)
        examples = _examples(classifier, job, rows)
        classifier.gaussians.fit(*examples, settings.distance_ridge)
        # Held-out rows set the gate again, unless none of them has the view.
        values, present = (each[:: -(-len(rows) // CHUNK)] for each in (examples.values, examples.present))
        classifier.gate.fit(classifier.gaussians(values, values.isfinite()), present, quantile=1)
        train_networks(heads, job.layout, examples, prior.log(), settings)
        return classifier.eval()


def _examples(classifier: Robust, job: Job, rows: Tensor) -> Examples:
    """Fits the scaler. A glitch is pulled in towards its class, or it would decide a whole covariance."""
    features, labels = job.features.take(rows), job.labels[rows]
    classifier.scaler.fit(features, by="deviation")
    values, present = features.values, torch.empty_like(features.trust, dtype=torch.bool)
    for label in range(job.classes):
        if len(members := torch.nonzero(labels == label)[:, 0]):
            scaled = classifier.scaler(features.take(members))
            softened = soften(scaled.values)
            usual = torch.where(scaled.observed, softened, torch.nan).nanmedian(0).values.nan_to_num()
            values[members] = softened.clamp(usual - _FURTHEST_FROM_CLASS, usual + _FURTHEST_FROM_CLASS)
            present[members] = scaled.trust > 0
    return Examples(values, present, labels)
