"""The default encoders, downloaded. `.ci/check-encoders` runs this; its name keeps it from `make test`."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tests.support.media import b64, encoded, part_instances, write_parts
from tests.support.server import Server

# Only a pretrained encoder could tell that these mean what the training notes do.
UNSEEN_NOTES = {
    "bent": "the part is curved and twisted",
    "cracked": "the part is fractured",
    "sound": "it is excellent",
}


@pytest.mark.timeout(900)
def test_the_default_encoders_train_export_and_serve(tmp_path):
    table, model = write_parts(tmp_path / "old", rows=60), tmp_path / "parts.onnx"
    views = ["--view", "gauge=gauge_*", "--image", "photo=photo_file", "--text", "note=remark"]
    subprocess.run(
        [sys.executable, "-m", "demur", "train", table, "--label", "grade", *views, "-o", model], check=True
    )

    new = write_parts(tmp_path / "new", rows=15, seed=1)
    with Server(model) as server:

        def own_opinions(view, values):
            predictions = server.predict(*({view: value} for value in values)).raise_for_status().json()
            return [prediction["sources"][view] for prediction in predictions["predictions"]]

        photos = own_opinions("photo", [instance["photo"] for instance in part_instances(new)])
        assert (pl.read_csv(new)["grade"] == pl.Series([each["label"] for each in photos])).mean() >= 0.9
        assert [each["label"] for each in own_opinions("note", UNSEEN_NOTES.values())] == list(UNSEEN_NOTES)
        assert own_opinions("photo", [b64(encoded(np.zeros((40, 48), np.uint8)))])[0]["trust"] == 0
