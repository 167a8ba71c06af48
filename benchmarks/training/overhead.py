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

    def forward(self, *inputs: Tensor) -> Tensor:
        features = [encoder(view).features for encoder, view in zip(self.encoders.each, inputs, strict=True)]
        values = (torch.cat(features, 1) - self.classifier.scaler.centre) * self.classifier.scaler.gain
        parts = (*values.split(self.classifier.layout.widths, 1), values)
        scores = torch.cat([head(part) for head, part in zip(self.classifier.heads, parts, strict=False)], 1)
        return scores.unflatten(1, (-1, self.classes)).sum(1).softmax(1)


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
    twin = torch.onnx.export(
        SoftmaxTwin(network, job.classes).eval(),
        views,
        dynamic_shapes=free_rows,
        opset_version=18,
        verbose=False,
    )
    sessions = [
        open_on_cpu(graph.SerializeToString(), 1) for graph in (to_onnx(network, sample), twin.model_proto)
    ]
    cells = []
    for size in BATCHES:
        inputs = list(dataset.tensors(np.arange(size)).values())
        evidential, plain = np.array([[seconds_a_pass(s, inputs) for s in sessions] for _ in range(ROUNDS)]).T
        cells.append(f"{np.median(evidential / plain) - 1:+.1%} on {1e3 * np.median(plain):.3g} ms")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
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
    ]
    print_table(["Model", *(f"Batch of {size}" for size in BATCHES)], rows)


if __name__ == "__main__":
    main()
