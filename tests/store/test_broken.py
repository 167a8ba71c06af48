"""A bound breaks, its rows are declined, and `calibrate --store` brings the answers back."""

import itertools
import json
import shutil
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import numpy as np
import polars as pl
import psutil
import pytest
from fastapi.testclient import TestClient

import demur
from demur_model.files import replacing
from demur_model.guarantees import MaxError, MaxMiss, MaxWrong, MinPrecision, Within
from demur_model.views import Column, TableView
from demur_service.store.declining import spoken_of
from demur_service.store.identifiers import to_moment
from demur_service.store.versions import VersionKey
from tests.conftest import newest_fixture
from tests.store.filling import answer, manifest
from tests.support.chat_server import ChatServer, says
from tests.support.commands import run_demur
from tests.support.pumps import STATES, pump_instances, pump_table
from tests.support.server import Server, wait_for
from tests.support.voting_model import voting_model

SURE, FAIRLY_SURE = {"left": [900, 0, 0]}, {"left": [7, 0, 0]}
WAY_BACK = "demur calibrate MODEL --store S"


def rows(count, seed, *, drifted=False):
    """The answer is "a", and is right. After the drift, it is wrong on half of the rows with few votes."""
    random = np.random.default_rng(seed)
    is_sure = random.random(count) < 0.5
    votes = random.uniform(np.where(is_sure, 100, 3), np.where(is_sure, 800, 10))
    is_wrong = drifted & ~is_sure & (random.random(count) < 0.5)
    cells = {"left_0": votes, "left_1": random.random(count), "left_2": random.random(count)}
    return pl.DataFrame(cells | {"label": np.where(is_wrong, "b", "a")})


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "votes.onnx").write_bytes(voting_model())
    demur.calibrate(path, rows(500, 0), max_error=0.1, confidence=0.9, output=path, quiet=True)
    return path


def send_and_label(server, table):
    predictions = server.http.post("/predict", json={"rows": table.to_dicts()}).json()["predictions"]
    ids = (each["prediction_id"] for each in predictions)
    labels = [
        {"prediction_id": name, "label": label} for name, label in zip(ids, table["label"], strict=True)
    ]
    server.http.post("/feedback", json={"labels": labels}).raise_for_status()
    return predictions


def on_each_worker(server, ask):
    """Each worker answers in turn, while the others are paused."""
    children = psutil.Process(server.process.pid).children()
    workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
    assert len(workers) == 2
    answers = []
    for other in workers:
        other.suspend()
        try:
            answers.append(ask())
        finally:
            other.resume()
    return answers


def test_from_a_broken_bound_back_to_service(model, postgres):
    location, env = postgres.new_database(), {"DEMUR_AUDIT_SHARE": "1"}
    with Server(model, "--store", location, "--workers=2", env=env) as server:

        def reasons(instance):
            def ask():
                with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as fresh:
                    return fresh.post("/predict", json={"instances": [instance], "trial": True}).json()

            return [each["predictions"][0]["reasons"] for each in on_each_worker(server, ask)]

        assert reasons(FAIRLY_SURE) == [[], []]
        before = server.http.post("/predict", json={"instances": [SURE], "trial": True}).json()[
            "predictions"
        ][0]
        assert not any(each["abstain"] for each in send_and_label(server, rows(300, 1, drifted=True)))
        wait_for(lambda: reasons(SURE) == [["broken"]] * 2)
        [entry] = server.http.get("/audit").json()["guarantees"]
        assert (entry["status"], entry["declining"], entry["within"]) == ("broken", True, None)
        assert WAY_BACK in server.log

        body = {"instances": [SURE, {}], "explain": True, "trial": True}
        declined, empty = server.http.post("/predict", json=body).json()["predictions"]
        stored = server.http.get(f"/predictions/{declined['prediction_id']}?explain=true").json()[
            "prediction"
        ]
        for explanation in (declined.pop("explanation"), stored["explanation"]):
            assert (explanation["causes"], WAY_BACK in explanation["text"]) == (["broken"], True)
        changed = {name: value for name, value in declined.items() if value != before[name]}
        assert changed == {"abstain": True, "reasons": ["broken"], "prediction_id": declined["prediction_id"]}
        assert "broken" not in empty["reasons"]

        with pytest.raises(demur.CertificationError, match=r"\(the alarm\) has no labelled rows yet"):
            demur.calibrate(model, store=location, output=model)
        assert all(
            each["reasons"] == ["broken"] for each in send_and_label(server, rows(600, 2, drifted=True))
        )
        assert server.metric("demur_abstentions_total", reason="broken") == 600
        assert server.http.get("/audit").json()["guarantees"][0]["rows"] == 900

        tensor = {"name": "left", "datatype": "FP32", "shape": [2, 3], "data": [0, 0, 0, *SURE["left"]]}
        inferred = server.http.post("/v2/models/votes/infer", json={"inputs": [tensor]}).json()
        outputs = {each["name"]: each["data"] for each in inferred["outputs"]}
        assert (outputs["abstain"], inferred["parameters"]["broken"]) == ([True, True], "1")

        # Another replica, from its first answer on; and one that is told to go on.
        for setting, expected in (("decline", ["broken"]), ("answer", [])):
            app = demur.create_app(model, store=location, when_broken=setting, audit_share=0)
            with TestClient(app) as replica:
                given = replica.post("/predict", json={"instances": [SURE], "trial": True}).json()
                assert given["predictions"][0]["reasons"] == expected
                assert replica.get("/audit").json()["guarantees"][0]["declining"] == bool(expected)
            app.state.service.stop()

        broken_file = model.read_bytes()
        done = run_demur("calibrate", model, "--store", location, "-o", model)
        assert done.returncode == 0, done.stderr
        [renewed] = demur.load(model).manifest.guarantees
        assert (renewed.kind, renewed.bound, renewed.confidence, renewed.rows) == ("max_error", 0.1, 0.9, 600)
        wait_for(lambda: reasons(SURE) == [[], []])
        later = rows(1000, 3, drifted=True)
        answered = later.filter([not each["abstain"] for each in send_and_label(server, later)])
        assert len(answered) > 450
        assert (answered["label"] != "a").mean() < 0.1

        with replacing(model) as draft:
            draft.write_bytes(broken_file)
        wait_for(lambda: server.http.get("/model").json()["version"] == entry["version"])
        assert server.predict(SURE).json()["predictions"][0]["reasons"] == ["broken"]


def test_with_no_person_one_line_breaks_goes_to_the_fallback_and_is_renewed(postgres, tmp_path):
    model, location = shutil.copy(newest_fixture("within"), tmp_path / "pump.onnx"), postgres.new_database()
    truths = {}

    def send(table):
        truths.update((row[:4], row[-1]) for row in table.rows())
        answer = server.http.post("/predict", json={"rows": table.drop("state").to_dicts()})
        wait_for(lambda: checks()[0]["model_labelled"] == len(truths))
        return answer.json()["predictions"]

    def checks():
        return server.http.get("/audit").json()["guarantees"]

    def teach(call):
        cells = json.loads(call.row)
        return says(truths.get(tuple(cells[f"vib_{place}"] for place in range(4)), "ok"))

    def infer():
        request = {"inputs": inputs, "parameters": {"trial": True}}
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as fresh:
            given = fresh.post("/v2/models/pump/infer", json=request).json()["parameters"]
        return given.get("broken"), json.loads(given["fallback"])

    loaded, clear = demur.load(model), pump_table(3, noise=0).filter(state="ok")
    probes = pump_instances(pl.concat(clear.with_columns(line=pl.lit(line)) for line in "ABC"))
    inputs = [
        {"name": name, "datatype": "FP32", "shape": tensor.shape, "data": tensor.tolist()}
        for name, tensor in loaded.packer.stack(loaded.packer.pack(probes)).items()
        if name != "views_present"
    ]
    with ChatServer(teach) as chat:
        settings = {"labels": True, "max_calls_per_minute": 10**4, "timeout_seconds": 60}
        options = ("--fallback", chat.write_config(tmp_path / "llm.toml", **settings), "--workers=2")
        with Server(model, "--store", location, *options, env={"DEMUR_AUDIT_SHARE": "1"}) as server:
            assert infer() == (None, [None] * 3)
            another = pl.col("state").replace(STATES, [*STATES[1:], STATES[0]])
            drift = pl.when(line="B").then(another).otherwise("state").alias("state")
            send(pump_table(60, seed=1).with_columns(drift))
            passed_on = "1", [None, {"label": "ok", "error": None}, None]
            wait_for(lambda: on_each_worker(server, infer) == [passed_on] * 2)
            assert {each["within"]["value"] for each in checks() if each["declining"]} == {"B"}

            later = pump_table(330, seed=2).with_columns(drift)
            answers = pl.Series(each["reasons"] == ["broken"] for each in send(later))
            assert later.filter(answers)["line"].unique().to_list() == ["B"]
            assert server.http.get("/reviews").json()["models"][0]["waiting"] == 0

            demur.calibrate(model, store=location, output=model, max_error=0.1, within="line", quiet=True)
            renewed = demur.load(model).manifest.guarantees
            assert [(each.within.value, each.labels_by) for each in renewed] == [
                (v, "fallback") for v in "AC"
            ]
            wait_for(lambda: infer() == (None, passed_on[1]))


def test_calibrate_takes_the_sample_of_the_chosen_period_and_model(model, sqlite_store, tmp_path):
    loaded, location, output = demur.load(model), sqlite_store.location, tmp_path / "out.onnx"
    for day, name in ((3, "pump"), (4, "pump"), (5, "fan")):
        cells = rows(200 + day, day).drop("label").rows()
        ids = sqlite_store.add(
            [answer()] * len(cells),
            key=VersionKey(name, loaded.version if name == "pump" else "v1"),
            model=loaded.manifest,
            at=to_moment(datetime(2025, 3, day, tzinfo=UTC)),
            instance=lambda row, cells=cells: {"left": cells[row]},
        )
        sqlite_store.label(ids, "a")

    def certified(**options):
        result = demur.calibrate(model, store=location, output=output, quiet=True, **options)
        return [(each.kind, each.confidence, each.rows) for each in result.guarantees]

    assert certified() == [("max_error", 0.9, 407)]
    assert certified(since="2025-03-04", confidence=0.8) == [("max_error", 0.8, 204)]
    assert certified(max_wrong=0.05) == [("max_wrong", 0.95, 407)]
    (other := tmp_path / "other.onnx").write_bytes(voting_model())
    for file, options, cause in [
        (model, {}, "either a file of them, or --store"),
        (model, {"data": rows(9, 0), "store": location}, "either a file of them, or --store"),
        (model, {"data": rows(9, 0), "since": "2025-03-04"}, "it needs --store"),
        (model, {"store": location, "since": "Monday"}, "--since must be a time"),
        (other, {"store": location}, "Say what to certify"),
        (other, {"store": location, "max_error": 0.1}, "holds the models 'fan', 'pump'"),
    ]:
        with pytest.raises(demur.SettingsError, match=cause):
            demur.calibrate(file, output=output, **options)


@pytest.mark.parametrize(
    ("broken", "declined"),
    [
        ([MaxError(0.1)], "a:Oslo a:Ulm b:Oslo b:Ulm"),
        ([MaxMiss(0.1, class_name="b")], "a:Oslo a:Ulm"),
        ([MinPrecision(0.9, class_name="b")], "b:Oslo b:Ulm"),
        ([MaxWrong(0.1, within=Within("site", "Ulm"))], "a:Ulm b:Ulm"),
        ([MaxMiss(0.1, None, "a", Within("site", "Ulm")), MaxMiss(0.1, None, "b")], "a:Oslo a:Ulm b:Ulm"),
    ],
)
def test_only_the_answers_that_a_bound_speaks_of_are_declined(broken, declined):
    view = TableView(name="left", columns=[Column(name="site", kind="category", categories=["Oslo", "Ulm"])])
    cases = list(itertools.product("ab", ["Oslo", "Ulm"], [False, True]))
    answered = SimpleNamespace(
        predictions=[answer(label, abstain) for label, _, abstain in cases],
        query=SimpleNamespace(instance=lambda row: {"left": [cases[row][1]]}),
        model=SimpleNamespace(manifest=manifest(views=[view])),
    )
    assert " ".join("{}:{}".format(*cases[row]) for row in spoken_of(broken, answered)) == declined
