"""The settings of `robust`."""

from pydantic import Field, field_validator

from demur_training.fit.loop import batch_count
from demur_training.fit.settings import Chance, Count, Positive, RecipeSettings, Share, Weight, Width


class RobustSettings(RecipeSettings):
    epochs: Count = 40
    least_steps: Count = 300
    most_steps: Count = 12_000
    batch_size: Count = 128
    learning_rate: Positive = 0.02
    weight_decay: Weight = 0.3
    hidden: Width = 128
    joint_hidden: Width = 384
    binned_hidden: Width = 128
    boosting_rounds: int = Field(600, ge=0, le=10_000)
    dropout: Chance = 0.2
    noise: Weight = 0.35
    whitening_ridge: Positive = 0.15
    distance_ridge: Positive = 0.05
    rank: int = Field(64, ge=1, le=1024)
    text_centres: int = Field(4096, ge=0, le=16_384)
    folds: int = Field(4, ge=2, le=20)
    held_out_rows: Count = 750
    gate_quantile: Share = 0.95
    familiarity_quantile: Share = 0.9
    caution: Weight = 1.75

    def epochs_for(self, rows: int) -> int:
        """Small data gets more passes, and large data fewer, but at least two."""
        batches = batch_count(rows, self.batch_size)
        fewest, most = (batch_count(steps, batches) for steps in (self.least_steps, self.most_steps))
        return max(fewest, min(self.epochs, max(2, most)))

    @field_validator("fusion")
    @classmethod
    def _only_dempster(cls, name: str) -> str:
        if name != "dempster":
            raise ValueError("robust always uses Dempster's rule; only the papers' recipes can swap theirs")
        return name
