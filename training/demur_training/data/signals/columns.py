"""Which columns hold a signal, and in what order."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import pairwise

import polars as pl

from demur_model.errors import DataError
from demur_model.views import SignalView, View
from demur_model.views.signal import SHORTEST, numbered_columns
from demur_training.data.column_names import listed, quoted, tidy
from demur_training.data.table import Table

_NUMBERED = re.compile(r"(.*?)(-?[0-9]+(?:\.[0-9]+)?)([^0-9]*)", re.S)
_FEW_STRAYS = 0.1
_STEPS_SEEN = 8


def choose_columns(
    view: str, patterns: Sequence[str], table: Table, taken: Collection[str | None]
) -> list[list[str]]:
    """For each channel, its readings' columns or its one column of lists. That may hold several channels."""
    purpose, exact = f"--signal {view}", {tidy(pattern) for pattern in patterns}
    # Channels come in the order given.
    matched = [[name for name in match if name not in taken] for match in table.matches(patterns, purpose)]
    if clash := exact.intersection(taken):
        raise DataError(f"The signal {quoted(view)} can't hold {listed(clash)}, which has another role.")
    names = _by_array([name for part in matched for name in part], table)
    if not names:
        raise DataError(f"The signal {quoted(view)} is empty: its columns are dropped or have another role.")
    if len(names) < SHORTEST or _holds_lists(table, names[0]):
        return [[name] for name in names]
    series = numbered_series(names)
    numbered = {name for each in series for name in each}
    strays = [name for name in names if name not in numbered]
    if 0 < len(strays) < _FEW_STRAYS * len(names):
        raise DataError(
            f"The signal {quoted(view)} takes in {listed(strays)}, which isn't numbered as its readings are. "
            "Narrow the glob, as in 'vib_[0-9]*', or use --drop."
        )
    if strays:
        series = matched if min(map(len, matched)) >= SHORTEST else [names]
    if len({len(each) for each in series}) > 1:
        sizes = ", ".join(f"{len(each):,} from {quoted(each[0])} on" for each in series[:4])
        raise DataError(
            f"The channels of the signal {quoted(view)} differ in length: {sizes}. "
            "Give each its own --signal."
        )
    return series


def numbered_series(names: Sequence[str]) -> list[list[str]]:
    """Long runs of names that differ only in a number. One that a program sorted as text is put in order."""
    by_stem: dict[tuple[str, str], dict[str, float]] = {}
    for name in names:
        if found := _NUMBERED.fullmatch(name):
            by_stem.setdefault((found[1], found[3]), {})[name] = float(found[2])
    series = []
    for numbers in by_stem.values():
        if len(numbers) >= SHORTEST:
            is_in_order = len({first < second for first, second in pairwise(numbers.values())}) == 1
            by_size = sorted((abs(number), name) for name, number in numbers.items())
            series.append(list(numbers) if is_in_order else [name for _, name in by_size])
    return series


def next_columns(names: Sequence[str]) -> list[str]:
    """What a longer window would call its next reading: `vib_0064`, or `t1.2s` after `t1.175s`.

    There may be several, since times are rounded, and programs write a fraction in more than one way.
    """
    if not (last := _NUMBERED.fullmatch(names[-1])):
        return []
    parts = (found.groups() for found in map(_NUMBERED.fullmatch, names) if found)
    written = [number for start, number, end in parts if (start, end) == (last[1], last[3])]
    numbers, spellings = list(map(Decimal, written)), set()
    for before, after in pairwise(numbers[-_STEPS_SEEN - 1 :]):
        following, places = numbers[-1] + after - before, len(last[2].partition(".")[2])
        spellings.add(f"{following:0{len(last[2])}.{places}f}")
        spellings.add(f"{following.normalize():f}")
        if any("." in number for number in written):
            first, second = map(float, numbers[:2])
            spellings |= {str(float(following)), str(first + len(numbers) * (second - first))}
    return sorted({f"{last[1]}{number}{last[3]}" for number in spellings}.difference(names))


def as_held_by(table: Table, views: Sequence[View]) -> list[View]:
    """A file may hold a model's signal as the array `vib` or as the columns `vib_0`, `vib_1`, …"""
    return [_as_held_by(table, view) if isinstance(view, SignalView) else view for view in views]


def _as_held_by(table: Table, view: SignalView) -> SignalView:
    columns, array = view.columns, view.array_name
    if array and (array in table.arrays or (table.has(array) and not table.has(columns[0]))):
        columns = (array,)
    elif not view.has_column_per_reading and not any(map(table.has, columns)):
        found = [numbered_columns(name, table.position) for name in columns]
        if all(found) and (wrong := [each for each in found if (len(found), len(each)) != view.row_shape]):
            cause = view.size_refusal(len(found), len(wrong[0]))
            raise DataError(f"{table.origin}: the signal {quoted(view.name)} {cause}.")
        columns = tuple(name for each in found for name in each) if all(found) else columns
    return SignalView(name=view.name, columns=columns, channels=view.channels, length=view.length)


def _by_array(columns: list[str], table: Table) -> list[str]:
    """An array's name stands for all of its columns, and is far quicker to read."""
    given = set(columns)
    whole = {column: name for name, held in table.arrays.items() if given.issuperset(held) for column in held}
    return list(dict.fromkeys(whole.get(column, column) for column in columns))


def _holds_lists(table: Table, name: str) -> bool:
    cells = next((chunk[name] for chunk in table.chunks([name])), pl.Series())
    if cells.dtype == pl.String:
        return bool(cells.str.contains(r"^\s*\[").any())
    return cells.dtype.is_nested() or cells.dtype == pl.Object
