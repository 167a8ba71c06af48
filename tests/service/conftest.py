from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.service.faults import Faults
from tests.service.votes import write_model
from tests.support.server import Server


@pytest.fixture
def model_path(tmp_path):
    return write_model(tmp_path / "votes.onnx")


@pytest.fixture(scope="session")
def votes_server(tmp_path_factory):
    with Server(write_model(tmp_path_factory.mktemp("served") / "votes.onnx")) as server:
        yield server


@pytest.fixture(scope="session")
def pump_server(pump_model):
    with Server(pump_model, "--name", "pump") as server:
        yield server


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path)


@pytest.fixture
def faulty_server(model_path, faults):
    """Starts a server of a slow model that `faults` controls. Keywords are settings."""
    with ExitStack() as stack:

        def start(path=model_path, /, **settings):
            env = {f"DEMUR_{name.upper()}": str(value) for name, value in settings.items()}
            server = stack.enter_context(Server(path, env=env | faults.env, module=Faults.__module__))
            stack.callback(faults.release)
            return server

        yield start


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor(64)
    yield threads
    threads.shutdown(wait=False, cancel_futures=True)
