import threading
from contextlib import contextmanager

import pytest

from demur_service.client import Client, errors
from tests.service.test_client import both_clients
from tests.service.test_lifecycle import refusal_at_start
from tests.service.votes import assert_answers, read_status, send_instances, version_of, vote, write_model
from tests.support.server import Server, wait_for


def listed(server):
    return {entry["name"]: entry["version"] for entry in server.http.get("/models").json()["models"]}


def ask(server, name, *instances):
    return server.http.post(f"/models/{name}/predict", json={"instances": instances})


@contextmanager
def load_on(server, name, pool):
    """Yields the answers so far, and checks at the end that none has failed."""
    answers, done = [], threading.Event()

    def keep_asking(count):
        while not done.wait(0.002):
            answers.append(ask(server, name, *[vote(3)] * count))

    callers = [pool.submit(keep_asking, count) for count in (1, 1, 30)]
    try:
        yield answers
    finally:
        done.set()
    for caller in callers:
        caller.result()
    assert {answer.status_code for answer in answers} == {200}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_model(folder / "pump.onnx")
    write_model(folder / "größe v1.2.onnx", ["x", "y", "z"], ["left"])
    for name in ("pump.uncertified.onnx", "orphan.candidate.onnx", ".draft.onnx", "pump.onnx.previous"):
        write_model(folder / name)
    (folder / "half.onnx").write_bytes(b"half")
    (folder / "folder.onnx").mkdir()
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder) as started:
        yield started


def test_each_file_is_served_under_its_name(server, folder):
    assert listed(server) == {name: version_of(folder / f"{name}.onnx") for name in ("pump", "größe v1.2")}
    tensor = {"name": "left", "datatype": "FP32", "shape": [1, 3], "data": [6, 0, 0]}
    for name, label, count in (("pump", "a", 2), ("größe v1.2", "x", 3)):
        before = server.metric("demur_predictions_total", model=name)
        assert ask(server, name, *[vote(3)] * count).json()["predictions"][0]["label"] == label
        assert server.http.get(f"/models/{name}").json()["classes"][0] == label
        assert server.http.post(f"/v2/models/{name}/infer", json={"inputs": [tensor]}).is_success
        assert server.metric("demur_predictions_total", model=name) - before == count + 1
        assert server.metric("demur_requests_total", model=name, route="/predict", status="200") >= 1


@pytest.mark.parametrize(
    ("path", "cause"),
    [("", "no --default"), ("/models/typo", "GET /models lists"), ("/models/half", "can't be loaded")],
)
def test_a_model_that_is_not_served_is_a_404_with_the_cause(server, path, cause):
    for response in (server.http.post(f"{path}/predict", json={}), server.http.get(path or "/model")):
        assert (response.status_code, cause in response.json()["detail"]) == (404, True)
    assert server.http.get(f"{path}/predict").status_code == 405
    assert not any(sample.labels.get("model") == "typo" for sample in server.samples())


def test_a_damaged_file_is_reported_and_stops_nothing(server):
    assert "half isn't served" in server.log
    assert server.metric("demur_model_last_reload_successful", model="half") == 0
    assert server.http.get("/readyz").status_code == 200


@both_clients
def test_a_client_names_its_model(server, predict):
    assert predict(server.url, [vote(3)], model="größe v1.2").predictions[0].label == "x"
    with pytest.raises(errors.ServiceError, match="several models"):
        predict(server.url, [vote(3)])


def test_one_client_reaches_every_model(server):
    with Client(server.url) as client:
        names = [entry.name for entry in client.models()]
        assert [client.predict([vote(3)], model=name).model.name for name in names] == ["größe v1.2", "pump"]


def test_the_docs_have_a_working_example_for_each_model(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    own = {path: entry for path, entry in paths.items() if path.endswith("/predict")}
    assert len(own) == 2
    for path, entry in own.items():
        example = entry["post"]["requestBody"]["content"]["application/json"]["example"]
        assert server.http.post(path, json=example).status_code == 200


def test_a_folder_that_cannot_be_served_is_refused_in_one_sentence(folder, tmp_path):
    assert "which are: größe v1.2, half, pump" in refusal_at_start(folder, "--default", "pmup")
    assert "--name can't be used" in refusal_at_start(folder, "--name", "pump")
    (tmp_path / "half.onnx").write_bytes(b"half")
    assert "half.onnx is damaged" in refusal_at_start(tmp_path)


def test_an_empty_folder_is_unready_until_its_only_model_comes(tmp_path):
    with Server(tmp_path) as server:
        assert [server.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        write_model(tmp_path / "pump.onnx")
        wait_for(lambda: server.http.get("/readyz").status_code == 200)
        assert_answers(server.predict(vote(3)), 3)


def test_one_model_comes_changes_breaks_and_goes_and_another_never_fails(model_path, pool):
    folder, other = model_path.parent, model_path.with_name("other.onnx")
    with Server(folder, "--default", "votes") as server, load_on(server, "votes", pool):
        for classes in (["x", "y", "z"], ["p", "q", "r"]):
            write_model(other, classes)
            wait_for(lambda: listed(server).get("other") == version_of(other))
        other.write_bytes(b"half")
        wait_for(lambda: server.metric("demur_model_last_reload_successful", model="other") == 0)
        assert ask(server, "other", vote(3)).json()["predictions"][0]["label"] == "p"
        other.unlink()
        wait_for(lambda: list(listed(server)) == ["votes"])
        assert {sample.labels.get("model") for sample in server.samples()} == {"votes", None}

        model_path.unlink()  # the default goes on, as a single file does
        wait_for(lambda: server.metric("demur_model_last_reload_successful") == 0)
        assert_answers(server.predict(vote(3)), 3)


def test_a_stalled_overloaded_or_broken_model_leaves_the_others_alone(faulty_server, faults, model_path):
    write_model(model_path.with_name("sound.onnx"), views=["left"])
    server = faulty_server(model_path.parent, default="votes", max_queue=2, max_queue_bytes=2**20)
    admitted = [faults.stall(lambda: send_instances(server, *[vote(1)] * 1000))]
    admitted.append(send_instances(server, vote(1)))
    wait_for(lambda: server.metric("demur_requests_in_progress", model="votes") == 2)
    assert server.predict(vote(1)).status_code == 503
    assert_answers(ask(server, "sound", *[vote(3)] * 1000), *[3] * 1000)
    faults.release()
    assert list(map(read_status, admitted)) == [200, 200]

    faults.lose_device()
    assert server.predict(vote(1)).status_code == 500
    checks = {"/readyz": 200, "/v2/models/votes/ready": 400, "/v2/models/sound/ready": 200}
    assert {path: server.http.get(path).status_code for path in checks} == checks
    assert server.metric("demur_model_broken", model="votes") == 1
