"""Which columns are the label, the views, the group and the time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from demur_model.errors import DataError, SettingsError
from demur_model.views.base import check_view_name
from demur_training.data import limits
from demur_training.data.column_names import is_unnamed, quoted, tidy
from demur_training.data.signals.columns import choose_columns
from demur_training.data.table import Table

ROW_ORDER = "rows"
SINGLE_VIEW = "features"


@dataclass(frozen=True)
class Selection:
    """What the user asked for. Views, signals, `drop` and `categories` take names and globs."""

    label: str
    views: Mapping[str, Sequence[str]] = field(default_factory=dict)
    views_by_prefix: bool = False
    drop: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    images: Mapping[str, str] = field(default_factory=dict)
    texts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    categories: Sequence[str] = ()
    """Columns of codes, which are categories although they look like numbers."""
    has_header: bool = True
    signals: Mapping[str, Sequence[str]] = field(default_factory=dict)
    valid: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.views and self.views_by_prefix:
            raise SettingsError("Give --view or --views-by-prefix, not both.")
        names = [*self.views, *self.images, *self.texts, *self.signals]
        for name in names:
            _check_name(name)
            if names.count(name) > 1:
                raise SettingsError(f"Two views are named {quoted(name)}.")
        for name, columns in (*self.views.items(), *self.signals.items()):
            if not columns:
                raise SettingsError(f"The view {quoted(name)} names no columns.")

    @property
    def media_columns(self) -> list[str]:
        texts = (column for columns in self.texts.values() for column in columns)
        return [tidy(column) for column in (*self.images.values(), *texts)]

    @property
    def names(self) -> list[str]:
        """Names that the header should hold, the label first."""
        patterns = (
            pattern for columns in (*self.views.values(), *self.signals.values()) for pattern in columns
        )
        names = (self.label, self.group, self.time, *patterns, *self.drop, *self.media_columns)
        return [tidy(name) for name in names if name is not None]


@dataclass(frozen=True)
class ColumnRoles:
    """A selection, as columns of one table."""

    label: str
    group: str | None
    time: str | None
    """None for file order too."""
    views: dict[str, list[str]]
    """The table views."""
    signals: dict[str, list[list[str]]]
    """The columns of each signal's channels."""
    categories: frozenset[str]
    named: frozenset[str]
    """Columns that the user asked for, and which are kept whatever they look like."""
    unnamed: list[str]
    """Columns that are left out for having no name."""
    unused: list[str]
    """Columns that --view passed over."""


def lay_out(selection: Selection, table: Table) -> ColumnRoles:
    label = table.single(selection.label, "--label")
    group = None if selection.group is None else table.single(selection.group, "--group")
    time = None if selection.time in (None, ROW_ORDER) else table.single(str(selection.time), "--time")
    table.require(selection.media_columns, " for --image or --text")
    media = {column for name in selection.media_columns for column in table.arrays.get(name, [name])}
    if label in {group, time, *media}:
        raise SettingsError(f"{quoted(selection.label)} is the label, and can't have another role too.")
    dropped = set(table.match(selection.drop, "--drop"))
    table.require([name for name in table.columns if name not in dropped])
    taken = {label, group, time, *media, *dropped}
    signals = {name: choose_columns(name, given, table, taken) for name, given in selection.signals.items()}
    for name in (name for channels in signals.values() for channel in channels for name in channel):
        taken.update(table.arrays.get(name, [name]))
    unnamed = [name for name in table.columns if name not in taken and is_unnamed(name)]
    taken.update(unnamed)
    remaining = [name for name in table.columns if name not in taken]

    if selection.views:
        views = {name: _chosen(name, selection, table, taken, dropped) for name in selection.views}
    else:
        views = _remaining_views(selection, table, remaining)
    if not (views or media or signals):
        raise DataError(f"{table.origin} has no columns left to learn from, beside the label.")
    limits.check(
        table.origin, len(views) + len(signals), limits.VIEWS, "views", "Group the columns with --view."
    )
    used = {column for columns in views.values() for column in columns}
    categories = frozenset(table.match(selection.categories, "--categories"))
    return ColumnRoles(
        label=label,
        group=group,
        time=time,
        views=views,
        signals=signals,
        categories=categories,
        named=categories | (used if selection.views else set()),
        unnamed=[name for name in unnamed if name not in used],
        unused=[name for name in remaining if name not in used],
    )


def _chosen(
    view: str, selection: Selection, table: Table, taken: set[str | None], dropped: set[str]
) -> list[str]:
    """A glob passes over columns that have another role. A name takes any but the label."""
    patterns = selection.views[view]
    exact = {tidy(pattern) for pattern in patterns}
    if tidy(selection.label) in exact:
        raise SettingsError(f"The view {quoted(view)} can't hold the label, {quoted(selection.label)}.")
    matched = table.match(patterns, f"--view {view}")
    if columns := [name for name in matched if name not in taken or (name in exact and name not in dropped)]:
        return columns
    raise DataError(f"The view {quoted(view)} is empty: its columns are dropped or have another role.")


def _remaining_views(selection: Selection, table: Table, remaining: list[str]) -> dict[str, list[str]]:
    array_of = {column: array for array, columns in table.arrays.items() for column in columns}
    views: dict[str, list[str]] = {}
    for column in remaining:
        if selection.views_by_prefix:
            name = column.rpartition("_")[0] or column
        else:
            name = array_of.get(column, SINGLE_VIEW)
        views.setdefault(name, []).append(column)
    for name in views:
        _check_name(name, " Name the views with --view, or leave those columns out with --drop.")
        if name in (*selection.images, *selection.texts, *selection.signals):
            raise SettingsError(f"Two views are named {quoted(name)}. Name the table's views with --view.")
    return views


def _check_name(name: str, advice: str = "") -> None:
    try:
        check_view_name(name)
    except ValueError as error:
        cause = str(error)
        raise SettingsError(f"{cause[0].upper()}{cause[1:]}.{advice}") from None
