import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def pump_model():
    """The path of a small `robust` model of `pump_table()`, with no guarantee. Copy it before changing it."""
    return Path(__file__).parent / "fixtures" / "format-1" / "robust.onnx"
