"""`compare`, from two model files and data to a result. The command calls it too."""

import os

from demur.arguments import names_wrong_types
from demur_model.runtime import Model
from demur_training.data.dataset import Dataset
from demur_training.data.loading import Data, load_labelled
from demur_training.evaluate import compare as paired_comparison
from demur_training.evaluate.comparison import Comparison
from demur_training.reporter import Reporter


@names_wrong_types
def compare(
    old: str | os.PathLike[str] | Model,
    new: str | os.PathLike[str] | Model,
    data: Data,
    *,
    group: str | None = None,
    label: str | None = None,
    encoding: str = "utf-8",
    quiet: bool = False,
) -> Comparison:
    """Run two models on the same labelled rows. The verdict says how `new` does beside `old`."""
    old, new = (model if isinstance(model, Model) else Model.load(model) for model in (old, new))
    group, label = group or new.manifest.group or old.manifest.group, label or new.manifest.label
    reporter = _SayingOnce(quiet=quiet)

    def rows_for(model: Model) -> Dataset:
        manifest = model.manifest.model_copy(update={"label": label})
        return load_labelled(data, manifest, group=group, encoding=encoding, reporter=reporter)

    comparison = paired_comparison.compare(old, rows_for(old), new, rows_for(new))
    for side, measured in (("Old", comparison.old), ("New", comparison.new)):
        for caution in measured.cautions:
            reporter.warn(f"{side} model: {caution}")
    return comparison


class _SayingOnce(Reporter):
    """The file is read for each model, with much the same remarks."""

    def __init__(self, *, quiet: bool) -> None:
        super().__init__(quiet=quiet)
        self._said: set[str] = set()

    def note(self, message: str) -> None:
        if message not in self._said:
            super().note(message)
        self._said.add(message)

    def warn(self, message: str) -> None:
        if message not in self._said:
            super().warn(message)
        self._said.add(message)
