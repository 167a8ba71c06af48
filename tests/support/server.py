"""A real `demur serve` process on loopback."""

import multiprocessing
import os
import re
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

PATIENCE = 90
_COUNTS = ("_total", "_count", "_sum", "_bucket")
_FORKS = multiprocessing.get_context("forkserver")
_PRELOADED = "process.worker http.store_routes store.migrations fallback.cascade"
_FORKS.set_forkserver_preload(
    [__name__, "demur.cli", "psycopg", *(f"demur_service.{name}" for name in _PRELOADED.split())]
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=PATIENCE):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s")
        time.sleep(0.02)
    return result


def _series(sample):
    return sample.name, *sample.labels.items()


class _Fork(_FORKS.Process):
    """`python -m MODULE ...`, with as much of `Popen` as tests use.

    It is forked from a process that has done the imports, which are most of a server's start.
    """

    def __init__(self, command, env, log):
        super().__init__()
        self._job = command, env, log
        self.start()

    def run(self):
        sys.argv, env, log = self._job
        os.environ.clear()
        os.environ.update(env)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        runpy.run_module(sys.argv[0], run_name="__main__")

    def poll(self):
        return self.exitcode

    def wait(self, timeout):
        self.join(timeout)
        assert self.exitcode is not None, f"it still runs after {timeout} s"
        return self.exitcode

    def send_signal(self, number):
        if self.exitcode is None:
            with suppress(ProcessLookupError):  # the fork server has reaped it, and not yet said so
                os.kill(self.pid, number)


class Server:
    """`with Server(model, "--workers", "2", env={"DEMUR_API_KEYS": "k"}) as server: ...`

    It is ready when the constructor returns. `module` is what `python -m` runs, and `launcher`
    a command that ends by becoming the rest of its arguments. A test's server is a fork, unless it has a
    launcher, workers of its own or other libraries to load.
    """

    def __init__(self, model, *options, env=None, port=0, module="demur", launcher=()):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("DEMUR_")}
        self._log_start, self._earlier_counts = 0, {}
        self.path = Path(model)
        self._log = tempfile.NamedTemporaryFile("a+b")  # noqa: SIM115
        command = [module, "serve", str(model), "--port", str(port), *map(str, options)]
        env = {"DEMUR_DRAIN_SECONDS": "0", "DEMUR_WORKERS": "1", **(env or {})}
        has_workers = env["DEMUR_WORKERS"] != "1" or re.search("--workers[ =](?!1)", " ".join(command))
        if launcher or has_workers or "LD_LIBRARY_PATH" in env or "PYTEST_VERSION" not in os.environ:
            whole = [*launcher, sys.executable, "-m", *command]
            self.process = subprocess.Popen(whole, env=inherited | env, stdout=self._log, stderr=self._log)
        else:
            self.process = _Fork(command, inherited | env, self._log.name)
        try:
            self.url = wait_for(self._announced_url)
        except BaseException:
            self.stop()
            self._log.close()
            raise
        self.port = int(self.url.rpartition(":")[2])
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, limits=limits, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()
        self.http.close()
        self._log.close()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 2**26, self._log_start).decode()

    @property
    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status")
        if not status.exists():
            pytest.skip("only Linux tells another process's peak memory")
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024

    def predict(self, *instances, **options):
        return self.http.post("/predict", json={"instances": instances}, **options)

    def samples(self):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, /, **labels):
        """The sum of the series that have this name and these labels."""
        found = [
            each for each in self.samples() if each.name == name and labels.items() <= each.labels.items()
        ]
        assert found, f"no series {name} {labels}"
        return sum(each.value - self._earlier_counts.get(_series(each), 0) for each in found)

    def afresh(self):
        """For a shared server: `log` and the counters of `metric` start from now."""
        counts = (each for each in self.samples() if each.name.endswith(_COUNTS))
        self._earlier_counts = {_series(each): each.value for each in counts}
        self._log_start = os.fstat(self._log.fileno()).st_size
        return self

    def stop(self):
        """Send SIGTERM, wait, and return the exit status."""
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def _announced_url(self):
        if found := re.search(r"Serving on (http://[\w.:]+)", self.log):
            return found[1]
        assert self.process.poll() is None, f"the server exited:\n{self.log}"
        return None
