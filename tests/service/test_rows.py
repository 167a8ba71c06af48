import numpy as np
import polars as pl
import pytest

from demur_model.errors import InstanceError
from demur_model.runtime import Model
from demur_service.client import Client
from tests.service.test_client import both_clients
from tests.support.pumps import pump_instances, pump_table


@pytest.fixture(scope="module")
def table():
    table = pump_table(300, seed=5).with_row_index("_id")
    return table.with_columns(temp=pl.when(pl.col("_id") != 1).then("temp"), when=pl.date(2026, 1, 2))


@pytest.mark.parametrize("count", [2, 300])
def test_rows_get_the_answers_of_their_instances(pump_server, table, count):
    table = table.head(count).drop("when")
    expected = pump_server.predict(*pump_instances(table)).json()["predictions"]
    found = pump_server.http.post("/predict", json={"rows": table.to_dicts()}).json()["predictions"]
    assert [prediction.pop("_id") for prediction in found] == list(range(count))
    assert found == expected


def test_an_absent_column_is_named(pump_server, table):
    response = pump_server.http.post("/predict", json={"rows": table.drop("when", "mic_1").to_dicts()})
    assert response.status_code == 422
    assert response.json()["detail"].startswith("row 0: column 'mic_1' is absent")


def test_a_body_has_instances_or_rows(pump_server):
    assert pump_server.http.post("/predict", json={"rows": [], "instances": []}).status_code == 422
    assert pump_server.http.post("/predict", json={"rows": []}).json()["predictions"] == []


def test_the_documented_row_works(pump_server):
    columns = pump_server.http.get("/openapi.json").json()["components"]["schemas"]["Row"]["properties"]
    row = {name: column["examples"][0] for name, column in columns.items()}
    assert pump_server.http.post("/predict", json={"rows": [row]}).status_code == 200


@both_clients
@pytest.mark.parametrize("as_frame", [pl.DataFrame, pl.DataFrame.to_pandas])
def test_a_dataframe_is_answered_as_in_process(pump_server, pump_model, table, predict, as_frame):
    model = Model.load(pump_model)
    expected = model.predict(pump_instances(table)).to_polars().insert_column(0, table["_id"])
    for answer in (predict(pump_server.url, as_frame(table)), model.predict(as_frame(table))):
        assert answer.to_polars().equals(expected)
    with pytest.raises(InstanceError, match="column 'temp' is absent"):
        predict(pump_server.url, as_frame(table.drop("temp")))


def test_explanations_come_only_when_asked_for(pump_server, pump_model):
    instances = [{"audio": np.array([1e4, 0, 0])}] * 300
    with Client(pump_server.url) as client:
        assert "explanation" not in client.predict(instances[:1]).model_dump()["predictions"][0]
        found = client.predict(instances, explain=True)
    assert found.predictions == Model.load(pump_model).predict(instances, explain=True).predictions
    assert "mic_0 is 10000" in found.predictions[-1].explanation.text
