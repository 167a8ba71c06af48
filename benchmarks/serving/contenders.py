"""Starting each server on loopback, on its cores, and loading it with wrk from the last core."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

HERE = Path(__file__).parent
PEERS = "benchmarks.serving.peers"
CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, LOAD_CORE = CORES[0], CORES[-1]

DEMUR, TUTORIAL = "Demur", "Tutorial FastAPI app"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Contender:
    name: str
    command: list
    port: int
    env: dict = field(default_factory=dict)
    takes_tensors: bool = False

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/" + ("v2/models/m/infer" if self.takes_tensors else "predict")

    def body(self, instance):
        if not self.takes_tensors:
            return json.dumps({"instances": [instance]})
        tensors = [
            {"name": view, "shape": [1, len(cells)], "datatype": "FP32", "data": cells}
            for view, cells in instance.items()
        ]
        return json.dumps({"inputs": tensors})

    def answer(self, instance):
        headers = {"Content-Type": "application/json"}
        response = httpx.post(
            self.url, content=self.body(instance), headers=headers, trust_env=False, verify=False
        )
        body = response.raise_for_status().json()
        return json.loads(body["outputs"][0]["data"][0]) if self.takes_tensors else body

    @contextmanager
    def running(self, model, instance, folder, cores=1):
        """Sets `ready_seconds`: from the start of the process to its first answer."""
        path = os.pathsep.join([str(HERE.parents[1]), os.environ.get("PYTHONPATH", "")])
        env = {"MODEL": str(model), "PYTHONPATH": path, "ORT_DISABLE_TELEMETRY": "1"}
        log, started = folder / f"{self.port}.log", time.perf_counter()
        with log.open("w") as output:
            self.process = psutil.Popen(
                ["taskset", "-c", ",".join(map(str, CORES[:cores])), *map(str, self.command)],
                env=os.environ | env | self.env,
                cwd=folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            while not self._answers(instance):
                if self.process.poll() is not None or time.perf_counter() - started > 120:
                    raise SystemExit(f"{self.name} didn't start:\n{log.read_text()}")
                time.sleep(0.02)
            self.ready_seconds = time.perf_counter() - started
            yield self
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def megabytes(self):
        """The peak resident memory of its processes, added up."""
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self._processes())
        return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024 / 1e6

    def load(self, bodies, connections, seconds, may_refuse=False):
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "-s", HERE / "requests.lua"]
        command = ["taskset", "-c", LOAD_CORE, "wrk", *options, self.url, "--", bodies]
        before = self._cpu_seconds()
        result = json.loads(subprocess.check_output(list(map(str, command))).splitlines()[-1])
        result["cpu_us"] = (self._cpu_seconds() - before) * 1e6 / max(1, result["requests"])
        if result["failures"] and not may_refuse:
            raise SystemExit(f"{self.name} failed some requests.")
        return result

    def _processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def _cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def _answers(self, instance):
        with suppress(httpx.HTTPError):
            return self.answer(instance)


def demur(model, name=DEMUR, workers=None, checkout=None):
    port = free_port()
    command = [sys.executable, "-m", "demur", "serve", model, "--port", port]
    command += ["--workers", workers] if workers else []
    return Contender(name, command, port, imports_from(checkout) if checkout else {})


def imports_from(checkout):
    roots = (str(checkout.resolve() / root) for root in ("", "model", "service", "training"))
    return {"PYTHONPATH": os.pathsep.join(roots)}


def tutorial():
    port = free_port()
    options = ["--port", port, "--no-access-log"]
    return Contender(TUTORIAL, [sys.executable, "-m", "uvicorn", f"{PEERS}.tutorial:app", *options], port)


def mosec(environments, batch, workers=1):
    port = free_port()
    options = ["--address", "127.0.0.1", "--port", port, "--log-level", "error"]
    command = [_environment(environments, "mosec") / "python", "-m", f"{PEERS}.with_mosec", *options]
    name = _batched("mosec", batch) + f", {workers} workers" * (workers > 1)
    return Contender(name, command, port, {"BATCH": str(batch), "WORKERS": str(workers)})


def mlserver(environments, batch, folder):
    port = free_port()
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    batching = {"max_batch_size": batch, "max_batch_time": 0.001} if batch > 1 else {}
    files = {
        # On one core, its pool of workers would only add a hop.
        "settings.json": {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports},
        "model-settings.json": {"name": "m", "implementation": f"{PEERS}.with_mlserver.Runtime", **batching},
    }
    (home := folder / f"mlserver-{batch}").mkdir()
    for name, settings in files.items():
        (home / name).write_text(json.dumps(settings))
    command = [_environment(environments, "mlserver") / "mlserver", "start", home]
    return Contender(_batched("MLServer", batch), command, port, takes_tensors=True)


def _batched(name, batch):
    return f"{name}, batches of {batch}" if batch > 1 else f"{name}, unbatched"


def _environment(environments, peer):
    """The folder of programs of the peer's own virtual environment, which is made on first use."""
    home = environments / peer
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        requirements = HERE / "peers" / f"requirements-{peer}.txt"
        # The pip that comes with Python 3.11 can't resolve MLServer's dependencies.
        install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", home, "-r", requirements]
        subprocess.run(install, check=True)
        (home / "installed").touch()
    return home / "bin"
