"""Gauges that describe the model in service, and what alerts should expect of it."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric

from demur_model import devices
from demur_model.manifest import Manifest
from demur_model.runtime import Model


def model_facts(model: Model, *, gpu_wanted: bool) -> Iterator[Metric]:
    manifest = model.manifest
    facts = {"name": model.name, "version": model.version, "recipe": manifest.recipe}
    yield InfoMetricFamily("demur_model", "The model in service.", {**facts, "provider": model.provider})
    yield GaugeMetricFamily("demur_gpu_wanted", "1 if the settings call for a GPU.", gpu_wanted)
    yield GaugeMetricFamily(
        "demur_gpu_in_use", "1 if the model runs on CUDA.", model.provider == devices.CUDA
    )

    if (rate := _expected_abstention(manifest)) is not None:
        yield GaugeMetricFamily("demur_baseline_abstention_ratio", "Abstention on held-out rows.", rate)
    if held_out := manifest.held_out:
        for name, meaning, by_view in (
            ("demur_baseline_view_trust", "Mean trust on held-out rows.", held_out.view_trust),
            ("demur_baseline_view_missing_ratio", "Held-out rows that lack a view.", held_out.view_missing),
        ):
            gauge = GaugeMetricFamily(name, meaning, labels=["view"])
            for view, value in by_view.items():
                gauge.add_metric([view], value)
            yield gauge


def _expected_abstention(manifest: Manifest) -> float | None:
    # A certified model abstains more often than it did in training.
    if (certified := manifest.guarantee("max_error")) and certified.by_class:
        return 1 - certified.answered / certified.rows
    return manifest.held_out.abstention_rate if manifest.held_out else None
