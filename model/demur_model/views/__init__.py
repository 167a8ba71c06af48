"""Raw values to tensors, one file for each kind of view."""

from typing import TypeAlias

from demur_model.views.table import Column, TableView

View: TypeAlias = TableView

__all__ = ["Column", "TableView", "View"]
