import re
import threading

import psutil
import pytest

from demur_model.manifest import Guarantee
from tests.service.votes import assert_answers, version_of, vote, write_model
from tests.support.server import Server, wait_for

GUARANTEE = Guarantee(kind="max_error", bound=0.05, confidence=0.95, rows=100)


def wait_until_serving(server, path):
    wait_for(lambda: server.http.get("/model").json()["version"] == version_of(path))


def test_swaps_under_load_fail_no_request(changing_server, pool):
    server, model_path = changing_server, changing_server.path
    classes, done = {version_of(model_path): ["a", "b", "c"]}, threading.Event()

    def keep_asking(count):
        answers = []
        while not done.is_set():
            answers.append(server.predict(*[vote(3)] * count))
        return answers

    callers = [pool.submit(keep_asking, count) for count in (1, 1, 300)]
    try:
        for names, views in ((["x", "y", "z"], ["left"]), (["p", "q", "r"], ["up", "left", "low"])):
            classes[version_of(write_model(model_path, names, views))] = names
            wait_until_serving(server, model_path)
    finally:
        done.set()
    answers = [answer for caller in callers for answer in caller.result()]
    for answer in answers:
        assert answer.status_code == 200
        body = answer.json()
        assert body["classes"] == classes[body["model"]["version"]]
        assert {prediction["label"] for prediction in body["predictions"]} == {body["classes"][0]}

    assert server.metric("demur_model_reloads_total", result="success") == 2
    assert server.metric("demur_predictions_total") == sum(len(a.json()["predictions"]) for a in answers)
    labels = [sample.labels for sample in server.samples()]
    assert {each["class"] for each in labels if "class" in each} == {"p", "q", "r", ""}
    assert {each["view"] for each in labels if "view" in each} == {"up", "left", "low"}
    assert [each["version"] for each in labels if "version" in each] == [version_of(model_path)]
    assert "up" in server.http.get("/openapi.json").json()["components"]["schemas"]["Instance"]["properties"]


def test_a_request_in_progress_keeps_its_version(faulty_server, faults, model_path, pool):
    server, earlier = faulty_server(), version_of(model_path)
    request = faults.stall(lambda: pool.submit(server.predict, *[vote(3)] * 600))
    wait_until_serving(server, write_model(model_path, ["x", "y"], ["other"]))
    faults.release()
    assert_answers(request.result(), *[3] * 600)
    assert request.result().json()["model"]["version"] == earlier


def test_a_bad_file_leaves_the_old_model_and_does_not_stop_the_next_reload(changing_server, tmp_path):
    server, model_path = changing_server, changing_server.path
    whole = write_model(tmp_path / "next.onnx", ["x", "y", "z"]).read_bytes()
    spoilers = {
        "is damaged": lambda: model_path.write_bytes(whole[: len(whole) // 2]),
        "can't be read": model_path.unlink,
    }
    for cause, spoil in spoilers.items():
        spoil()
        wait_for(lambda cause=cause: cause in server.log)
        assert server.metric("demur_model_last_reload_successful") == 0
        assert server.predict(vote(3)).json()["classes"] == ["a", "b", "c"]
        assert server.http.get("/readyz").status_code == 200
    assert server.metric("demur_model_reloads_total", result="failure") >= 2
    model_path.write_bytes(whole)
    wait_until_serving(server, model_path)
    assert server.metric("demur_model_last_reload_successful") == 1


def test_a_swapped_symlink_is_followed(model_path, tmp_path):
    link, draft = tmp_path / "current.onnx", tmp_path / "draft"
    link.symlink_to(model_path)
    with Server(link) as server:
        draft.symlink_to(write_model(tmp_path / "next.onnx", ["x", "y", "z"]))
        draft.replace(link)
        wait_until_serving(server, link)
        assert server.predict(vote(3)).json()["predictions"][0]["label"] == "x"


@pytest.mark.parametrize("workers", ["1", "2"])
def test_an_incompatible_file_is_refused_when_asked(model_path, workers):
    with Server(model_path, "--workers", workers, env={"DEMUR_RELOAD": "compatible"}) as server:
        write_model(model_path, views=["other"])
        wait_for(lambda: server.metric("demur_model_incompatible_reloads_total", result="refused") == 1)
        assert "the views are gone" in server.log
        assert server.metric("demur_model_last_reload_successful") == 0
        assert_answers(server.predict(vote(3)), 3)
        write_model(model_path, views=["left", "right"], guarantees=[GUARANTEE])
        wait_for(lambda: server.metric("demur_model_last_reload_successful") == 1)
        wait_until_serving(server, model_path)


def test_a_dropped_guarantee_is_a_warning_and_a_metric(changing_server):
    server, model_path = changing_server, changing_server.path
    wait_until_serving(server, write_model(model_path, guarantees=[GUARANTEE]))
    wait_until_serving(server, write_model(model_path))
    assert re.search(r"WARNING votes \w+ is incompatible .* guarantee .* dropped", server.log)
    assert server.metric("demur_model_incompatible_reloads_total", result="loaded") == 1


def test_a_changed_file_that_could_not_be_read_is_tried_again(model_path, tmp_path):
    (keys := tmp_path / "keys").write_text("old")
    with Server(model_path, env={"DEMUR_API_KEYS_FILE": str(keys)}) as server:
        server.http.headers["Authorization"] = "Bearer new"
        process = psutil.Process(server.process.pid)
        limits = process.rlimit(psutil.RLIMIT_NOFILE)
        process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
        keys.write_text("new")
        write_model(model_path, ["x", "y", "z"])
        wait_for(lambda: server.log.count("Too many open files") == 2)
        process.rlimit(psutil.RLIMIT_NOFILE, limits)
        wait_for(lambda: server.predict(vote(3)).json().get("classes") == ["x", "y", "z"])
        assert server.metric("demur_model_last_reload_successful") == 1
