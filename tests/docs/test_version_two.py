"""The manual's way from labels to a new version and back, against a server that is in use."""

import re
import shutil
from datetime import UTC, datetime
from functools import partial

import demur
from tests.support.in_process import run_script
from tests.support.programs import ROOT
from tests.support.pumps import pump_table
from tests.support.server import Server, wait_for

PAGE = (ROOT / "docs" / "several-models.md").read_text()


def test_export_retrain_compare_shadow_promote_and_roll_back(tmp_path, monkeypatch, quick_fits):
    retrain, shadow, promote, roll_back = re.findall(
        r"^```sh walk\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL
    )
    (models := tmp_path / "models").mkdir()
    shutil.copy(ROOT / "tests" / "fixtures" / "format-1" / "certified.onnx", models / "pump.onnx")
    pump_table(600, seed=7).write_csv(tmp_path / "pumps.csv")
    variables = {"DEMUR_AUDIT_SHARE": "1", "DEMUR_RELOAD": "compatible"}
    with (
        Server(models, "--default=pump", "--store", tmp_path / "pump.db", env=variables) as server,
        demur.Client(server.url) as client,
    ):

        def answer_and_label(seed):
            """Returns the version that answered."""
            rows = pump_table(100, seed=seed)
            said = client.predict(rows.drop("state"))
            pairs = zip(said.predictions, rows["state"], strict=True)
            client.feedback([{"prediction_id": each.prediction_id, "label": state} for each, state in pairs])
            return said.model.version

        old, cut = answer_and_label(11), datetime.now(UTC).isoformat()
        answer_and_label(12)
        monkeypatch.setenv("CUT", cut)
        run = partial(run_script, cwd=tmp_path)

        run(retrain + shadow)
        new = wait_for(lambda: client.models()[0].candidate).version
        assert answer_and_label(13) == old != new
        wait_for(lambda: client.models()[0].candidate.rows == 100)
        assert client.models()[0].candidate.agreement > 0.8
        assert wait_for(lambda: server.http.get("/audit").json()["candidates"])[0]["rows"] == 100

        run(promote)
        wait_for(lambda: answer_and_label(14) == new)
        wait_for(lambda: client.models()[0].candidate is None)
        run(roll_back)
        wait_for(lambda: answer_and_label(15) == old)
