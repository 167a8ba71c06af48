import subprocess

import pytest

from demur_model.runtime import Model
from tests.service.test_reload import wait_until_serving
from tests.service.votes import vote, write_model
from tests.support.programs import require_program


def test_every_count_is_exact(changing_server):
    server = changing_server
    server.predict(vote(3), {"left": [0, 0.25, 0], "right": [0, 0, 0]})
    server.predict(*[{}] * 300)
    server.predict(*[vote(3)] * 300, {"left": "refused, so none of these count"})
    tensor = {"name": "right", "datatype": "FP32", "shape": [1, 3], "data": [0, 0, 9]}
    server.http.post("/v2/models/votes/infer", json={"inputs": [tensor]})
    expected = [
        ("demur_requests_total", {"route": "/predict", "status": "200"}, 2),
        ("demur_requests_total", {"route": "/predict", "status": "422"}, 1),
        ("demur_requests_total", {"route": "/predict", "status": "503"}, 0),
        ("demur_requests_total", {"route": "/v2/infer", "status": "200"}, 1),
        ("demur_request_duration_seconds_bucket", {"le": "+Inf"}, 4),
        ("demur_predictions_total", {"abstain": "false"}, 2),
        ("demur_predictions_total", {"abstain": "true"}, 301),
        ("demur_abstentions_total", {"reason": "vacuity"}, 301),
        ("demur_abstentions_total", {"reason": "risk"}, 0),
        ("demur_class_predictions_total", {"class": "b", "abstain": "true"}, 1),
        ("demur_class_predictions_total", {"class": "c", "abstain": "false"}, 1),
        ("demur_class_predictions_total", {"class": ""}, 300),
        ("demur_vacuity_sum", {}, pytest.approx(0.25 + 0.8 + 300 + 0.1)),
        ("demur_vacuity_bucket", {"le": "0.3"}, 2),
        ("demur_conflict_count", {}, 303),
        ("demur_view_missing_total", {"view": "left"}, 301),
        ("demur_view_trust_count", {"view": "right"}, 2),
        ("demur_view_trust_sum", {"view": "right"}, 2),
        ("demur_batch_size_sum", {}, 2 + 300 + 256 + 1),
        ("demur_inference_duration_seconds_count", {}, 5),
        ("demur_queue_duration_seconds_count", {}, 5),
        ("demur_requests_in_progress", {}, 0),
    ]
    assert [(name, labels, server.metric(name, **labels)) for name, labels, _ in expected] == expected


def test_missing_cells_are_counted_in_views_that_are_present(changing_server):
    server = changing_server
    wait_until_serving(server, write_model(server.path, list(map(str, range(202))), ["left", "right"]))
    server.predict(*[{"left": [None] + [1] * 199 + [None] * 2}] * 300, {"right": [None] * 202})
    tensor = {"name": "right", "datatype": "FP32", "shape": [1, 202], "data": [1, None] + [1] * 200}
    server.http.post("/v2/models/votes/infer", json={"inputs": [tensor]})
    gaps = [sample for sample in server.samples() if sample.name == "demur_cell_missing_total"]
    found = {(gap.labels["view"], gap.labels["column"]): gap.value for gap in gaps if gap.value}
    assert found == {("left", "left_0"): 300, ("left", ""): 300, ("right", "right_1"): 1}


def test_series_are_bounded_and_odd_names_stay_text(changing_server):
    classes = ['a"b\\c\nd', *map(str, range(300))]
    server = changing_server
    wait_until_serving(server, write_model(server.path, classes, ["größe {x}"]))
    server.http.get("/metrics")
    server.http.get("/unknown")
    before = len(server.samples())
    for number in range(20):
        server.http.get(f"/unknown/{number}")
    server.predict({"größe {x}": [9] + [0] * 300}, {"größe {x}": [0] * 300 + [9]})
    assert len(server.samples()) == before < 850
    assert server.metric("demur_class_predictions_total", **{"class": classes[0]}) == 1
    assert server.metric("demur_class_predictions_total", **{"class": ""}) == 1
    assert server.metric("demur_view_trust_count", view="größe {x}") == 2


def test_baselines_come_from_the_held_out_rows(pump_server, pump_model):
    held_out = Model.load(pump_model).manifest.held_out
    assert pump_server.metric("demur_baseline_abstention_ratio") == held_out.abstention_rate
    assert pump_server.metric("demur_baseline_view_trust", view="audio") == held_out.view_trust["audio"]


def test_promtool_finds_no_fault(pump_server):
    text = pump_server.http.get("/metrics").text
    command = [require_program("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=text, text=True, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
