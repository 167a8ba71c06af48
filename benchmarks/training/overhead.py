"""What the evidential layers add to a forward pass, over the same networks with a softmax."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from benchmarks.markdown import print_table
from demur_model import names
from demur_model.devices import open_on_cpu
from demur_model.instances import Tensors
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.fit.encoders.networks import choose_networks
from demur_training.fit.export.graph import Network, to_onnx
from demur_training.fit.pipeline import prepare
from demur_training.fit.recipes import choose_recipe
from demur_training.reporter import Reporter

BATCHES = (1, 32)
ROUNDS, SECONDS_A_ROUND = 21, 0.05
# A pass takes as long whatever the weights are.
BRIEFLY = {"robust": {"epochs": 1, "least_steps": 20}, "mp-enn": {"epochs": 1}}


class SoftmaxTwin(nn.Module):
    """The same encoders, scaling and heads, whose scores are summed into one softmax."""

    def __init__(self, network: Network, classes: int) -> None:
        super().__init__()
        self.encoders, self.classifier, self.classes = network.encoders, network.classifier, classes

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        features = [encoder(view).features for encoder, view in zip(self.encoders.each, inputs, strict=True)]
        values = (torch.cat(features, 1) - self.classifier.scaler.centre) * self.classifier.scaler.gain
        parts = (*values.split(self.classifier.layout.widths, 1), values)
        scores = torch.cat([head(part) for head, part in zip(self.classifier.heads, parts, strict=False)], 1)
        return self.outputs(parts, scores.unflatten(1, (-1, self.classes)).sum(1).softmax(1))

    def outputs(self, parts: Sequence[Tensor], probability: Tensor) -> list[Tensor]:
        return [probability]


class Floor(SoftmaxTwin):
    """What no rewriting can spare: a model file's number of outputs, and any Gaussians' matrix products."""

    def outputs(self, parts: Sequence[Tensor], probability: Tensor) -> list[Tensor]:
        layers = self.classifier.gaussians.projections if hasattr(self.classifier, "gaussians") else []
        made = [probability, *(layer(part) for layer, part in zip(layers, parts, strict=False))]
        return made + [probability + number for number in range(len(made), len(names.OUTPUTS))]


def seconds_a_pass(session: onnxruntime.InferenceSession, inputs: Sequence[np.ndarray]) -> float:
    feeds: Tensors = {node.name: array for node, array in zip(session.get_inputs(), inputs, strict=False)}
    started, passes = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < SECONDS_A_ROUND:
        session.run(None, feeds)
        passes += 1
    return elapsed / passes


def compare(data: Any, selection: Selection, encoders: dict[str, str], recipe_name: str) -> list[str]:
    reporter, recipe = Reporter(quiet=True), choose_recipe({"recipe": recipe_name, **BRIEFLY[recipe_name]})
    dataset = load_training(data, selection, reporter=reporter)
    dataset, networks = choose_networks(dataset, encoders, recipe.settings, reporter)
    built, job = prepare(dataset, reporter, networks)
    network = Network(built, recipe.fit(job).classifier).cpu().eval()
    sample = dataset.tensors(np.arange(2))
    views = tuple(map(torch.tensor, list(sample.values())[:-1]))
    free_rows = (tuple({0: torch.export.Dim.DYNAMIC} for _ in views),)
    twins = [
        torch.onnx.export(
            kind(network, job.classes).eval(),
            views,
            dynamic_shapes=free_rows,
            opset_version=18,
            verbose=False,
        ).model_proto
        for kind in (Floor, SoftmaxTwin)
    ]
    sessions = [open_on_cpu(graph.SerializeToString(), 1) for graph in (to_onnx(network, sample), *twins)]
    cells = []
    for size in BATCHES:
        inputs = list(dataset.tensors(np.arange(size)).values())
        seconds = np.array([[seconds_a_pass(s, inputs) for s in sessions] for _ in range(ROUNDS)])
        whole, floor, _ = np.median(seconds / seconds[:, -1:], 0)
        cells += [f"{whole:.2f} × {1e3 * np.median(seconds[:, -1]):.3g} ms", f"{floor:.2f}"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", choices=["Handwritten", "ResNet-18"])
    arguments = parser.parse_args()
    folder = arguments.data
    images = {name: values[::100] for name, values in np.load(folder / "cifar10_train_a.npz").items()}
    models = {
        "Handwritten": (folder / "handwritten.npz", Selection("label"), {}),
        "ResNet-18": (
            images,
            Selection("label", images={"image": "image"}),
            {"image": "microsoft/resnet-18"},
        ),
    }
    rows = [
        [f"{title}, `{recipe}`", *compare(*model, recipe)]
        for title, model in models.items()
        for recipe in BRIEFLY
        if arguments.only in (None, title)
    ]
    print_table(["Model", *(name for size in BATCHES for name in (f"Batch of {size}", "Its floor"))], rows)


if __name__ == "__main__":
    main()
