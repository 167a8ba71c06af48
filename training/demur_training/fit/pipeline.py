"""From a data set to the content of a model file."""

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
from demur_training.fit.encoders.features import build_encoders, compute_features, warn_of_doubts
from demur_training.fit.encoders.networks import Networks
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.fit.export.graph import Network, to_onnx
from demur_training.fit.export.verify import verify
from demur_training.fit.fine_tuning import fine_tune
from demur_training.fit.held_out import held_out_figures, held_out_outcomes
from demur_training.fit.job import Fitted, Job, Recipe
from demur_training.fit.threads import torch_threads
from demur_training.reporter import Reporter

_MOST_YAGER_SOURCES = 3


def prepare(
    dataset: Dataset, reporter: Reporter, networks: Networks | None = None, *, camera_check: bool = True
) -> tuple[Encoders, Job]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    encoders = build_encoders(dataset, networks or {}, camera_check=camera_check).to(device)
    features = compute_features(encoders, dataset, device, reporter)
    warn_of_doubts(dataset, features.trust, reporter)
    return encoders, Job(
        dataset, encoders.layout, features, torch.tensor(dataset.labels, device=device), reporter
    )


class Trained(NamedTuple):
    dataset: Dataset
    encoders: Encoders
    job: Job
    """What `fitted`'s held-out rows refer to."""
    fitted: Fitted

    def held_out_outcomes(self, rule: StoredRule) -> Outcomes:
        return held_out_outcomes(self.encoders, self.job, self.fitted, rule)[0]


def fit(dataset: Dataset, recipe: Recipe[Any], networks: Networks, reporter: Reporter) -> Trained:
    """The caller's random state is left as it was."""
    with torch.random.fork_rng(), torch_threads():
        torch.manual_seed(recipe.settings.seed)
        encoders, job = prepare(dataset, reporter, networks, camera_check=recipe.settings.camera_check)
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
def export(trained: Trained, recipe: Recipe[Any], training_data: TrainingData, reporter: Reporter) -> bytes:
    """The content of a file that answers as the torch layers do."""
    dataset, encoders, job, fitted = trained
    has_networks = any(encoder.is_embedding for encoder in encoders.each)
    unused_settings = set() if has_networks else set(EncoderSettings.model_fields)
    manifest = Manifest(
        demur_version=version("demur"),
        recipe=recipe.name,
        fusion=recipe.settings.fusion,
        classes=dataset.classes,
        views=dataset.views,
        sources=fitted.classifier.sources,
        label=dataset.label_column,
        group=dataset.group_column,
        time=dataset.time_column,
        settings=recipe.settings.model_dump(exclude=unused_settings) | fitted.chosen,
        training_data=training_data,
        caution=fitted.classifier.caution,
        held_out=held_out_figures(encoders, job, fitted),
    )
    reporter.note("Exporting…")
    network = Network(encoders, fitted.classifier).cpu().eval()
    graph = to_onnx(network, dataset.tensors(np.arange(2)))
    onnx.helper.set_model_props(graph, tokenizer_metadata(dataset.views))
    content = model_file.to_bytes(graph, manifest)
    del graph  # with a pretrained encoder, hundreds of megabytes
    verify(content, network, dataset)
    return content
