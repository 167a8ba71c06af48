"""`robust`: the learners train on all rows, and cross-fitting sets whatever needs held-out ones."""

from itertools import accumulate

import torch
from torch import Tensor

from demur_model.nn.robust import Robust
from demur_training.data.splits import folds
from demur_training.fit.job import Fitted, Fold, Job, Recipe
from demur_training.fit.recipes.robust.held_out import HeldOutReadings
from demur_training.fit.recipes.robust.learners import fit_blends, promising
from demur_training.fit.recipes.robust.learners.learner import LabelledCells
from demur_training.fit.recipes.robust.reliance import fit_needs, fit_tempering
from demur_training.fit.recipes.robust.settings import RobustSettings
from demur_training.fit.recipes.robust.smooth import train_smooth
from demur_training.fit.recipes.robust.text_kernel import fit_text_kernel, is_one_text
from demur_training.fit.recipes.robust.weighing import fit_floor, fit_temperature, fit_weights

# Weighing learners and stopping them in time takes this many times the usual held-out rows.
_ROWS_FOR_A_BLEND, _ROWS_FOR_TEXT = 8, 2
# Where a blend is needed, columns are far from Gaussian, and a healthy row often lies far from its class.
_QUANTILES_FOR_A_BLEND = {"gate_quantile": 0.99, "familiarity_quantile": 0.99}


class RobustRecipe(Recipe[RobustSettings]):
    settings_type = RobustSettings

    def fit(self, job: Job) -> Fitted:
        settings, chosen = self.settings, {}
        splits = [
            (job.rows(kept), job.rows(held))
            for kept, held in folds(job.dataset, settings.folds, settings.seed)
        ]
        if is_one_text(job) and settings.text_centres:
            return fit_text_kernel(
                job, _enough(job, splits, settings.held_out_rows * _ROWS_FOR_TEXT), settings
            )
        first, splits = (
            _enough(job, splits, settings.held_out_rows * times) for times in (1, _ROWS_FOR_A_BLEND)
        )
        row_sets = [torch.arange(len(job.labels), device=job.device), *(kept for kept, _ in first)]
        final, *tried = (
            train_smooth(job, rows, settings) for rows in job.reporter.progress(row_sets, "Training")
        )
        held_out = HeldOutReadings.of(job, tried, splits)
        logits = self.tune(final, held_out, settings)

        table = LabelledCells(job.layout, job.features.values, job.labels, final.weights.log_prior, splits)
        sees_all = len(final.sources[-1].views) == len(job.layout.views)
        if sees_all and (learners := promising(table, logits, held_out.labels, settings)):
            job.reporter.note(f"Adding more learners: {', '.join(learners)}…")
            tried += [train_smooth(job, kept, settings) for kept, _ in splits[len(tried) :]]
            held_out = HeldOutReadings.of(job, tried, splits)
            blends = fit_blends(learners, held_out, table.log_prior)
            for classifier, blend in zip([*tried, final], blends, strict=True):
                classifier.blend = blend.to(job.device)
            chosen = _QUANTILES_FOR_A_BLEND | settings.model_dump(
                include=set(_QUANTILES_FOR_A_BLEND), exclude_unset=True
            )
            self.tune(final, held_out, settings.model_copy(update=chosen))
            chosen |= {
                f"chosen_{name}_weight": round(weight, 3) for name, weight in blends[-1].weights.items()
            }

        fit_tempering(final, job, held_out)
        fit_needs(final, job, held_out)
        held = [Fold(classifier, rows) for classifier, (_, rows) in zip(tried, splits, strict=False)]
        return Fitted(final, held, "cross-fit", chosen)

    def tune(self, final: Robust, held_out: HeldOutReadings, settings: RobustSettings) -> Tensor:
        """Set what the folds share with the final classifier. Returns the held-out rows' logits."""
        for classifier, *_ in held_out.parts:
            for part in ("gate", "scrambling_gate", "weights", "familiarity", "reliance"):
                setattr(classifier, part, getattr(final, part))
        ungated = held_out.read()
        final.gate.fit(ungated.strangeness, ungated.present > 0, settings.gate_quantile)
        if all(len(classifier.scrambling.columns) for classifier, *_ in held_out.parts):
            odds = torch.cat([classifier.scrambling(rows.values) for classifier, rows, _ in held_out.parts])
            final.scrambling_gate.fit(odds, ungated.present > 0, settings.gate_quantile)
        fit_weights(final, held_out)
        clean = held_out.read()
        fit_temperature(final, clean, held_out.labels)
        if final.blend is not None:
            fit_floor(final, clean, held_out.labels)
        logits = final.logits(clean)
        final.familiarity.fit(
            clean.strangeness, clean.trust, logits.softmax(1), settings.familiarity_quantile
        )
        return logits


def _enough(job: Job, splits: list[tuple[Tensor, Tensor]], rows: int) -> list[tuple[Tensor, Tensor]]:
    """Only as many folds as it takes to hold out this many rows. Groups differ too much to skip any."""
    short = sum(total < rows for total in accumulate(len(held) for _, held in splits))
    return splits[: short + 1] if job.dataset.groups is None else splits
