"""ONNX Runtime's real CUDA provider, over stand-in libraries."""

import polars as pl
import pytest

import demur
from demur_model import devices
from tests.cuda.stand_in import PROVIDER, StandInCuda
from tests.support import media
from tests.support.programs import ROOT, require_program
from tests.support.server import Server
from tests.support.voting_model import voting_model

pytestmark = pytest.mark.skipif(not PROVIDER.exists(), reason="this ONNX Runtime has no CUDA provider")
FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    for program in ("gcc", "nm"):
        require_program(program)
    return StandInCuda(tmp_path_factory.mktemp("cuda"))


def test_an_old_driver_is_named_with_the_one_that_is_needed(cuda, pump_model):
    done = cuda.python("-m", "demur", "serve", pump_model, "--device=cuda", DRIVER_VERSION="12040")
    assert done.returncode == 2
    assert "it offers CUDA 12.4" in " ".join(done.stderr.split())
    assert "driver 580 or later" in " ".join(done.stderr.split())


def test_the_server_exits_after_a_fatal_error_so_that_it_is_restarted(cuda, tmp_path):
    (model := tmp_path / "votes.onnx").write_bytes(voting_model())
    variables = cuda.variables | {"FAULT_FILE": str(tmp_path / "fault"), "DEMUR_BROKEN_SECONDS": "1"}
    with Server(model, "--device=cuda", env=variables) as server:
        assert server.http.get("/model").json()["provider"] == devices.CUDA
        (tmp_path / "fault").touch()
        assert server.predict({}).status_code == 500
        assert server.process.wait(60) != 0
        assert "an illegal memory access was encountered" in server.log


def test_a_table_model_stays_on_the_device_but_for_its_trees(cuda):
    names = ("robust", "within", "blend")
    smooth, by_value, trees = cuda.copies(*(FIXTURES / "format-3" / f"{name}.onnx" for name in names))
    assert smooth == by_value == []
    assert len(trees) == 2
    assert all("TreeEnsemble" in copy for copy in trees)


def test_a_text_model_stays_on_the_device(cuda, tmp_path):
    parts, encoders = media.write_parts(tmp_path), media.write_encoders(tmp_path)
    options = {"texts": {"note": "remark"}, "encoders": {"note": encoders["bert"]}}
    model = demur.train(
        pl.read_csv(parts).select("remark", "grade"), label="grade", **options, output=tmp_path / "notes.onnx"
    ).path
    assert cuda.copies(model) == [[]]
