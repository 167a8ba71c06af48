"""Labels as classes, and group values as groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.views.words import NONE, Vocabulary, codes_of, merged_codes, names_of, natural_order
from demur_training.data import limits
from demur_training.data.column_names import listed, quoted
from demur_training.data.columns.spellings import distinct, lookalikes
from demur_training.data.table import Chunk, Table
from demur_training.reporter import Reporter

_MOST_SINGLE_ROWS = 20
_ADVICE = "A label must be a class, not a measurement or an id."


@dataclass(frozen=True)
class Labelled:
    """Which of a table's rows have a label. The others are never parsed."""

    mask: NDArray[np.bool_]
    rows: NDArray[np.int64]
    """The numbers of the labelled rows."""

    def chunks(self, table: Table, names: Sequence[str]) -> Iterator[Chunk]:
        start = 0
        for chunk in table.chunks(names):
            wanted = self.mask[start : start + len(chunk)]
            start += len(chunk)
            if start <= len(self.mask) and wanted.any():
                yield chunk.filter(wanted)
        if start != len(self.mask):
            raise DataError(f"{table.origin} changed while it was read. Use a copy that nothing writes to.")

    def whole(self, table: Table, names: Sequence[str]) -> Chunk:
        return Chunk.joined(list(self.chunks(table, names)))


@dataclass(frozen=True)
class RowLabels:
    classes: tuple[str, ...]
    indices: NDArray[np.int64]
    """Of the labelled rows only."""
    labelled: Labelled


def read_labels(
    chunk: Chunk, column: str, reporter: Reporter, known: Sequence[str] = (), *, as_written: bool = False
) -> RowLabels:
    """Classes that aren't `known` come after those that are."""
    values, codes = distinct(chunk[column])
    origin = f"The label column {quoted(column)} of {chunk.origin}"
    # Before the work on each value; the factor leaves room for several spellings of a class.
    limits.check(origin, len(values) // 10, limits.CLASSES, "classes", _ADVICE)
    names = names_of(values, meaningful=NONE)
    if as_written:
        names = {value: value for value in values if value} | codes_of(values, NONE)
    vocabulary = Vocabulary(known)
    names |= {value: known[index] for value in values if (index := vocabulary.find(value)) is not None}
    classes = (*known, *natural_order(set(names.values()).difference(known)))
    limits.check(origin, len(classes), limits.CLASSES, "classes", _ADVICE)
    index_of = {name: index for index, name in enumerate(classes)}
    indices = np.array([index_of[names[value]] if value in names else -1 for value in values])[codes]
    labelled = indices >= 0
    if not labelled.any():
        raise DataError(f"{origin} is empty in every row.")
    if gaps := int((~labelled).sum()):
        spelled = [value for value in values if value and value not in names]
        reporter.note(
            f"Left out {gaps:,} {'row' if gaps == 1 else 'rows'} with no label"
            + (f" (empty or {listed(spelled)})" if spelled else "")
            + f"; the first is row {chunk.rows[labelled.argmin()]}."
            + f" If {listed(spelled[:1])} is a class, keep it with --categories {column}."
            * bool(spelled and not known)
        )
    for texts in merged_codes(names)[:3] if not known else ():
        reporter.warn(
            f"The labels {listed(texts)} are the same number, and count as one class. "
            f"If they are different codes, keep them apart with --categories {column}."
        )
    for alike in lookalikes(classes):
        reporter.warn(
            f"The labels {listed(alike)} differ only in case or spelling, and are separate classes."
        )
    return RowLabels(classes, indices[labelled].astype(np.int64), Labelled(labelled, chunk.rows[labelled]))


def check_learnable(classes: Sequence[str], labels: NDArray[np.int64], column: str, origin: str) -> None:
    subject = f"The label column {quoted(column)} of {origin}"
    if len(classes) < 2:
        raise DataError(f"{subject} has one class, {quoted(classes[0])}. Training needs at least two.")
    if (single := int((np.bincount(labels) == 1).sum())) > max(_MOST_SINGLE_ROWS, len(labels) / 2):
        raise DataError(f"{subject} has {single:,} values that occur only once. {_ADVICE}")


def read_groups(chunk: Chunk, column: str) -> NDArray[np.int64]:
    """Numbered by first appearance, so that renaming the groups changes no split."""
    values, codes = distinct(chunk[column])
    names = names_of(values, meaningful=NONE)
    number = {name: index for index, name in enumerate(dict.fromkeys(names.values()))}
    groups = np.array([number[names[value]] if value in names else -1 for value in values], np.int64)[codes]
    if (groups < 0).any():
        raise chunk.fault(int(groups.argmin()), column, "the group is missing. Every row needs one.")
    return groups
