"""Where image and text views join the table's own."""

from collections.abc import Sequence

from demur_model.errors import SettingsError
from demur_model.views import TableView, View
from demur_training.data.selection import Selection
from demur_training.data.table import Table
from demur_training.data.view_readers import Collector, ViewReader


def columns_of(view: View) -> Sequence[str]:
    return view.column_names


def collectors(selection: Selection, table: Table) -> list[Collector]:
    """For the selection's images and texts."""
    if selection.images or selection.texts:
        raise SettingsError("Image and text views can't be read yet.")
    return []


def readers(views: Sequence[View], table: Table) -> list[ViewReader]:
    """For those of a model's views that aren't tables."""
    assert all(isinstance(view, TableView) for view in views)
    return []
