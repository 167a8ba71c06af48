"""No GPU is needed: where CUDA would be, these tests put a session on the CPU."""

import os

import onnxruntime
import pytest
from typer.testing import CliRunner

from demur.cli import app
from demur_model import devices
from demur_model.cpu_limit import allotted_cores, usable_cores
from demur_model.errors import DeviceError
from demur_model.runtime import Model
from tests.support.pumps import pump_table
from tests.support.voting_model import voting_model


class StandIn:
    def __init__(self, content, spoil):
        self._session, self._spoil = devices.open_on_cpu(content, 1), spoil

    def run(self, names, inputs):
        belief, *others = self._session.run(names, inputs)
        return [self._spoil(belief), *others]


def stand_in_for_cuda(monkeypatch, spoil=lambda belief: belief):
    monkeypatch.setattr(devices, "open_on_cuda", lambda content, threads: StandIn(content, spoil))


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_threads_respect_a_container_limit(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    contents = {"proc/self/cgroup": membership} | {
        f"sys/fs/cgroup/{name}": text for name, text in files.items()
    }
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores
    for host_cores in (16, 32):
        monkeypatch.setattr(os, "cpu_count", lambda count=host_cores: count)
        assert allotted_cores(tmp_path) == (cores if cores < host_cores else None)


def test_a_silent_fallback_to_the_cpu_is_not_taken_for_cuda_and_tf32_is_off(monkeypatch):
    content, asked = voting_model(), {}
    session = devices.open_on_cpu(content, 1)

    def fall_back(content, options, providers, **_):
        asked.update(entry for entry in providers if isinstance(entry, tuple))
        return session

    monkeypatch.setattr(onnxruntime, "InferenceSession", fall_back)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [devices.CUDA, devices.CPU])
    monkeypatch.setattr(devices, "driver_obstacle", lambda: None)
    monkeypatch.setattr(devices, "_load_cuda_libraries", lambda: None)
    with pytest.raises(DeviceError, match="libraries can't be loaded"):
        Model(content, "votes", device="cuda")
    assert asked[devices.CUDA]["use_tf32"] == "0"


def test_cuda_counts_only_after_a_trial_run(monkeypatch):
    stand_in_for_cuda(monkeypatch)
    assert Model(voting_model(), "votes", device="auto").provider == devices.CUDA
    stand_in_for_cuda(monkeypatch, lambda belief: belief.no_kernel)
    fallen_back = Model(voting_model(), "votes", device="auto")
    assert fallen_back.provider == devices.CPU
    assert "trial run on the GPU failed" in fallen_back.provider_reason
    with pytest.raises(DeviceError, match="can't run on CUDA"):
        Model(voting_model(), "votes", device="cuda")


@pytest.mark.parametrize(("error", "status"), [(0, 0), (1e-3, 1), (float("nan"), 1)])
def test_check_device_tells_agreement_from_difference(monkeypatch, pump_model, tmp_path, error, status):
    stand_in_for_cuda(monkeypatch, lambda belief: belief + error)
    monkeypatch.setattr("demur_model.device_check._ROUND_SECONDS", 0)
    pump_table(50).write_csv(tmp_path / "rows.csv")
    for data, rows in (([], "1,024"), ([str(tmp_path / "rows.csv")], "50")):
        result = CliRunner().invoke(app, ["check-device", str(pump_model), *data])
        assert result.exit_code == status
        assert f"CUDA {'DISAGREES' if status else 'agrees'} with the CPU on {rows} rows" in result.stdout
        assert "| 256 |" in result.stdout


def test_check_device_uses_the_batches_that_cuda_serves(monkeypatch, media_model):
    stand_in_for_cuda(monkeypatch)
    monkeypatch.setattr("demur_model.device_check._ROUND_SECONDS", 0)
    result = CliRunner().invoke(app, ["check-device", str(media_model)])
    assert "CUDA agrees with the CPU on 128 rows" in result.stdout
