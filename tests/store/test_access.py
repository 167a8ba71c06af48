import pytest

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
