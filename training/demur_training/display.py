"""Results that print well in a terminal and a notebook, and turn into a DataFrame."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from demur_model.quoting import legible

if TYPE_CHECKING:
    import pandas
    import polars

# Wide enough that no cell is ever cut; a table takes only the width that it needs.
CONSOLE_WIDTH = 10_000


class Grid(NamedTuple):
    """A table whose first column holds names, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = str | Grid


class Result(ABC):
    @abstractmethod
    def _blocks(self) -> list[Block]:
        """Paragraphs and tables, in reading order."""

    @abstractmethod
    def _records(self) -> list[dict[str, Any]]:
        """The rows of the DataFrame."""

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self._records(), infer_schema_length=None)

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self._records())

    def __repr__(self) -> str:
        return "\n\n".join(block if isinstance(block, str) else _as_text(block) for block in self._blocks())

    def _repr_html_(self) -> str:
        body = "".join(_as_html(block) for block in self._blocks())
        # Jupyter would read a pair of dollar signs in a class name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _as_text(grid: Grid) -> str:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(grid.header):
        table.add_column(Text(title), justify="right" if index else "left")
    for row in grid.rows:
        table.add_row(*(Text(legible(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=CONSOLE_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _as_html(block: Block) -> str:
    if isinstance(block, str):
        return "<p>" + escape(block).replace("\n", "<br>") + "</p>"
    rows = [("th", block.header), *(("td", row) for row in block.rows)]
    lines = ("".join(f"<{tag}>{escape(legible(cell))}</{tag}>" for cell in cells) for tag, cells in rows)
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"
