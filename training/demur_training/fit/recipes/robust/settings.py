"""The settings of `robust`."""

from pydantic import Field, field_validator

from demur_training.fit.settings import Chance, Count, Positive, Settings, Share, Weight, Width


class RobustSettings(Settings):
    epochs: Count = 40
    least_steps: Count = 300
    batch_size: Count = 128
    learning_rate: Positive = 0.02
    weight_decay: Weight = 0.3
    hidden: Width = 128
    joint_hidden: Width = 384
    dropout: Chance = 0.2
    noise: Weight = 0.35
    whitening_ridge: Positive = 0.15
    distance_ridge: Positive = 0.05
    rank: int = Field(64, ge=1, le=1024)
    folds: int = Field(4, ge=2, le=20)
    held_out_rows: Count = 750
    gate_quantile: Share = 0.95
    familiarity_quantile: Share = 0.9
    caution: Weight = 1.75

    @field_validator("fusion")
    @classmethod
    def _only_dempster(cls, name: str) -> str:
        if name != "dempster":
            raise ValueError("robust always uses Dempster's rule; only the papers' recipes can swap theirs")
        return name
