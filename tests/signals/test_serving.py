"""Signals through a real server: both clients, /v2, and the store."""

import asyncio

import numpy as np
import polars as pl
import pytest
import tritonclient.http as triton

import demur
from demur_model.instances import to_tensors
from demur_training.data.loading import load_labelled, load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from tests.support.motors import instances
from tests.support.server import PATIENCE, Server, wait_for

QUIET = Reporter(quiet=True)
SUFFIXES = ("parquet", "csv", "jsonl")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "demur.db"


@pytest.fixture(scope="module")
def server(motor_path, store):
    with Server(motor_path, "--store", str(store), env={"DEMUR_AUDIT_SHARE": "1"}) as running:
        yield running


@pytest.fixture(scope="module")
def rows(new_motors):
    """Six, of which the first has a dead vibration sensor, and the second has lost a reading."""
    rows = {name: values[:6].copy() for name, values in new_motors.items()}
    rows["vib"][0], rows["phases"][1, 2, 3] = 0.25, np.nan
    return rows


@pytest.fixture(scope="module")
def labelled(server, rows):
    with demur.Client(server.url) as client:
        ids = [each.prediction_id for each in client.predict(pl.DataFrame(rows)).predictions]
        wait_for(lambda: server.http.get(f"/predictions/{ids[-1]}").is_success)
        client.feedback([{"prediction_id": i, "label": s} for i, s in zip(ids, rows["state"], strict=True)])
    return ids


@pytest.fixture(scope="module", autouse=True)
def exports(labelled, store):
    """Made before any other row is sent, which would leave most of the random sample without a label."""
    return {suffix: demur.export(store, output=store.with_suffix(f".{suffix}")).path for suffix in SUFFIXES}


def beliefs(answers):
    return [each.belief for each in answers.predictions]


def test_both_clients_send_channels_as_readings_and_not_as_a_picture(server, motor_model, rows):
    async def ask():
        async with demur.AsyncClient(server.url) as client:
            return await client.predict(instances(rows))

    with demur.Client(server.url) as client:
        found = [client.predict(instances(rows)), client.predict(pl.DataFrame(rows)), asyncio.run(ask())]
    for answers in found:
        np.testing.assert_allclose(beliefs(answers), beliefs(motor_model.predict(instances(rows))), atol=1e-4)


@pytest.mark.parametrize("binary", [True, False])
def test_v2_takes_the_tensor(server, motor_model, rows, binary):
    tensors = to_tensors(motor_model.manifest.views, instances(rows))
    inputs = [
        triton.InferInput(name, list(tensor.shape), "FP32").set_data_from_numpy(tensor, binary)
        for name, tensor in tensors.items()
        if name != "views_present"
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}", network_timeout=PATIENCE) as client:
        belief = client.infer("motor", inputs).as_numpy("belief")
    np.testing.assert_allclose(belief, motor_model.run(tensors)["belief"], atol=1e-4)


def test_a_stored_prediction_is_explained_from_its_readings(server, labelled):
    record = server.http.get(f"/predictions/{labelled[0]}", params={"explain": True})
    assert "vib is a flat line at 0.25" in record.text


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_export_reads_as_the_rows_that_were_sent(exports, motor_model, rows, tmp_path, suffix):
    path = exports[suffix]
    alone = load_labelled(path, motor_model.manifest, reporter=QUIET).tensors(np.arange(6))
    np.savez(tmp_path / "old.npz", **rows)
    selection = Selection(
        "state", {"features": ["temp"]}, signals={"vibration": ["vib"], "current": ["phases"]}
    )
    joined = load_training([tmp_path / "old.npz", path], selection, reporter=QUIET).tensors(np.arange(6, 12))
    for name, sent in to_tensors(motor_model.manifest.views, instances(rows)).items():
        np.testing.assert_array_equal(alone[name], sent)
        np.testing.assert_array_equal(joined[name], sent)
