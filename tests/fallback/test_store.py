"""The fallback's answers in a store: beside the prediction, or with `labels = true` as the truth."""

import json

import polars as pl
import pytest

import demur
from demur import Guarantee
from tests.service.votes import write_model
from tests.support.chat_server import Reply, says
from tests.support.server import Server, wait_for

KEY = "sk-0123456789"
CAP = 150


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def server(teacher, folder):
    """Every row is drawn for the audit. Only the model `aside` doesn't take the answers as labels."""
    bound = Guarantee(kind="max_error", bound=0.1, confidence=0.95, rows=500, threshold=0.5)
    for name in ("aside", "taught", "drifting", "renewed"):
        write_model(folder / f"{name}.onnx", guarantees=[bound])
        settings = {"labels": name != "aside", "max_calls_per_minute": CAP, "timeout_seconds": 60}
        teacher.write_config(folder / f"{name}.fallback.toml", key_env="LLM_KEY", **settings)
    env = {"DEMUR_AUDIT_SHARE": "1", "LLM_KEY": KEY}
    with Server(folder, "--store", folder / "demur.db", env=env) as server:
        yield server


def predict(server, model, votes, **options):
    request = {"instances": [{"left": [vote, 0, 0]} for vote in votes], **options}
    return server.http.post(f"/models/{model}/predict", json=request).json()["predictions"]


def truth(server, prediction):
    found = server.http.get(f"/predictions/{prediction['prediction_id']}").json()["truth"]
    return found and (found["label"], found["by"])


def check(server, model):
    return server.http.get("/audit", params={"model": model}).json()["guarantees"][0]


def exported(folder, model):
    written = demur.export(folder / "demur.db", model=model, output=folder / "rows.parquet")
    rows = pl.read_parquet(written.path).select("label", "_labelled_by", "_fallback")
    assert ("Model-labelled" in str(written)) == ("fallback" in rows["_labelled_by"])
    return rows.rows()


def test_without_labels_an_answer_is_kept_but_is_never_truth(server, chat, folder):
    _, declined = predict(server, "aside", [9, 0.25])
    record = server.http.get(f"/predictions/{declined['prediction_id']}").json()
    assert (record["prediction"]["fallback"]["label"], record["truth"]) == ("b", None)
    assert exported(folder, "aside") == [(None, None, None), (None, None, "b")]
    assert (len(chat.calls), check(server, "aside")["labelled"]) == (1, 0)


def test_audit_rows_are_labelled_after_their_answer_and_a_person_outranks_that(server, chat, folder):
    def correct(prediction, label):
        given = {"prediction_id": prediction["prediction_id"], "label": label, "by": "reviewer"}
        assert server.http.post("/feedback", json={"labels": [given]}).status_code == 200

    chat.reply = lambda call: chat.hang() if json.loads(call.row)["left_0"] > 1 else says("c")
    early, late, agreed, plain, declined = predict(server, "taught", [6, 7, 8, 9, 0.25])
    assert (plain["fallback"], truth(server, plain)) == (None, None)
    correct(early, "a")
    chat.released.set()
    wait_for(lambda: all(truth(server, each) for each in (late, agreed, plain, declined)))
    assert check(server, "taught")["model_labelled"] == 4
    correct(late, "a")
    correct(agreed, "b")
    assert exported(folder, "taught")[1:] == [
        ("a", "reviewer", "b"),
        ("b", "reviewer", "b"),
        ("b", "fallback", "b"),
        ("c", "fallback", "c"),
    ]
    assert truth(server, early) == ("a", "reviewer")
    assert [check(server, "taught")[count] for count in ("labelled", "model_labelled")] == [5, 2]
    assert len(chat.calls) == 5
    assert not any(KEY.encode() in path.read_bytes() for path in folder.glob("demur.db*"))


def test_an_audit_row_is_tried_again_but_skipped_rows_and_trials_get_no_label(server, chat):
    [skipped], [trial] = (
        predict(server, "taught", [9], fallback=False),
        predict(server, "taught", [0], trial=True),
    )
    assert trial["fallback"]["label"] == "b"
    chat.reset(lambda call: says("a") if chat.calls[1:] else Reply({}, 500))
    [retried] = predict(server, "taught", [9])
    assert wait_for(lambda: truth(server, retried)) == ("a", "fallback")
    assert (truth(server, skipped), truth(server, trial), len(chat.calls)) == (None, None, 2)


def test_disagreement_breaks_the_bound_and_the_cap_then_limits_the_bill(server, chat):
    predict(server, "drifting", range(10, 60))
    wait_for(lambda: check(server, "drifting")["status"] == "broken")
    broken = wait_for(lambda: (row := predict(server, "drifting", [9])[0])["abstain"] and row)
    assert (broken["reasons"], broken["fallback"]["label"]) == (["broken"], "b")
    answers = [row["fallback"] for row in predict(server, "drifting", [9] * 2 * CAP)]
    assert answers[-1] == {"label": None, "error": "over_limit"}
    wait_for(lambda: len(chat.calls) == CAP)
    assert server.metric("demur_fallback_calls_total", model="drifting") <= CAP


def test_a_bound_renewed_on_its_labels_says_that_they_are_a_models(server, chat, folder, tmp_path):
    chat.reply = lambda call: says("a")
    predict(server, "renewed", range(10, 110))
    wait_for(lambda: check(server, "renewed")["model_labelled"] == 100)
    renewal = demur.calibrate(
        folder / "renewed.onnx", store=folder / "demur.db", output=tmp_path / "new.onnx"
    )
    assert "agreement with the fallback model" in str(renewal)
    assert demur.load(tmp_path / "new.onnx").manifest.guarantees[0].labels_by == "fallback"
