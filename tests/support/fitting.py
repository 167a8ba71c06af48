"""Fitting a recipe to arrays in torch, without the seconds that an export takes."""

import numpy as np
import torch

from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.fit.export.graph import Network
from demur_training.fit.pipeline import prepare
from demur_training.fit.recipes import choose_recipe
from demur_training.reporter import Reporter


def blobs(rows, widths, classes=3, seed=0, apart=2.0, labels=None):
    """Views `v0`, `v1`… and `label`. Every seed draws from the same distribution."""
    random, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    labels = np.arange(rows) % classes if labels is None else labels
    views = {
        f"v{index}": fixed.normal(0, apart, (classes, width))[labels] + random.normal(size=(rows, width))
        for index, width in enumerate(widths)
    }
    return views | {"label": labels}


class Fit:
    def __init__(self, data, group=None, time=None, **options):
        reporter = Reporter(quiet=True)
        self.dataset = load_training(
            data, Selection(label="label", group=group, time=time), reporter=reporter
        )
        recipe = choose_recipe(options)
        torch.manual_seed(recipe.settings.seed)
        encoders, job = prepare(self.dataset, reporter)
        self.fitted = recipe.fit(job)
        self.network = Network(encoders, self.fitted.classifier).cpu().eval()

    def __call__(self, data):
        """The graph's outputs."""
        views = {view.name: np.asarray(data[view.name], np.float32) for view in self.dataset.views}
        return self.network.run(views | {"views_present": np.ones((len(data["label"]), len(views)), bool)})

    def accuracy(self, data):
        return (self(data)["label_index"] == data["label"]).mean()
