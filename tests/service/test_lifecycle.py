import json
import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import onnx
import psutil
import pytest

from demur_model import devices, names
from demur_model.errors import SettingsError
from demur_service.process.server import default_workers
from demur_service.settings import Settings
from tests.service.votes import assert_answers, open_request, read_status, send_instances, vote
from tests.support.programs import ROOT
from tests.support.server import PATIENCE, Server, wait_for

without_gpu = pytest.mark.skipif(not devices.driver_obstacle(), reason="this machine has a GPU")


def refusal_at_start(*arguments):
    command = [sys.executable, "-m", "demur", "serve", "--port", "0", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    [sentence] = result.stderr.splitlines()
    return sentence


def workers_of(server):
    pids = {int(pid) for pid in re.findall(r'"pid": (\d+), "message": "Loaded', server.log)}
    return [child for child in psutil.Process(server.process.pid).children() if child.pid in pids]


def fresh_status(server, path):
    try:
        return httpx.get(server.url + path, timeout=PATIENCE, trust_env=False).status_code
    except httpx.TransportError:
        return None


@pytest.mark.parametrize("workers", [1, 2])
def test_a_damaged_file_is_refused_in_one_sentence(model_path, workers):
    model_path.write_bytes(model_path.read_bytes()[:500])
    assert "votes.onnx is damaged" in refusal_at_start(model_path, "--workers", workers)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [({}, "not a Demur model"), ({names.MANIFEST_KEY: '{"format_version": 99}'}, "upgrade Demur")],
)
def test_a_foreign_or_newer_file_is_refused_in_one_sentence(model_path, metadata, cause):
    graph = onnx.load(model_path)
    onnx.helper.set_model_props(graph, metadata)
    onnx.save(graph, model_path)
    assert cause in refusal_at_start(model_path)


def test_a_port_in_use_is_named(model_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in refusal_at_start(model_path, "--port", port)


@without_gpu
def test_cuda_is_refused_without_a_gpu(model_path):
    assert "can't run on CUDA" in refusal_at_start(model_path, "--device", "cuda")


@without_gpu
def test_auto_says_what_it_chose_and_why(votes_server):
    described = votes_server.http.get("/model").json()
    assert described["provider"] == devices.CPU
    assert f"on {devices.CPU}: {described['provider_reason']}" in votes_server.log
    assert re.search("NVIDIA|CUDA", described["provider_reason"])


def test_options_outrank_variables_and_a_service_link_is_ignored(monkeypatch):
    for name, value in {"MODEL": "a.onnx", "NAME": "b", "WORKERS": "3", "PORT": "tcp://10.0.0.1:80"}.items():
        monkeypatch.setenv(f"DEMUR_{name}", value)
    settings = Settings.from_options(model=None, name="c", workers=None)
    assert (str(settings.model), settings.model_name, settings.workers, settings.port) == (
        "a.onnx",
        "c",
        3,
        8000,
    )


@pytest.mark.parametrize(("name", "value"), [("MAX_QUEUE", "0"), ("DEVICE", "gpu"), ("API_KEYS", " , ")])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"DEMUR_{name}", value)
    with pytest.raises(SettingsError, match=f"^DEMUR_{name} is invalid"):
        Settings.from_options(model="a.onnx")


def test_only_small_models_get_a_worker_for_each_allotted_core(model_path, media_model):
    def workers(cores, model=model_path, **others):
        return default_workers(Settings(model=model, device="cpu", **others), cores)

    assert [workers(cores) for cores in (None, 1, 3, 64)] == [1, 1, 3, 8]
    assert workers(2, model_path.parent) == 2
    assert [workers(2, media_model), workers(2, store="a.db"), workers(2, threads=2)] == [1] * 3
    assert workers(2, model_path.with_name("absent.onnx")) == 1


def test_a_name_that_is_not_utf_8_can_be_sent():
    assert Settings(model=os.fsdecode(b"caf\xe9.onnx")).model_name == "caf?"


def test_the_manual_lists_every_setting():
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("serving.md", "store.md"))
    listed = re.findall(r"DEMUR_(\w+)", "".join(re.findall(r"^\| `DEMUR_[^|]+", manual, re.MULTILINE)))
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_every_accepted_request(faulty_server, faults, workers):
    server = faulty_server(workers=workers)
    accepted = [faults.stall(lambda: send_instances(server, *[vote(1)] * 600))]
    accepted += [send_instances(server, vote(1)) for _ in range(5)]
    body = json.dumps({"instances": [vote(1)]}).encode()
    uploading = open_request(server, f"Content-Length: {len(body)}", "Expect: 100-continue")
    assert b"100 Continue" in uploading.recv(100)
    wait_for(lambda: server.metric("demur_requests_in_progress") == 6)
    server.process.terminate()
    wait_for(lambda: fresh_status(server, "/healthz") is None)
    uploading.sendall(body)
    faults.release()
    assert list(map(read_status, [*accepted, uploading])) == [200] * 7
    assert server.process.wait(PATIENCE) == 0


def test_while_draining_it_is_unready_but_answers_and_ctrl_c_ends_the_wait(model_path):
    with Server(model_path, env={"DEMUR_DRAIN_SECONDS": "1000"}) as server:
        server.process.terminate()
        wait_for(lambda: fresh_status(server, "/readyz") == 503)
        assert [fresh_status(server, path) for path in ("/healthz", "/v2/health/ready")] == [200, 400]
        wait_for(lambda: server.predict(vote(1)).headers.get("connection") == "close")
        assert_answers(server.predict(vote(1)), 1)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0
        assert "Traceback" not in server.log


def test_workers_share_counts_and_outlive_a_death_and_a_damaged_file_but_not_their_supervisor(model_path):
    def ask_only(worker, count):
        others = [other for other in workers_of(server) if other != worker]
        for other in others:
            other.suspend()
            wait_for(lambda other=other: other.status() == psutil.STATUS_STOPPED)
        try:
            assert read_status(send_instances(server, *[vote(3)] * count)) == 200
        finally:
            for other in others:
                other.resume()

    env = {"DEMUR_LOG_FORMAT": "json", "TMPDIR": os.fspath(model_path.parent)}
    with Server(model_path, "--workers", "2", env=env) as server:
        server.http.headers["Connection"] = "close"
        first, second = workers_of(server)
        ask_only(first, 1)
        ask_only(second, 10)
        assert server.metric("demur_predictions_total") == 11

        model_path.write_bytes(b"half")
        wait_for(lambda: server.log.count("Reload failed") >= 2)
        first.kill()
        [third] = wait_for(lambda: set(workers_of(server)) - {first, second})
        ask_only(third, 100)
        assert server.metric("demur_predictions_total", abstain="false") == 111
        assert server.metric("demur_class_predictions_total", **{"class": "a"}) == 111
        assert server.metric("demur_request_duration_seconds_count") == 3
        assert server.metric("demur_model_last_reload_successful") == 0

        server.process.kill()
        wait_for(lambda: fresh_status(server, "/healthz") is None)
