"""`tmc`, `etmc` and `edl` (Han et al., arXiv 2204.11423), which differ only in their sources."""

from typing import Self

from pydantic import model_validator
from torch import Tensor

from demur_model.manifest import Source
from demur_model.nn.classifier import EvidentialClassifier, Judgement, view_sources
from demur_model.nn.features import FeatureLayout
from demur_model.nn.fusion import RULES
from demur_model.nn.tmc import Tmc
from demur_training.fit.job import Job
from demur_training.fit.losses import dirichlet_loss, over_sources
from demur_training.fit.recipes.validated import ValidatedRecipe, ValidatedSettings
from demur_training.fit.settings import Chance, Count, Positive, Weight, Width


class TmcSettings(ValidatedSettings):
    epochs: Count = 200
    batch_size: Count = 200
    learning_rate: Positive = 0.01
    weight_decay: Weight = 1e-5
    hidden: Width = 0
    dropout: Chance = 0.0
    kl_epochs: Count = 50

    @model_validator(mode="after")
    def _ramp_ends(self) -> Self:
        if self.epochs < self.kl_epochs:
            raise ValueError(f"epochs ({self.epochs}) must be at least kl_epochs ({self.kl_epochs})")
        return self


class TmcRecipe(ValidatedRecipe[TmcSettings]):
    settings_type = TmcSettings

    def sources(self, layout: FeatureLayout) -> list[Source]:
        return view_sources(layout, joint=False)

    def build(self, job: Job) -> EvidentialClassifier:
        settings, rule = self.settings, RULES[self.settings.fusion]()
        return Tmc(job.layout, self.sources(job.layout), job.classes, rule, settings.hidden, settings.dropout)

    def loss(self, judgement: Judgement, truth: Tensor, epoch: int) -> Tensor:
        kl_weight = min(1, epoch / self.settings.kl_epochs)
        each = over_sources(dirichlet_loss(judgement.sources, truth[:, None], kl_weight), judgement.sources)
        if judgement.trust.shape[1] == 1:
            return each
        return each + dirichlet_loss(judgement.fused, truth, kl_weight)

    @property
    def first_eligible_epoch(self) -> int:
        # Until the ramp ends the loss keeps changing its meaning, and wrong evidence goes unpunished.
        return self.settings.kl_epochs


class EtmcRecipe(TmcRecipe):
    def sources(self, layout: FeatureLayout) -> list[Source]:
        return view_sources(layout, joint=True)


class EdlRecipe(TmcRecipe):
    def sources(self, layout: FeatureLayout) -> list[Source]:
        """The only view, or `joint` alone."""
        return view_sources(layout, joint=True)[-1:]
