import re

import pytest

from demur import demo
from demur.demo import traffic
from demur_model.errors import SettingsError
from tests.support.server import Server, free_port
from tests.support.voting_model import voting_model

KEY = "secret"


def send(url, key=KEY, break_after=0, duration=1):
    return traffic.send_traffic(url, key, 50, break_after, duration)


@pytest.fixture(scope="module")
def server():
    with Server(demo.MODEL, env={"DEMUR_API_KEYS": KEY}) as server:
        yield server


def test_the_view_is_trusted_until_it_breaks(server):
    healthy, broken = (list(send(f"{server.url}/", break_after=seconds))[-1] for seconds in (60, 0))
    trust = re.compile(r" 0 failed, \d+% abstained, trust in top_right (\S+)")
    assert float(trust.search(healthy)[1]) > 0.7
    assert float(trust.search(broken)[1]) < 0.1


@pytest.mark.parametrize("key", [None, "wrong"])
def test_it_says_that_a_key_is_wanted(server, key):
    with pytest.raises(SettingsError, match="wants an API key"):
        next(send(server.url, key))


def test_it_says_that_nothing_answers():
    with pytest.raises(SettingsError, match="Nothing answers at"):
        next(send(f"http://127.0.0.1:{free_port()}"))


def test_it_says_that_the_model_is_another(tmp_path):
    (tmp_path / "votes.onnx").write_bytes(voting_model())
    with Server(tmp_path / "votes.onnx") as server, pytest.raises(SettingsError, match="only the demo model"):
        next(send(server.url))


def test_it_carries_on_when_the_service_stops():
    with Server(demo.MODEL) as server:
        lines = send(server.url)
        next(lines)
    assert re.search(r" (\d+) sent, \1 failed$", list(lines)[-1])
