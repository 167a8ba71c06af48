"""Requests that arrive in one turn of the server's loop, which is arranged by pausing its process."""

import json
import socket
from http.client import HTTPConnection

import psutil
import pytest

from tests.service.votes import vote, write_model
from tests.support.server import PATIENCE, Server, wait_for

KEY = {"Authorization": "Bearer key"}
PLACES = 20


@pytest.fixture(scope="module", params=["alone", "with a store"])
def server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    env = {"DEMUR_API_KEYS": "key", "DEMUR_MAX_QUEUE": str(PLACES), "DEMUR_MAX_INSTANCES": "5"}
    env["DEMUR_MAX_BODY_BYTES"] = "1000"
    env |= (
        {"DEMUR_STORE": str(folder / "store.db"), "DEMUR_REVIEW_KEYS": "key"}
        if request.param != "alone"
        else {}
    )
    with Server(write_model(folder / "votes.onnx"), env=env) as started:
        started.http.headers.update(KEY)
        started.has_store = "DEMUR_STORE" in env
        yield started


def together(server, requests):
    """Each request is a body and its headers. Gives each one's status, headers and body."""
    connections = [HTTPConnection("127.0.0.1", server.port, PATIENCE) for _ in requests]
    process = psutil.Process(server.process.pid)
    try:
        for connection in connections:
            connection.request("POST", "/predict", json.dumps({"instances": [vote(1)] * 5}), KEY)
            connection.getresponse().read()
            connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server.afresh()
        process.suspend()
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        for connection, (body, headers) in zip(connections, requests, strict=True):
            connection.request("POST", "/predict", json.dumps(body), headers)
        process.resume()
        answers = [connection.getresponse() for connection in connections]
        return [(each.status, each.headers, json.load(each)) for each in answers]
    finally:
        process.resume()
        for connection in connections:
            connection.close()


def without_ids(body):
    return [{**each, "prediction_id": None} for each in body.get("predictions", [])] or body


def test_each_gets_what_it_would_get_alone(server):
    row = {"left_0": 9, "left_1": 0, "left_2": "1,5", "right_0": None, "right_1": 1, "right_2": 0, "other": 1}
    bodies = [
        {"instances": [vote(1, _id="first"), vote(2)]},
        {"rows": [row | {"_id": 7}]},
        {"instances": [{"left": [1]}]},
        {"instances": [{"right": {"right_2": 3, "right_1": None, "right_0": 0}}, {}]},
        {"instances": [vote(4)], "explain": True},
        {"instances": [vote(1)] * 6},
        {"instances": []},
        {"instances": [vote(5, _id=[1.5])]},
        {"instances": [vote(1e39)]},
        {"instances": [vote(6)]},
        {"instances": [vote(6, _id="x" * 1000)]},
    ]
    requests = [(body, KEY | {"X-Request-ID": f"id-{number}"}) for number, body in enumerate(bodies)]
    requests += [
        (bodies[0], {"Authorization": "Bearer other"}),
        (bodies[0], KEY | {"Content-Encoding": "br"}),
    ]
    answers = together(server, requests)
    assert [status for status, *_ in answers] == [
        200,
        200,
        422,
        200,
        200,
        413,
        200,
        200,
        422,
        200,
        413,
        401,
        415,
    ]
    assert server.metric("demur_predictions_total") == 8
    for (body, headers), (_, received, answer) in zip(requests[:-2], answers, strict=False):
        alone = server.http.post("/predict", content=iter([json.dumps(body).encode()]))  # in chunks
        assert without_ids(answer) == without_ids(alone.json())
        assert received["x-request-id"] == headers["X-Request-ID"]


def test_they_share_runs_and_each_is_counted_and_stored_as_its_own(server):
    answers = together(server, [({"instances": [vote(count)] * 2}, KEY) for count in range(PLACES)])
    counts = ("requests_total", "request_duration_seconds_count", "queue_duration_seconds_count")
    assert server.metric("demur_" + counts[0], route="/predict") == PLACES
    assert [server.metric("demur_" + name) for name in counts[1:]] == [PLACES] * 2
    assert server.metric("demur_batch_size_count") < PLACES
    for count, (_, _, answer) in enumerate(answers):
        assert [each["vacuity"] for each in answer["predictions"]] == pytest.approx([1 / (1 + count)] * 2)
        if server.has_store:
            stored = server.http.get("/predictions/" + answer["predictions"][1]["prediction_id"]).json()
            assert stored["instance"] == vote(count)


def test_those_past_the_queues_limit_are_refused(server):
    answers = together(server, [({"instances": [vote(1)]}, KEY)] * (PLACES + 5))
    refused = [headers["retry-after"] for status, headers, _ in answers if status == 503]
    assert refused == ["1"] * 5
    assert server.metric("demur_requests_total", status="503") == 5
    assert server.metric("demur_requests_in_progress") == 0
