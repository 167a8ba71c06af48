"""Whether a model has seen the rows that it is being measured on."""

from dataclasses import dataclass
from typing import Self

from demur_model.manifest import Manifest
from demur_training.data.digest import Fingerprint


@dataclass(frozen=True)
class SeenRows:
    """About what share of the rows the model was trained on, and calibrated on. 0 if none is recognised."""

    training: float
    calibration: float

    @classmethod
    def of(cls, manifest: Manifest, fingerprint: Fingerprint) -> Self:
        if any(given.data_digest == fingerprint.digest for given in manifest.guarantees):
            calibration = 1.0
        else:
            sketch = manifest.calibration_data
            calibration = fingerprint.training_share(sketch) if sketch else 0.0
        return cls(fingerprint.training_share(manifest.training_data), calibration)


def calibration_overlap(share: float) -> str:
    if share == 1:
        return "These are the rows that the model was calibrated on, so they can't test a guarantee."
    return (
        f"About {max(share, 0.01):.0%} of these rows are ones that the model was calibrated on, "
        "so they can't test a guarantee."
    )
