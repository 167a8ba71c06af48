"""The application runs in this process, so that a test can shrink its limits and make a step fail."""

import time

import pytest

import demur
from demur_model.errors import StoreError
from demur_service.http.store_routes import feedback
from demur_service.store import labels
from tests.service.test_create_app import stock_uvicorn
from tests.support.voting_model import voting_model

ROW = {"left": [9, 0, 0]}
DEADLINE = 4


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    (model := tmp_path_factory.mktemp("long") / "votes.onnx").write_bytes(voting_model())
    app = demur.create_app(model, store=model.with_suffix(".db"), deadline_seconds=DEADLINE)
    with stock_uvicorn(app) as client:
        yield client


@pytest.fixture
def give(http, monkeypatch, request):
    """Labels three `_id`s of four predictions each, in three steps. Gives the reply and how many took."""
    monkeypatch.setattr(labels, "_PREDICTIONS_AT_ONCE", 4)
    monkeypatch.setattr(labels, "_PREDICTIONS_A_STEP", 4)
    ids = [f"{request.node.name}-{number}" for number in range(3)]
    http.post("/predict", json={"instances": [ROW | {"_id": name} for name in ids * 4]}).raise_for_status()

    def send():
        reply = http.post("/feedback", json={"labels": [{"_id": name, "label": "a"} for name in ids]})
        http.post("/reviews/release", json={"lease": "none"})  # it waits for a transaction that still runs
        found = (http.get("/predictions", params={"_id": name, "labelled": True}).json() for name in ids)
        return reply, sum(len(each["predictions"]) for each in found)

    return send


def test_each_step_has_a_transaction_of_its_own(give, monkeypatch):
    write, transactions = labels.write, []

    def noting(connection, **rest):
        transactions.append(connection.get_transaction())
        return write(connection, **rest)

    monkeypatch.setattr(labels, "write", noting)
    reply, labelled = give()
    assert (reply.json(), labelled) == ({"accepted": 3, "changed": 12, "new_classes": []}, 12)
    assert len(set(transactions)) == 3


def test_one_that_misses_its_deadline_is_not_stored(give, monkeypatch):
    write = labels.write
    monkeypatch.setattr(
        labels, "write", lambda *given, **rest: (write(*given, **rest), time.sleep(DEADLINE))[0]
    )
    reply, labelled = give()
    assert (reply.status_code, labelled) == (503, 0)


def test_a_failure_between_steps_is_named_and_sending_again_mends_it(give, monkeypatch):
    write = labels.write

    def failing(connection, cases, lease):
        if cases[0].position == 2:
            raise StoreError("The disk is full.")
        return write(connection, cases, lease)

    monkeypatch.setattr(labels, "write", failing)
    reply, labelled = give()
    assert (reply.status_code, labelled, "the first 2 labels" in reply.text) == (503, 8, True)
    monkeypatch.setattr(labels, "write", write)
    reply, labelled = give()
    assert (reply.json()["changed"], labelled) == (4, 12)


def test_too_many_predictions_are_refused(give, monkeypatch):
    monkeypatch.setattr(feedback, "_MOST_PREDICTIONS", 11)
    reply, labelled = give()
    assert (reply.status_code, labelled, "name 12 predictions" in reply.text) == (422, 0, True)
