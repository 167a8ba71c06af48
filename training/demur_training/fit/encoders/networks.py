"""Giving each image and text view its network, and with it a size or a tokenizer."""

import copy
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

from torch import nn

from demur_model.errors import SettingsError
from demur_model.views import ImageView, SignalView, TableView, TextView, View
from demur_training.data.dataset import Dataset
from demur_training.data.media.rows import MediaRows, TextRows
from demur_training.fit.encoders import image_networks, text_networks
from demur_training.fit.encoders.pretrained import Pretrained
from demur_training.fit.encoders.settings import EncoderSettings
from demur_training.reporter import Reporter

Networks: TypeAlias = Mapping[str, nn.Module]
"""By view. A table or a signal has one only if the user gave it."""

_DEFAULTS = {"image": image_networks.DEFAULT_IMAGE_ENCODER, "text": text_networks.DEFAULT_TEXT_ENCODER}


def choose_networks(
    dataset: Dataset, choices: Mapping[str, Any], settings: EncoderSettings, reporter: Reporter
) -> tuple[Dataset, Networks]:
    """`choices` has a name, a folder, a module, or a module with its tokenizer, for any of the views."""
    names = [view.name for view in dataset.views]
    if unknown := [name for name in choices if name not in names]:
        raise SettingsError(
            f"The encoder's view {unknown[0]!r} doesn't exist; the views are {', '.join(names)}."
        )
    texts = [view.name for view in dataset.views if view.kind == "text"]
    if isinstance(settings.text_prefix, dict) and (unknown := sorted(settings.text_prefix.keys() - texts)):
        raise SettingsError(f"text_prefix names {unknown[0]!r}, which isn't a text view.")
    # Frozen, one network can serve several views, and is stored once.
    find = Pretrained.find if settings.fine_tune else cache(Pretrained.find)
    views, inputs, networks = list(dataset.views), dict(dataset.inputs), {}
    for index, view in enumerate(dataset.views):
        if (choice := choices.get(view.name, _DEFAULTS.get(view.kind))) is None:
            continue
        if isinstance(choice, str | os.PathLike):
            reporter.note(f"Loading {os.fspath(choice)} for {view.name!r}…")
            views[index], networks[view.name] = _pretrained(view, os.fspath(choice), find, settings)
        else:
            views[index], networks[view.name] = _own(view, choice, settings)
        if isinstance(rows := inputs[view.name], TextRows) and isinstance(text := views[index], TextView):
            views[index] = text_networks.fit_to_texts(text, rows, settings, reporter)
        if isinstance(rows, MediaRows):
            inputs[view.name] = rows.with_view(views[index])
    if settings.fine_tune and not networks:
        raise SettingsError("fine_tune is set, but no view has an encoder to tune.")
    return replace(dataset, views=tuple(views), inputs=inputs), networks


def _pretrained(
    view: View, name: str, find: Callable[[str], Pretrained], settings: EncoderSettings
) -> tuple[View, nn.Module]:
    if isinstance(view, TableView | SignalView):
        raise SettingsError(
            f"A pretrained encoder takes an image or a text, and {view.name!r} is a {view.kind}."
        )
    if isinstance(view, ImageView):
        return image_networks.pretrained_network(view, find(name), settings.image_size)
    return text_networks.pretrained_network(view, find(name), settings)


def _own(view: View, choice: object, settings: EncoderSettings) -> tuple[View, nn.Module]:
    tokenizer = None
    if view.kind == "text" and isinstance(choice, tuple) and len(choice) == 2:
        choice, tokenizer = choice
    if not isinstance(choice, nn.Module):
        raise SettingsError(
            f"The encoder of {view.name!r} must be a Hugging Face name, a folder or a torch.nn.Module, "
            "or for a text (module, tokenizer)."
        )
    # The caller's module keeps its weights, its device and its mode.
    network = copy.deepcopy(choice).cpu().float().eval()
    if isinstance(view, TableView):
        return view, network
    if isinstance(view, SignalView):
        return view.model_copy(update={"encoder": type(network).__name__}), network
    if isinstance(view, ImageView):
        return image_networks.own_network(view, network, settings.image_size)
    return text_networks.own_network(view, network, tokenizer, settings)
