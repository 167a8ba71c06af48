"""Tokenizers travel in the model file's metadata, each under a key of its own."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from demur_model.errors import ModelFileError
from demur_model.names import INTERNAL_PREFIX
from demur_model.views.base import BaseView
from demur_model.views.text import TextView

AnyView = TypeVar("AnyView", bound=BaseView)


def tokenizer_key(view: str) -> str:
    return f"{INTERNAL_PREFIX}tokenizer.{view}"


def tokenizer_metadata(views: Iterable[BaseView]) -> dict[str, str]:
    return {view.tokenizer_key: view.tokenizer_json for view in views if isinstance(view, TextView)}


def with_tokenizers(
    views: Iterable[AnyView], metadata: Mapping[str, str], origin: str
) -> tuple[AnyView, ...]:
    """A manifest's views, made ready for use. `origin` names the file in an error."""
    return tuple(_with_tokenizer(view, metadata, origin) for view in views)


def _with_tokenizer(view: AnyView, metadata: Mapping[str, str], origin: str) -> AnyView:
    if not isinstance(view, TextView):
        return view
    damaged = ModelFileError(f"{origin} is damaged: the tokenizer of {view.name!r} can't be used.")
    try:
        ready = view.model_copy(update={"tokenizer_json": metadata[view.tokenizer_key]})
        row = ready.to_row(ready.example())
    except Exception as error:  # the library raises bare Exceptions
        raise damaged from error
    if row is None or row.shape != view.row_shape:
        raise damaged
    return ready
