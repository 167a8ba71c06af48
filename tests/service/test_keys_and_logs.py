import json

import pytest

from tests.service.votes import vote, write_model
from tests.support.server import Server, wait_for

GUARDED = [
    ("POST", "/predict"),
    ("GET", "/model"),
    ("GET", "/models"),
    ("GET", "/models/votes"),
    ("POST", "/models/votes/predict"),
    ("POST", "/models/unknown/predict"),
    ("GET", "/v2/models/votes"),
    ("GET", "/v2/models/votes/versions/1"),
    ("POST", "/v2/models/votes/infer"),
    ("POST", "/v2/models/votes/versions/1/infer"),
]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("keyed") / "votes.onnx")
    with Server(
        model, env={"DEMUR_API_KEYS": "secret-one, secret-two", "DEMUR_LOG_FORMAT": "json"}
    ) as started:
        yield started


@pytest.mark.parametrize(("method", "path"), GUARDED)
def test_routes_that_predict_or_describe_need_a_key(server, method, path):
    wrong = [{}, bearer("secret"), bearer("secret-one,secret-two"), {"Authorization": "Basic secret-one"}]
    for headers in (*wrong, {"Authorization": "Bearer"}, {"Authorization": b"Bearer \xff"}):
        response = server.http.request(method, path, headers=headers)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        assert list(response.json()) == ["error" if path.startswith("/v2") else "detail"]
    for headers in (bearer("secret-one"), {"Authorization": "bearer  secret-two"}):
        assert server.http.request(method, path, headers=headers).status_code != 401


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/", "/docs", "/openapi.json", "/v2/health/ready"])
def test_open_routes_tell_nothing_of_the_model(server, path):
    response = server.http.get(path)
    assert response.status_code == 200
    assert "left_0" not in response.text
    assert "votes" not in response.text


def test_the_schema_shows_the_views_to_a_key(server):
    assert "left_0" in server.http.get("/openapi.json", headers=bearer("secret-one")).text


def test_json_logs_carry_the_request_id_and_no_key_or_value(server):
    server.predict(
        vote(31337.25, _id="patient-9"), headers=bearer("secret-one") | {"X-Request-ID": "trace-1"}
    )
    server.predict({"left": ["patient-9", 0, 0]}, headers=bearer("secret-one"))
    server.http.get("/secret-one?key=secret-one", headers=bearer("secret-three"))
    unsafe = server.predict(vote(1), headers={"X-Request-ID": 'a" b'}).headers["x-request-id"]
    lines = {line.get("request_id"): line for line in map(json.loads, server.log.splitlines())}
    assert {"route": "/predict", "status": 200, "level": "info"}.items() <= lines["trace-1"].items()
    assert '"' not in unsafe
    assert lines[unsafe]["status"] == 401
    assert not any(text in server.log for text in ("secret", "31337.25", "patient-9"))


def test_keys_in_a_file_change_without_a_restart(model_path, tmp_path):
    def accepted():
        keys = ("old", "new", "newer", "# rotated")
        return [key for key in keys if server.predict(vote(1), headers=bearer(key)).status_code == 200]

    file = tmp_path / "keys"
    file.write_text("old\n")
    with Server(model_path, env={"DEMUR_API_KEYS_FILE": str(file)}) as server:
        assert accepted() == ["old"]
        file.write_bytes(b"\xef\xbb\xbfnew \r\n# rotated\r\n\r\nnewer")
        wait_for(lambda: accepted() == ["new", "newer"])
        file.unlink()
        wait_for(lambda: "The earlier keys stay in force" in server.log)
        assert accepted() == ["new", "newer"]
        file.write_text("")
        wait_for(lambda: not accepted())
        assert server.predict(vote(1)).status_code == 401
