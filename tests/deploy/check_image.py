"""Run by .ci/check-image and not by `make test`, because the GPU target downloads over a gigabyte."""

import json
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from demur import demo
from tests.deploy.builder import Builder, terminate
from tests.support.postgres import Postgres
from tests.support.server import free_port, wait_for

pytestmark = pytest.mark.timeout(1800)

LOAD_CUDA = """
import ctypes, json, onnxruntime
from onnxruntime.capi.build_and_package_info import cuda_version
onnxruntime.preload_dlls()
runtime = ctypes.c_int()
ctypes.CDLL("libcudart.so.13").cudaRuntimeGetVersion(ctypes.byref(runtime))
print(json.dumps([cuda_version, runtime.value, open("/proc/self/maps").read()]))
"""


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def builder():
    # Not under pytest's own folder, which the image's user may not enter.
    with tempfile.TemporaryDirectory() as workspace:
        Path(workspace).chmod(0o755)
        yield Builder(Path(workspace))


@pytest.fixture(scope="module")
def image(builder, target):
    return builder.build(target)


def output(image, *command, **variables):
    process = image.start(command, **variables)
    text = process.communicate()[0].decode()
    assert process.returncode == 0, text
    return text


@contextmanager
def container(image, **variables):
    """The image's own command, moved to loopback, once the image's own health check passes."""
    variables |= {"DEMUR_HOST": "127.0.0.1", "DEMUR_PORT": str(free_port())}

    def is_healthy():
        with image.start(image.health_check, **variables) as check:
            return check.wait() == 0

    assert not is_healthy()
    with image.start(image.command, **variables) as process:
        try:
            wait_for(lambda: process.poll() is not None or is_healthy(), seconds=120)
            with httpx.Client(base_url=f"http://127.0.0.1:{variables['DEMUR_PORT']}") as client:
                yield client
        finally:
            terminate(process)
        assert process.wait(60) == 0
    assert not is_healthy()


def test_it_serves_the_demo_and_stops_on_a_signal(image, target):
    assert image.user.split(":")[0] not in ("0", "root")
    assert image.variables["DEMUR_HOST"] == "0.0.0.0"
    examples = json.loads(demo.EXAMPLES.read_text())
    with container(image) as client:
        answer = client.post(
            "/predict", json={"instances": [example["instance"] for example in examples[:2]]}
        )
        assert [prediction["abstain"] for prediction in answer.json()["predictions"]] == [False, True]
        assert client.get("/model").json()["examples"] == examples
        assert client.get("/playground/page.js").status_code == 200
        wanted = re.search(r"^demur_gpu_wanted\S* (\S+)", client.get("/metrics").text, re.MULTILINE)[1]
        assert float(wanted) == (target == "gpu")


def test_it_runs_workers_and_the_traffic_command_behind_a_key(image):
    with container(image, DEMUR_WORKERS="2", DEMUR_API_KEYS="secret") as client:
        assert client.get("/model").status_code == 401
        command = ("demur", "traffic", "--duration=1", f"--url={client.base_url}")
        assert " 0 failed" in output(image, *command, DEMUR_API_KEYS="secret")


def test_it_keeps_a_store_and_has_the_driver_for_postgresql(image):
    assert image.variables["SQLITE_TMPDIR"] == "/store"
    with Postgres() as postgres:
        for store in ("/store/demur.db", postgres.new_database()):
            with container(image, DEMUR_STORE=store) as client:
                assert client.post("/predict", json={"instances": [{}]}).json()["predictions"][0][
                    "prediction_id"
                ]


def test_it_holds_the_right_runtime_and_no_torch(image, target):
    listing = "from importlib.metadata import distributions as d; print(*(each.name for each in d()))"
    packages = set(output(image, "python", "-c", listing).split())
    assert packages & {"torch", "onnxruntime", "onnxruntime-gpu"} == {
        "onnxruntime-gpu" if target == "gpu" else "onnxruntime"
    }
    if target == "cpu":
        assert not [name for name in packages if name.startswith("nvidia")]
    else:
        check_cuda_libraries(image)


def check_cuda_libraries(image):
    built_for, runtime, loaded = json.loads(output(image, "python", "-c", LOAD_CUDA))
    assert built_for == f"{runtime // 1000}.{runtime % 1000 // 10}"
    provider = output(image, "find", "/opt/demur", "-name", "libonnxruntime_providers_cuda.so").strip()
    linked = set(re.findall(r"^\s*(libcu\S+)", output(image, "ldd", provider), re.MULTILINE))
    assert "libcudart.so.13" in linked
    # cuDNN is opened on first use, and the driver's library alone comes from the host.
    for library in (linked | {"libcudnn.so.9"}) - {"libcuda.so.1"}:
        assert re.search(rf"/opt/demur/\S+/{library}", loaded), library
