"""LightGBM, imported only when trees are grown: it is slow to load, and on macOS needs a system library."""

from typing import Any

from demur_model.errors import TrainingError


def import_lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise TrainingError(
            "LightGBM can't load its library, which needs OpenMP: run `brew install libomp` on macOS, or "
            "install libgomp1 on Debian. To train without it, set boosting_rounds = 0 and --drop any dates."
        ) from error
    return lightgbm
