import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.service.faults import Faults
from tests.service.votes import version_of, write_model
from tests.support.server import Server, wait_for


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


@pytest.fixture(scope="session")
def kept_folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("kept") / "votes.onnx").parent


@pytest.fixture
def changing_server(shared_server, kept_folder):
    """One server for the tests that replace its `path` or give it a candidate. Each finds it as new."""
    (kept_folder / "changing").mkdir(exist_ok=True)
    path = write_model(kept_folder / "changing" / "votes.onnx")
    path.with_name("votes.candidate.onnx").unlink(missing_ok=True)
    server = shared_server(path)
    as_new = [{"name": "votes", "version": version_of(path), "default": True, "candidate": None}]
    wait_for(lambda: server.http.get("/models").json()["models"] == as_new)
    wait_for(lambda: server.metric("demur_model_last_reload_successful"))
    return server.afresh()


@pytest.fixture
def faults(kept_folder):
    shutil.rmtree(folder := kept_folder / "faults", ignore_errors=True)
    folder.mkdir()
    yield (faults := Faults(folder))
    faults.release()


@pytest.fixture
def slow_server(shared_server, kept_folder, faults):
    """One server of a slow model that `faults` controls, for the tests that need no setting."""
    env = faults.env | {"DEMUR_BROKEN_SECONDS": "1000"}
    return shared_server(kept_folder / "votes.onnx", env=env, module=Faults.__module__).afresh()


@pytest.fixture
def faulty_server(model_path, faults):
    """Starts a test's own such server. Keywords are settings."""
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
