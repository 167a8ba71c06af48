"""Gauges that describe a model in service, and what alerts should expect of it."""

from collections.abc import Iterator

from demur_model import devices
from demur_model.runtime import Model
from demur_model.views import TableView
from demur_service.observe.gap_counts import MAX_COLUMNS
from demur_service.observe.shared_counters import Reading, Series


def model_facts(model: Model, *, gpu_wanted: bool) -> Iterator[Reading]:
    def gauge(name: str, meaning: str, /, **labels: str) -> Series:
        return Series("gauge", name, meaning, {"model": model.name, **labels})

    manifest = model.manifest
    facts = {"name": model.name, "version": model.version, "recipe": manifest.recipe}
    yield gauge("demur_model_info", "The model in service.", **facts, provider=model.provider), 1
    yield gauge("demur_gpu_wanted", "1 if the settings call for a GPU."), gpu_wanted
    yield gauge("demur_gpu_in_use", "1 if the model runs on CUDA."), model.provider == devices.CUDA
    if (rate := manifest.expected_abstention) is not None:
        yield gauge("demur_baseline_abstention_ratio", "Abstention on held-out rows."), rate
    for table in (view for view in manifest.views if isinstance(view, TableView)):
        for column in table.columns[:MAX_COLUMNS]:
            if (share := column.gap_share) is not None:
                labels = {"view": table.name, "column": column.name}
                yield (
                    gauge("demur_baseline_cell_missing_ratio", "Training rows that lack it.", **labels),
                    share,
                )
    if held_out := manifest.held_out:
        for view, trust in held_out.view_trust.items():
            yield gauge("demur_baseline_view_trust", "Mean trust on held-out rows.", view=view), trust
        for view, rate in held_out.view_missing.items():
            yield gauge("demur_baseline_view_missing_ratio", "Held-out rows that lack it.", view=view), rate
