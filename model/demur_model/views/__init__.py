"""Raw values to tensors, one file for each kind of view."""

from typing import Annotated, TypeAlias

from pydantic import Field

from demur_model.views.column import Column
from demur_model.views.image import ImageView
from demur_model.views.signal import SignalView
from demur_model.views.table import TableView, tables_of
from demur_model.views.text import TextView, tokenizer_metadata, with_tokenizers

View: TypeAlias = Annotated[TableView | ImageView | TextView | SignalView, Field(discriminator="kind")]

__all__ = [
    "Column",
    "ImageView",
    "SignalView",
    "TableView",
    "TextView",
    "View",
    "tables_of",
    "tokenizer_metadata",
    "with_tokenizers",
]
