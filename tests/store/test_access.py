import asyncio
import re

import httpx
import pytest

import demur
from tests.support.server import Server, wait_for
from tests.support.voting_model import voting_model

ROUTES = [
    *(
        ("GET", path)
        for path in ("/predictions", "/predictions/x", "/versions/a/b", "/reviews", "/feedback", "/audit")
    ),
    *(("POST", path) for path in ("/reviews/claim", "/reviews/renew", "/reviews/release", "/feedback")),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "votes.onnx"
    path.write_bytes(voting_model())
    return path


def refusals(server, **headers):
    """The statuses with which the routes keep a caller out. 0 stands for letting them in."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    statuses = {server.http.request(*route, headers=headers).status_code for route in ROUTES}
    return {status if status in (401, 403) else 0 for status in statuses}


def test_without_a_store_the_routes_say_how_to_get_one(model):
    with Server(model) as server:
        assert "prediction_id" not in server.predict({"left": [9, 0, 0]}).text
        for route in ROUTES:
            response = server.http.request(*route)
            assert (response.status_code, "--store" in response.text) == (404, True)


def test_a_predicting_key_opens_nothing_even_while_there_is_no_review_key(model, tmp_path):
    with Server(model, "--store", tmp_path / "demur.db", env={"DEMUR_API_KEYS": "predict"}) as server:
        assert refusals(server) == refusals(server, authorization="Bearer predict") == {401}


def test_review_keys_open_only_the_store_and_follow_their_file(model, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("first\n")
    env = {"DEMUR_API_KEYS": "predict", "DEMUR_REVIEW_KEYS": "fixed", "DEMUR_REVIEW_KEYS_FILE": str(keys)}
    with Server(model, "--store", tmp_path / "demur.db", env=env) as server:
        assert refusals(server) == refusals(server, authorization="Bearer predict") == {401}
        assert refusals(server, authorization="Bearer first", host="demur.example.com") == {0}
        assert server.predict({}, headers={"authorization": "Bearer fixed"}).status_code == 401
        keys.write_text("# none\n")
        wait_for(lambda: refusals(server, authorization="Bearer first") == {401})
        assert refusals(server, authorization="Bearer fixed") == {0}


def test_without_keys_a_page_on_another_site_is_still_kept_out(model, tmp_path):
    with Server(
        model, "--store", tmp_path / "demur.db", env={"DEMUR_REVIEW_HOSTS": "Ours.example"}
    ) as server:
        for own in ({}, {"origin": server.url}, {"sec_fetch_site": "same-origin"}):
            assert refusals(server, **own) == {0}
        for host in ("localhost:80", "demur:8000", "[::1]:80", "ours.example:443"):
            assert refusals(server, host=host) == {0}
        for other in (
            {"origin": "https://other.example"},
            {"origin": "http://127.0.0.1:1"},
            {"origin": "null"},
            {"sec_fetch_site": "cross-site"},
            {"sec_fetch_site": "same-site"},
            {"host": "rebound.example", "origin": "http://rebound.example"},
        ):
            assert refusals(server, **other) == {403}
        form = server.http.post("/feedback", content='{"labels": []}', headers={"content-type": "text/plain"})
        assert form.status_code == 415
    assert (tmp_path / "demur.db").stat().st_mode & 0o077 == 0


def test_beyond_loopback_a_key_is_made_and_printed_once_for_all_workers(model, tmp_path):
    with Server(model, "--store", tmp_path / "demur.db", "--host=0.0.0.0", "--workers=2") as server:
        [key] = wait_for(lambda: re.findall(r"http://localhost:\d+/review#key=(\S+)", server.log))
        server.http.base_url = f"http://127.0.0.1:{server.port}"
        for _ in range(3):  # each request on a connection of its own
            assert refusals(server, connection="close") == {401}
            assert refusals(server, connection="close", authorization=f"Bearer {key}") == {0}
        assert server.predict({}).status_code == 200
        assert server.log.count(key) == 1


def test_an_application_without_keys_opens_its_store_only_on_loopback(model, tmp_path):
    app = demur.create_app(model, store=tmp_path / "demur.db")

    async def status_when_listening_on(address):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as in_process:
            return (
                await in_process.get(f"http://{address}/reviews", headers={"host": "localhost"})
            ).status_code

    addresses = {"127.0.0.1": 200, "[::1]": 200, "192.0.2.1": 401, "[2001:db8::1]": 401}
    assert {address: asyncio.run(status_when_listening_on(address)) for address in addresses} == addresses
    app.state.service.stop()
