"""Training through `demur.train` and scoring the exported file, with each input encoded only once."""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import onnx_ir as ir
import onnxruntime
import torch
from onnx_ir.passes.common import RemoveUnusedNodesPass

import demur
from benchmarks import markdown
from benchmarks.media.feature_cache import FeatureCache
from demur_model.names import OUTPUTS
from demur_training.data.dataset import Dataset
from demur_training.data.media.rows import ImageRows, TextRows
from demur_training.fit.encoders.features import build_encoders
from demur_training.fit.encoders.networks import choose_networks
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.reporter import Reporter

CHECKED_ROWS = 8
TOLERANCE = 1e-4


class Workbench:
    def __init__(self, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--data", type=Path, required=True)
        parser.add_argument(
            "--work",
            type=Path,
            default=Path(tempfile.gettempdir()) / "demur-media-benchmark",
            help="keeps features and models between runs",
        )
        parser.add_argument("--reuse-models", action="store_true", help="score the models of the last run")
        self.options = parser.parse_args()
        self.data, self.work = self.options.data, self.options.work
        self.work.mkdir(parents=True, exist_ok=True)
        self.cache = FeatureCache(self.work)

    def train(self, name, data, **options):
        path = self.work / f"{name}.onnx"
        if not (self.options.reuse_models and path.exists()):
            with mock.patch("demur_training.fit.pipeline.compute_features", self.cache.compute_features):
                demur.train(data, label="label", output=path, **options)
        return ExportedFile(path, self.cache)


class ExportedFile:
    """Runs the file's graph from the encoders' output onward, and checks a sample against the whole file."""

    def __init__(self, path, cache):
        self.path, self.cache = path, cache
        self.whole = demur.load(path)
        self.views = self.whole.manifest.views
        [scaling] = [
            node
            for node in ir.load(path).graph
            if node.op_type == "Sub" and node.inputs[1].name.endswith("classifier.scaler.centre")
        ]
        self.features_name = scaling.inputs[0].name
        self.tail = session_from(*self.graph())
        self.encoders = None

    def graph(self):
        """The file's graph, and the features in it."""
        model = ir.load(self.path)
        [features] = [
            value for node in model.graph for value in node.outputs if value.name == self.features_name
        ]
        return model, features

    def rows(self, **cells):
        """Each view's images, or columns of text. A view that is left out is missing."""
        count = max(
            len(cells[v.name][0] if v.kind == "text" else cells[v.name])
            for v in self.views
            if v.name in cells
        )
        inputs = {
            view.name: TextRows(view, cells[view.name])
            if view.kind == "text"
            else ImageRows(view, cells.get(view.name, [None] * count), Path())
            for view in self.views
        }
        present = np.column_stack([rows.present for rows in inputs.values()])
        return Dataset(self.views, inputs, present, self.whole.manifest.classes, np.zeros(count, np.int64))

    def features(self, rows):
        quiet = Reporter(quiet=True)
        if self.encoders is None:
            chosen = {view.name: view.encoder for view in self.views}
            _, networks = choose_networks(rows, chosen, EncoderSettings(), quiet)
            self.encoders = build_encoders(rows, networks, camera_check=False)
        return self.cache.compute_features(self.encoders, rows, torch.device("cpu"), quiet).values.numpy()

    def score(self, **cells):
        rows = self.rows(**cells)
        return self.score_rows(rows, self.features(rows))

    def score_rows(self, rows, features):
        outputs = self.run_tail(rows, features)
        sample = np.random.default_rng(0).choice(len(rows), CHECKED_ROWS, replace=False)
        expected = self.whole.run(rows.tensors(sample))
        for name in ("belief", "vacuity", "source_trust"):
            np.testing.assert_allclose(outputs[name][sample], expected[name], atol=TOLERANCE, err_msg=name)
        return outputs

    def run_tail(self, rows, features, session=None, extra=None):
        """The pixels and tokens still go in: trust is computed from them."""
        parts = []
        for chosen in np.array_split(np.arange(len(rows)), -(-len(rows) // 128)):
            given = {self.features_name: features, **(extra or {})}
            inputs = rows.tensors(chosen) | {name: values[chosen] for name, values in given.items()}
            parts.append((session or self.tail).run(OUTPUTS, inputs))
        return {
            name: np.concatenate(each) for name, each in zip(OUTPUTS, zip(*parts, strict=True), strict=True)
        }

    def predicted(self, outputs):
        return np.array([*self.whole.manifest.classes, ""])[outputs["label_index"]]


def session_from(model, *values):
    """Changes the model, so that these values are given and no longer computed."""
    for value in values:
        given = ir.Value(name=value.name, type=value.type)
        value.name += ".unused"
        value.replace_all_uses_with(given)
        model.graph.inputs.append(given)
    RemoveUnusedNodesPass()(model)
    content = ir.to_proto(model).SerializeToString()
    return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])


def entropy(shares):
    shares = shares / shares.sum(-1, keepdims=True)
    return -(shares * np.log(shares + 1e-12)).sum(-1)


def print_table(header, rows):
    """Numbers get three decimals."""
    cells = [
        [f"{cell:.3f}" if isinstance(cell, float | np.floating) else cell for cell in row] for row in rows
    ]
    markdown.print_table(header, cells)
