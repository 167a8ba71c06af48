"""Reading small tables as the commands do, and looking at what came of it."""

from dataclasses import dataclass

import numpy as np

from demur_model.manifest import Manifest, Source, TrainingData
from demur_training.data.dataset import Dataset
from demur_training.data.loading import load_labelled, load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter


@dataclass
class Read:
    dataset: Dataset
    said: str

    @property
    def views(self):
        return {view.name: list(view.column_names) for view in self.dataset.views}

    @property
    def columns(self):
        return {column.name: column for view in self.dataset.views for column in view.columns}

    @property
    def labels(self):
        return [self.dataset.classes[index] for index in self.dataset.labels]

    def __getitem__(self, name):
        """A column's cells: None for a gap, and a known category by its name."""
        view = next(view for view in self.dataset.views if name in view.column_names)
        cells = self.dataset.inputs[view.name][:, view.column_names.index(name)]
        categories = self.columns[name].categories
        return [
            None
            if np.isnan(cell)
            else categories[int(cell)]
            if categories and cell >= 0
            else float(str(cell))
            for cell in cells
        ]

    @property
    def content(self):
        """Everything that a model would be made from."""
        return self.dataset.views, self.dataset.classes, self.labels, [self[name] for name in self.columns]

    def again(self, data, **options):
        """Read other rows for a model that was trained on these."""
        manifest = Manifest(
            demur_version="0",
            recipe="etmc",
            fusion="dempster",
            classes=self.dataset.classes,
            views=self.dataset.views,
            sources=[Source(name=view.name, views=[view.name]) for view in self.dataset.views],
            label=self.dataset.label_column,
            group=self.dataset.group_column,
            settings={},
            training_data=TrainingData(rows=0, digest=""),
        )
        return _capture(load_labelled, data, manifest, **options)


def read(data, label="y", encoding="utf-8", **selection):
    return _capture(load_training, data, Selection(label, **selection), encoding=encoding)


def _capture(load, *arguments, **options):
    reporter = Reporter()
    with reporter.console.capture() as captured:
        dataset = load(*arguments, reporter=reporter, **options)
    return Read(dataset, captured.get())
