import asyncio
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from demur_model.errors import InstanceError, SettingsError
from demur_model.runtime import Model
from demur_service.client import AsyncClient, Client, errors
from tests.service.votes import read_status, send_instances, vote
from tests.support.server import free_port, wait_for


def call(url, instances, **options):
    with Client(url, **options) as client:
        return client.predict(instances)


def call_async(url, instances, **options):
    async def run():
        async with AsyncClient(url, **options) as client:
            return await client.predict(instances)

    return asyncio.run(run())


both_clients = pytest.mark.parametrize("predict", [call, call_async])


@pytest.fixture
def proxy():
    """A stand-in for a proxy, which gives the (status, Retry-After) pairs in `script` in turn."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, retry_after = server.script.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(b"<html>")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@both_clients
def test_numpy_input_gets_the_same_typed_answer_as_in_process(pump_server, pump_model, predict):
    process = {"temp": np.float32(71.5), "pressure": np.nan, "line": np.str_("B"), "running": np.True_}
    instances = [
        {"_id": np.int64(7), "vibration": np.array([0.1, np.nan, 1, 2], np.float32), "process": process},
        {"vibration": np.full(4, np.nan), "audio": np.arange(6)[::2]},
        {"audio": (1, None, float("nan")), "process": np.array([70, 2e5, "A", False], object)},
        {"audio": float("nan")},
    ]
    answer = predict(pump_server.url + "/", instances)
    assert answer.predictions == Model.load(pump_model).predict(instances).predictions
    assert (answer.model.name, answer.predictions[0].id) == ("pump", 7)


@both_clients
@pytest.mark.parametrize("view", [[1, np.inf, 0], [1, 0], {1, 2, 3}, np.zeros((1, 3)) + 0.5])
def test_a_bad_instance_raises_what_it_would_in_process(votes_server, predict, view):
    with pytest.raises(InstanceError, match="instance 1, view 'left'"):
        predict(votes_server.url, [vote(1), {"left": view}])


def test_keys_timeouts_and_overload_have_their_own_errors(faulty_server, faults, pool):
    server = faulty_server(max_queue=1)
    held = faults.stall(lambda: send_instances(server, vote(1)))
    for predict in (call, call_async):
        with pytest.raises(errors.OverloadedError) as raised:
            predict(server.url, [vote(1)], retries=0)
        assert raised.value.status == 503
        assert raised.value.request_id in server.log
    patient = [pool.submit(predict, server.url, [vote(3)], retries=20) for predict in (call, call_async)]
    wait_for(lambda: server.metric("demur_requests_total", status="503") >= 4)
    faults.release()
    assert read_status(held) == 200
    assert [request.result().predictions[0].vacuity for request in patient] == [0.25, 0.25]

    server = faulty_server(api_keys="k")
    with pytest.raises(errors.AuthenticationError):
        call(server.url, [vote(1)], api_key="wrong")
    assert call(server.url, [vote(1)], api_key="k\n").predictions
    faults.stall(lambda: pool.submit(call, server.url, [vote(1)], api_key="k"))
    for predict in (call, call_async):
        with pytest.raises(errors.ServiceTimeoutError):
            predict(server.url, [vote(1)], api_key="k", timeout=0.2)


def test_retries_are_bounded_and_wait_as_long_as_asked(proxy, pauses):
    proxy.script = [(503, "7"), (429, formatdate(time.time() + 3000)), (502, "soon"), (503, "1"), (200, "")]
    with pytest.raises(errors.OverloadedError):
        call(proxy.url, [], retries=3, timeout=3600)
    assert proxy.script == [(200, "")]
    assert 7 <= pauses[0] <= 7.2
    assert 2800 < pauses[1] < 3001
    assert 0.4 <= pauses[2] <= 0.8


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((503, "3600"), errors.OverloadedError),
        ((504, "1"), errors.ServiceTimeoutError),
        ((413, "1"), errors.InvalidRequestError),
        ((500, "1"), errors.ServiceError),
        ((200, ""), errors.ServiceError),
    ],
)
def test_what_a_retry_would_not_mend_is_raised_at_once(proxy, pauses, answer, kind):
    proxy.script = [answer]
    with pytest.raises(kind) as raised:
        call(proxy.url, [])
    assert (type(raised.value), raised.value.status, pauses) == (kind, answer[0], [])


def test_a_closed_port_is_tried_again_and_then_named(pauses):
    port = free_port()
    with pytest.raises(errors.ServiceUnreachableError, match=f"{port} can't be reached"):
        call(f"http://127.0.0.1:{port}", [], retries=2)
    assert len(pauses) == 2


@pytest.mark.parametrize("options", [{"url": "localhost:8000"}, {"retries": -1}, {"api_key": "a\nb"}])
def test_bad_options_are_refused(options):
    with pytest.raises(SettingsError):
        Client(**{"url": "http://127.0.0.1:1", **options})


def test_the_client_loads_no_runtime_and_no_server():
    code = "import sys, demur_service.client; print({'numpy', 'onnxruntime', 'fastapi'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
