import numpy as np
import onnx
import pytest

from demur_model import model_file
from demur_model.runtime import Model
from tests.service.faults import POISON
from tests.service.test_reload import GUARANTEE
from tests.service.test_several_models import listed, load_on
from tests.service.votes import assert_answers, version_of, vote, write_model
from tests.support.server import Server, wait_for
from tests.support.voting_model import voting_model


@pytest.fixture
def candidate_path(model_path):
    return model_path.with_name("votes.candidate.onnx")


def write_regrouped(path, columns):
    """A model whose one view, `all`, reads these three columns."""
    content = voting_model(view_names=["all"])
    manifest = Model(content, "all").manifest
    [view] = manifest.views
    named = tuple(
        each.model_copy(update={"name": name}) for each, name in zip(view.columns, columns, strict=True)
    )
    views = (type(view)(name="all", columns=named),)
    graph = onnx.load_from_string(content)
    model_file.write(model_file.to_bytes(graph, manifest.model_copy(update={"views": views})), path)


def candidate_of(server):
    return server.http.get("/models").json()["models"][0]["candidate"]


def after_rows(server, count):
    def finished():
        found = candidate_of(server)
        return (
            found if sum(found[key] for key in ("rows", "unreadable", "failed", "dropped")) >= count else None
        )

    return wait_for(finished)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_regrouped_candidate_is_compared_on_every_kind_of_request(model_path, candidate_path, workers):
    write_regrouped(candidate_path, ["left_0", "left_1", "right_2"])
    with Server(model_path, "--workers", workers) as server:
        server.http.headers["Connection"] = "close"
        assert candidate_of(server)["agreement"] is None
        server.predict(*[{"left": [3, 0, 0], "right": [0, 0, 0]}] * 300, {})  # agreed
        server.predict({"left": [0, 0, 9], "right": [0, 0, 0]})  # only the candidate abstains
        row = {"left_0": 2, "left_1": 0, "left_2": 0, "right_0": 0, "right_1": 9, "right_2": 0}
        server.http.post("/predict", json={"rows": [row]})  # b against a
        tensors = [
            {"name": name, "datatype": "FP32", "shape": [1, 3], "data": [0, 0, 5]}
            for name in ("left", "right")
        ]
        server.http.post("/v2/models/votes/infer", json={"inputs": tensors})  # agreed
        found = after_rows(server, 304)
        assert found["version"] == version_of(candidate_path)
        figures = [found[key] for key in ("rows", "agreement", "abstention_rate", "model_abstention_rate")]
        np.testing.assert_allclose(figures, [304, 302 / 304, 2 / 304, 1 / 304])
        assert "the views are gone" in found["obstacles"][0]
        assert server.metric("demur_candidate_rows_total", model="votes", outcome="disagreed") == 2
        assert server.metric("demur_predictions_total") == server.metric("demur_batch_size_sum") == 304


def test_a_candidate_reads_a_new_column_from_rows_and_counts_what_it_cannot_read(changing_server):
    server, candidate_path = changing_server, changing_server.path.with_name("votes.candidate.onnx")
    write_regrouped(candidate_path, ["left_0", "left_1", "new"])
    row = dict.fromkeys(["left_0", "left_1", "left_2", "right_0", "right_1", "right_2"], 0) | {"left_0": 3}
    wait_for(lambda: candidate_of(server))
    assert_answers(server.http.post("/predict", json={"rows": [row | {"new": 0}, row]}), 3, 3)
    assert_answers(server.predict(vote(3)), 3)
    assert {"rows": 1, "agreement": 1, "unreadable": 2}.items() <= after_rows(server, 3).items()


def test_a_damaged_candidate_changes_nothing(model_path, candidate_path):
    candidate_path.write_bytes(b"half")
    with Server(model_path) as server:
        assert_answers(server.predict(vote(3)), 3)
        assert (candidate_of(server), server.http.get("/readyz").status_code) == (None, 200)
        assert server.metric("demur_candidate_load_failed") == 1
        assert server.metric("demur_model_last_reload_successful") == 1
        candidate_path.unlink()
        wait_for(lambda: server.metric("demur_candidate_load_failed") == 0)


def test_a_stalled_or_failing_candidate_holds_up_no_answer(faulty_server, faults, model_path, candidate_path):
    write_model(candidate_path)
    write_model(model_path, views=["left"])
    server = faulty_server()
    assert_answers(server.predict(vote(POISON)), POISON)
    assert after_rows(server, 1)["failed"] == 1
    faults.stall(lambda: server.predict(vote(1)))
    for _ in range(12):
        assert_answers(server.predict(*[vote(3)] * 2000), *[3] * 2000)
    assert candidate_of(server)["dropped"] >= 2000
    assert server.http.get("/readyz").status_code == 200


def test_promotion_and_the_way_back_fail_no_request(model_path, candidate_path, pool):
    earlier = model_path.with_suffix(".previous")
    earlier.write_bytes(model_path.read_bytes())
    with Server(model_path.parent) as server, load_on(server, "votes", pool) as answers:
        versions = {
            version_of(model_path),
            version_of(write_model(candidate_path, views=["left", "right", "up"])),
        }
        wait_for(lambda: (candidate_of(server) or {}).get("rows"))
        assert {answer.json()["model"]["version"] for answer in answers} == {version_of(model_path)}
        for source in (candidate_path, earlier):
            source.replace(model_path)
            wait_for(lambda: answers[-1].json()["model"]["version"] == version_of(model_path))
            wait_for(lambda: candidate_of(server) is None)
        assert listed(server) == {"votes": version_of(model_path)}
    assert {answer.json()["model"]["version"] for answer in answers} == versions


def test_labels_score_both_versions_on_the_same_rows(model_path, candidate_path, tmp_path):
    write_model(candidate_path, ["b", "a", "c"])
    with Server(model_path, "--store", str(tmp_path / "store.db"), env={"DEMUR_AUDIT_SHARE": "1"}) as server:
        server.predict(*[vote(3, _id=number) for number in range(30)])
        labels = [{"_id": number, "label": "a" if number < 10 else "b"} for number in range(30)]
        assert server.http.post("/feedback", json={"labels": labels}).is_success
        [pairing] = wait_for(lambda: server.http.get("/audit").json()["candidates"])
        assert (pairing["version"], pairing["candidate"]) == tuple(
            map(version_of, (model_path, candidate_path))
        )
        assert (pairing["rows"], pairing["answered"], pairing["wrong"]) == (30, [30, 30], [20, 10])
        assert len(server.http.get("/predictions?limit=100").json()["predictions"]) == 30


def test_a_broken_bound_does_not_make_the_candidate_disagree(model_path, candidate_path, tmp_path):
    write_model(model_path, guarantees=[GUARANTEE])
    write_model(candidate_path)
    with Server(model_path, "--store", tmp_path / "store.db", env={"DEMUR_AUDIT_SHARE": "1"}) as server:
        server.predict(*[vote(3 + number, _id="case") for number in range(30)])
        server.http.post("/feedback", json={"labels": [{"_id": "case", "label": "b"}]})
        assert server.http.get("/audit").json()["guarantees"][-1]["declining"]
        assert server.predict(vote(3)).json()["predictions"][0]["reasons"] == ["broken"]
        assert {"rows": 31, "agreement": 1, "model_abstention_rate": 0}.items() <= after_rows(
            server, 31
        ).items()


def test_a_trial_is_answered_but_reaches_neither_the_counts_nor_the_candidate(changing_server):
    server, candidate_path = changing_server, changing_server.path.with_name("votes.candidate.onnx")
    write_model(candidate_path, ["b", "a", "c"])
    wait_for(lambda: candidate_of(server))
    trial = {"instances": [{"left": [3, 0, None]}] * 2, "trial": True}
    assert len(server.http.post("/predict", json=trial).json()["predictions"]) == 2
    server.predict(vote(3))
    assert after_rows(server, 1)["rows"] == server.metric("demur_predictions_total") == 1
    assert server.metric("demur_cell_missing_total") == 0
