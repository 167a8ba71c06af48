"""From a data set to the content of a model file."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

from demur_model import model_file
from demur_model.decision_rule import StoredRule
from demur_model.manifest import Manifest, TrainingData
from demur_model.nn.encoders import Encoders
from demur_model.views import tokenizer_metadata
from demur_training.certify.outcomes import Outcomes
from demur_training.data.dataset import Dataset
from demur_training.fit.devices import CPU, full_precision, seeded
from demur_training.fit.encoders.features import build_encoders, compute_features, warn_of_doubts
from demur_training.fit.encoders.networks import Networks
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.fit.export.graph import Network, to_onnx
from demur_training.fit.export.verify import verify
from demur_training.fit.fine_tuning import fine_tune
from demur_training.fit.held_out import held_out_figures, held_out_outcomes
from demur_training.fit.job import Fitted, Job, Recipe
from demur_training.fit.threads import torch_threads
from demur_training.provenance import library_versions
from demur_training.reporter import Reporter

_MOST_YAGER_SOURCES = 3


def prepare(
    dataset: Dataset,
    reporter: Reporter,
    networks: Networks | None = None,
    *,
    camera_check: bool = True,
    sensor_check: bool = True,
    device: torch.device = CPU,
) -> tuple[Encoders, Job]:
    encoders = build_encoders(dataset, networks or {}, camera_check=camera_check, sensor_check=sensor_check)
    encoders.to(device)
    features = compute_features(encoders, dataset, device, reporter)
    warn_of_doubts(dataset, features.trust, reporter)
    labels = torch.tensor(dataset.labels, device=device)
    return encoders, Job(dataset, encoders.layout, features, labels, reporter, encoders)


class Trained(NamedTuple):
    dataset: Dataset
    encoders: Encoders
    job: Job
    """What `fitted`'s held-out rows refer to."""
    fitted: Fitted

    @full_precision()
    def held_out_outcomes(self, rule: StoredRule, classes: Sequence[int]) -> Outcomes:
        return held_out_outcomes(self.encoders, self.job, self.fitted, rule, classes)[0]


def fit(
    dataset: Dataset, recipe: Recipe[Any], networks: Networks, reporter: Reporter, device: torch.device = CPU
) -> Trained:
    with seeded(recipe.settings.seed, device), full_precision(), torch_threads():
        checks = recipe.settings.model_dump(include={"camera_check", "sensor_check"})
        encoders, job = prepare(dataset, reporter, networks, device=device, **checks)
        reporter.note(f"Fitting {recipe.name} to {len(dataset):,} rows on {job.device.type.upper()}.")
        if recipe.settings.fine_tune:
            job, fitted = fine_tune(encoders, job, recipe)
        else:
            with torch_threads(1):
                fitted = recipe.fit(job)
    sources = fitted.classifier.sources
    if recipe.settings.fusion == "yager" and len(sources) > _MOST_YAGER_SOURCES:
        reporter.warn(
            f"Yager's rule suits two or three sources, and this model has {len(sources)}: the last ones "
            "count for more than the first. Consider --fusion dempster."
        )
    return Trained(dataset, encoders, job, fitted)


@torch_threads()
def export(
    trained: Trained,
    recipe: str,
    settings: Mapping[str, Any],
    training_data: TrainingData,
    reporter: Reporter,
) -> bytes:
    """The content of a file that answers as the torch layers do."""
    dataset, encoders, job, fitted = trained
    has_networks = any(encoder.is_embedding for encoder in encoders.each)
    unused = set() if has_networks else set(EncoderSettings.model_fields)
    with full_precision():
        held_out = held_out_figures(encoders, job, fitted)
    manifest = Manifest(
        demur_version=version("demur"),
        recipe=recipe,
        fusion=settings["fusion"],
        classes=dataset.classes,
        views=dataset.views,
        sources=fitted.classifier.sources,
        label=dataset.label_column,
        group=dataset.group_column,
        time=dataset.time_column,
        settings={name: value for name, value in settings.items() if name not in unused} | fitted.chosen,
        options={"device": job.device.type},
        libraries=library_versions(dataset.views),
        training_data=training_data,
        caution=fitted.classifier.caution,
        held_out=held_out,
    )
    reporter.note("Exporting…")
    network = Network(encoders, fitted.classifier, dataset.views).cpu().eval()
    graph = to_onnx(network, dataset.tensors(np.arange(2)))
    onnx.helper.set_model_props(graph, tokenizer_metadata(dataset.views))
    content = model_file.to_bytes(graph, manifest)
    del graph  # with a pretrained encoder, hundreds of megabytes
    verify(content, network, dataset)
    network.to(job.device)  # a policy is set on the held-out rows, which are still there
    return content
