"""`mp-enn` (Sulc, arXiv 2610.30173)."""

from torch import Tensor

from demur_model.nn.classifier import EvidentialClassifier, Judgement
from demur_model.nn.fusion import RULES
from demur_model.nn.mp_enn import MpEnn
from demur_training.fit.job import Job
from demur_training.fit.losses import belief_loss, over_sources
from demur_training.fit.recipes.validated import ValidatedRecipe, ValidatedSettings
from demur_training.fit.settings import Chance, Count, Positive, Weight, Width


class MpEnnSettings(ValidatedSettings):
    fusion: str = "yager"
    epochs: Count = 100
    batch_size: Count = 128
    learning_rate: Positive = 0.005
    weight_decay: Weight = 1e-5
    hidden: Width = 128
    dropout: Chance = 0.2
    patience: Count = 15
    prior_weight: Positive = 1.0
    vacuity_weight: Weight = 0.1
    head_weight: Weight = 1.0


class MpEnnRecipe(ValidatedRecipe[MpEnnSettings]):
    settings_type = MpEnnSettings

    def build(self, job: Job) -> EvidentialClassifier:
        settings, rule = self.settings, RULES[self.settings.fusion]()
        return MpEnn(job.layout, job.classes, rule, settings.hidden, settings.dropout, settings.prior_weight)

    def loss(self, judgement: Judgement, truth: Tensor, epoch: int) -> Tensor:
        fused, heads = judgement.fused, judgement.sources
        per_head = over_sources(belief_loss(heads, truth[:, None]), heads) / heads.belief.shape[1]
        return (
            belief_loss(fused, truth)
            + self.settings.vacuity_weight * fused.vacuity.squeeze(1)
            + self.settings.head_weight * per_head
        )
