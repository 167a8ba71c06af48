import pytest

from tests.service.votes import write_model
from tests.support.chat_server import ChatServer


@pytest.fixture(scope="module")
def teacher():
    with ChatServer() as server:
        yield server


@pytest.fixture
def chat(teacher):
    """It says "b" of every row, until a test gives it another `reply`."""
    teacher.reset()
    yield teacher
    teacher.released.set()


@pytest.fixture(scope="session")
def votes_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "votes.onnx")
