"""The typed answer, shaped as the HTTP body."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from demur_model.frames import is_frame

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Instances: TypeAlias = "Sequence[Mapping[str, Any]] | pd.DataFrame | pl.DataFrame"
"""What `predict` takes: views by name for each sample, or a table with the training file's columns."""

_ROWS_SHOWN = 20


class _Shape(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class SourceOpinion(_Shape):
    """One source's own opinion, before trust."""

    present: bool
    label: str | None
    vacuity: float
    trust: float


class NamedColumn(_Shape):
    view: str
    column: str
    usual: list[Any] | None = Field(default=None, description="Its usual range in the training rows.")


class Driver(_Shape):
    view: str
    column: str | None = Field(description="Null for a text, whose `value` is a word.")
    value: Any
    effect: float = Field(description="What the value adds to the `probability` of `label`.")


def drivers_in_words(drivers: Iterable[Mapping[str, Any]]) -> str:
    """For one cell of a table: `seniority = 0 (+0.21); “refund” (-0.04)`."""
    return "; ".join(
        (f"“{value}”" if column is None else f"{column} = {'missing' if value is None else value}")
        + f" ({driver['effect']:+.2g})"
        for driver in drivers
        for column, value in [(driver["column"], driver["value"])]
    )


class Explanation(_Shape):
    text: str
    causes: list[str] = Field(description="Largest first.")
    columns: list[NamedColumn]
    drivers: list[Driver] = Field(default=[], description="The largest effect first.")


class FallbackAnswer(_Shape):
    label: str | None
    error: str | None = Field(description="`timeout`, `unavailable`, `over_limit`, `invalid` or `declined`.")


class Prediction(_Shape):
    id: Any = Field(default=None, alias="_id", exclude_if=lambda value: value is None)
    label: str | None = Field(description="The class of largest belief; null only with no belief at all.")
    abstain: bool
    reasons: list[str] = Field(description="Why the model abstains: `vacuity`, `risk`, and so on.")
    belief: list[float]
    plausibility: list[float]
    interval: tuple[float, float] = Field(description="[Bel, Pl] of `label`.")
    vacuity: float = Field(description="The mass on “any class”, m(Θ).")
    conflict: float
    probability: list[float]
    prediction_set: list[str] | None = Field(description="Null unless the model has a coverage guarantee.")
    sources: dict[str, SourceOpinion]
    explanation: Explanation | None = Field(default=None, exclude_if=lambda value: value is None)
    fallback: FallbackAnswer | None = Field(
        default=None,
        exclude_if=lambda value: value is None,
        description="Only from a server with a fallback; null on a row that it wasn't asked about.",
    )
    prediction_id: str | None = Field(
        default=None,
        exclude_if=lambda value: value is None,
        description="Only from a server with a store; null if it could not be stored.",
    )


class ModelIdentity(_Shape):
    name: str
    version: str


class Predictions(_Shape):
    model: ModelIdentity
    classes: list[str]
    predictions: list[Prediction]
    _index: Any = None

    def indexed_like(self, instances: Instances) -> Self:
        """Have `to_pandas` keep their index, if they are a pandas DataFrame."""
        self._index = getattr(instances, "index", None) if is_frame(instances, "pandas") else None
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Predictions) and vars(self) == vars(other)

    def to_polars(self) -> "pl.DataFrame":
        """One row a prediction, with a column for each class's probability and each source's trust."""
        import polars as pl

        names = pl.List(pl.String)
        types: dict[str, Any] = {
            "prediction_id": pl.String,
            "label": pl.String,
            "abstain": pl.Boolean,
            "reasons": names,
            "prediction_set": names,
            "explanation": pl.String,
            "fallback": pl.String,
            "fallback_error": pl.String,
            "drivers": pl.String,
        }
        return pl.DataFrame(
            pl.Series(name, cells, None if name == "_id" else types.get(name, pl.Float64), strict=False)
            for name, cells in self._columns().items()
        )

    def to_pandas(self) -> "pd.DataFrame":
        """The same table as `to_polars`, with the input's index. Demur doesn't install pandas."""
        import pandas as pd

        is_whole = self._index is not None and len(self._index) == len(self.predictions)
        return pd.DataFrame(self._columns(), index=self._index if is_whole else None)

    def __str__(self) -> str:
        table = self._shown_rows()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join([self._summary(), *lines])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        head, *body = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(self._shown_rows())
            for tag in ["td" if index else "th"]
        )
        rows = "".join(f"<tr>{row}</tr>" for row in body)
        return (
            f"<p>{escape(self._summary())}</p>"
            f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
        )

    def _columns(self) -> dict[str, list[Any]]:
        rows = self.predictions
        columns: dict[str, list[Any]] = {
            "_id": [row.id for row in rows],
            "prediction_id": [row.prediction_id for row in rows],
            "label": [row.label for row in rows],
            "abstain": [row.abstain for row in rows],
            "reasons": [row.reasons for row in rows],
            "fallback": [row.fallback and row.fallback.label for row in rows],
            "fallback_error": [row.fallback and row.fallback.error for row in rows],
            "belief": [row.interval[0] for row in rows],
            "plausibility": [row.interval[1] for row in rows],
            "vacuity": [row.vacuity for row in rows],
            "conflict": [row.conflict for row in rows],
            "prediction_set": [row.prediction_set for row in rows],
            "explanation": [row.explanation and row.explanation.text for row in rows],
            "drivers": [
                row.explanation and drivers_in_words(map(vars, row.explanation.drivers)) for row in rows
            ],
        }
        for optional in ("_id", "prediction_id", "prediction_set", "explanation", "drivers"):
            if all(cell is None for cell in columns[optional]):
                del columns[optional]
        if not any(row.fallback for row in rows):
            del columns["fallback"], columns["fallback_error"]
        for index, name in enumerate(self.classes):
            columns[f"probability_{name}"] = [row.probability[index] for row in rows]
        for source in rows[0].sources if rows else ():
            columns[f"trust_{source}"] = [row.sources[source].trust for row in rows]
        return columns

    def _summary(self) -> str:
        total, abstained = len(self.predictions), sum(row.abstain for row in self.predictions)
        cut = f" (the first {_ROWS_SHOWN} are shown)" if total > _ROWS_SHOWN else ""
        return f"{self.model.name} {self.model.version} answers {total - abstained} of {total}{cut}"

    def _shown_rows(self) -> list[list[str]]:
        shown = self.predictions[:_ROWS_SHOWN]
        has_sets = any(row.prediction_set is not None for row in shown)
        table = [["", "label", "decision", "[Bel, Pl]", "vacuity", "conflict", *["set"] * has_sets]]
        for index, row in enumerate(shown):
            table.append(
                [
                    str(index if row.id is None else row.id),
                    "–" if row.label is None else row.label,
                    f"abstain ({', '.join(row.reasons)})" if row.abstain else "answer",
                    f"[{row.interval[0]:.3f}, {row.interval[1]:.3f}]",
                    f"{row.vacuity:.3f}",
                    f"{row.conflict:.3f}",
                    *[", ".join(row.prediction_set or ())] * has_sets,
                ]
            )
        if any(given := [row.fallback for row in shown]):
            said = [(each.label or f"({each.error})") if each else "" for each in given]
            table = [[*line, cell] for line, cell in zip(table, ["fallback", *said], strict=True)]
        return table
