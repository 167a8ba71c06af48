import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.server import Server

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def newest_fixture(name):
    return max((Path(__file__).parent / "fixtures").glob(f"format-*/{name}.onnx"))


@pytest.fixture(scope="session")
def pump_model():
    """The path of a small `robust` model of `pump_table()`, with no guarantee. Copy it before changing it."""
    return newest_fixture("robust")


@pytest.fixture(scope="session")
def media_model():
    return newest_fixture("media")


@pytest.fixture(scope="session")
def shared_server():
    """Takes `Server`'s arguments, and starts each such server once. A test must leave it as it was."""
    started = {}
    with ExitStack() as stack:

        def find(*arguments, **keywords):
            if (key := repr((arguments, keywords))) not in started:
                started[key] = stack.enter_context(Server(*arguments, **keywords))
            return started[key]

        yield find
