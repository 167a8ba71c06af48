import json

from tests.support.server import Server


def example_of(schema, path):
    return schema["paths"][path]["post"]["requestBody"]["content"]["application/json"]["example"]


def test_the_examples_work_for_the_loaded_model(pump_server):
    schema = pump_server.http.get("/openapi.json").json()
    answer = pump_server.http.post("/predict", json=example_of(schema, "/predict")).json()
    assert all(source["present"] for source in answer["predictions"][0]["sources"].values())
    inferred = pump_server.http.post(
        "/v2/models/pump/infer", json=example_of(schema, "/v2/models/{name}/infer")
    )
    assert inferred.json()["outputs"][0]["data"] == answer["predictions"][0]["belief"]
    assert schema["components"]["schemas"]["Prediction"]["required"] == list(answer["predictions"][0])


def test_model_describes_what_a_caller_needs(pump_server):
    described = pump_server.http.get("/model").json()
    assert described["classes"] == ["leak", "ok", "worn"]
    columns = {view["name"]: [column["name"] for column in view["columns"]] for view in described["views"]}
    assert columns["process"] == ["temp", "pressure", "line", "running"]
    assert {"name", "version", "recipe", "guarantees", "provider"} <= described.keys()
    assert pump_server.predict(described["example"]).status_code == 200


def test_only_examples_that_fit_the_model_are_offered(model_path, tmp_path):
    examples = [
        {"title": "Fits", "instance": {"left": [1, 2, 3]}},
        {"title": "Stale", "instance": {"x": [1]}},
    ]
    (tmp_path / "examples.json").write_text(json.dumps(examples))
    with Server(model_path, env={"DEMUR_EXAMPLES": str(tmp_path / "examples.json")}) as server:
        assert server.http.get("/model").json()["examples"] == examples[:1]
