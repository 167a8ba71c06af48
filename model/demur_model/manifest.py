"""The description that a model file carries of itself."""

import json
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from demur_model.errors import ModelFileError
from demur_model.guarantees import ClassCount as ClassCount, Guarantee as Guarantee
from demur_model.views import TableView, View, tables_of

FORMAT_VERSION = 3


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Source(_Record):
    """One opinion that enters the fusion."""

    name: str
    views: tuple[str, ...]
    """The views that it reads. It is present when any of them is."""


class ErrorCurve(_Record):
    """How the error grows as less sure rows are answered. Calibrations are planned from it."""

    answerable: float
    """The share of rows that aren't too strange to answer."""
    error_rates: tuple[float, ...]
    """In equal slices of those, from the largest belief down."""


class HeldOut(_Record):
    """Figures from training rows that were held out. They guide; only a guarantee certifies."""

    method: Literal["validation", "cross-fit"]
    rows: int
    accuracy: float
    abstention_rate: float
    error_among_answered: float | None
    auc: float | None = None
    """The area under the ROC curve, for two classes."""
    view_trust: dict[str, float] = {}
    """Each view's mean trust on the rows that have it."""
    view_missing: dict[str, float] = {}
    """The share of rows that lack each view."""
    error_curve: ErrorCurve | None = None


class Policy(_Record):
    """Costs and a review share. They steer the decision, and promise nothing."""

    costs: dict[str, float] = {}
    """What a wrong answer on a row of each class costs, where that isn't 1."""
    review_cost: float | None = None
    review_share: float | None = None
    trained_caution: float | None = Field(None, exclude_if=lambda value: value is None)
    by_class: tuple[ClassCount, ...] = ()
    """On the held-out rows that set it."""

    @property
    def mean_cost(self) -> float | None:
        if (review := self.review_cost) is None or not self.by_class:
            return None
        costs = (c.wrong * self.costs.get(c.name, 1) + (c.rows - c.answered) * review for c in self.by_class)
        return sum(costs) / sum(count.rows for count in self.by_class)


class TrainingData(_Record):
    """Enough to recognise the training data, and none of its rows."""

    rows: int
    digest: str
    sketch: str = ""
    """A Bloom filter, in base64, too coarse to tell whether any one row is in it."""
    sketch_share: float = 1.0
    """The share of all row hashes that the sketch samples."""
    repeat_chance: float = 1.0
    """At most this share of fresh rows should equal a row that occurs once in the training data."""


class Manifest(_Record):
    format_version: int = FORMAT_VERSION
    demur_version: str
    recipe: str
    fusion: str
    classes: tuple[str, ...] = Field(min_length=2)
    views: tuple[View, ...] = Field(min_length=1)
    sources: tuple[Source, ...] = Field(min_length=1)
    label: str
    labels_by: str | None = None
    """Who or what gave the training labels."""
    group: str | None = None
    time: str | None = None
    settings: dict[str, JsonValue]
    options: dict[str, JsonValue] = {}
    """The device, and the targets that training was given. They decide its split, and outlast `calibrate`."""
    libraries: dict[str, str] = {}
    """The versions that wrote it."""
    training_data: TrainingData
    calibration_data: TrainingData | None = None
    """Recognises the rows of the last calibration, or most of them."""
    held_out: HeldOut | None = None
    caution: float | None = None
    """Belief is discounted by the largest probability to this power. The papers' recipes have none."""
    trained_caution: float | None = None
    """What it was before calibration set it. Format 2 has this in its policy."""
    guarantees: tuple[Guarantee, ...] = ()
    policy: Policy | None = None
    calibrated_abstention: float | None = None
    """The share of the calibration rows on which the final rule abstains."""

    @model_validator(mode="after")
    def _sources_read_known_views(self) -> Self:
        known = {view.name for view in self.views}
        if any(not known.issuperset(source.views) for source in self.sources):
            raise ValueError("a source reads an unknown view")
        return self

    @property
    def expected_abstention(self) -> float | None:
        """The share of usual rows on which this file abstains."""
        if self.calibrated_abstention is not None:
            return self.calibrated_abstention
        if (certified := self.guarantee("max_error")) and certified.by_class:
            return 1 - certified.answered / certified.rows
        return self.held_out.abstention_rate if self.held_out else None

    @property
    def has_sets(self) -> bool:
        return any(not guarantee.promise.is_bound for guarantee in self.guarantees)

    @property
    def certified_group(self) -> str | None:
        """`calibrate` may have been given one that training wasn't."""
        return next((guarantee.group for guarantee in self.guarantees), None)

    def find_column(self, name: str) -> tuple[TableView, int]:
        """The first table view that has it, and its place there."""
        view = next(view for view in tables_of(self.views) if name in view.column_names)
        return view, view.column_names.index(name)

    def guarantee(self, kind: str) -> Guarantee | None:
        return next((guarantee for guarantee in self.guarantees if guarantee.kind == kind), None)


def parse_manifest(text: str | None, origin: str) -> Manifest:
    """Read the manifest's JSON. `origin` names the file in an error."""
    if text is None:
        raise ModelFileError(f"{origin} is an ONNX file but not a Demur model: it has no manifest.")
    try:
        fields = json.loads(text)
        # The version comes first: a newer manifest need not fit today's fields.
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise ModelFileError(
                f"{origin} has format version {version} and this Demur reads up to {FORMAT_VERSION}, "
                "so upgrade Demur to use it."
            )
        return Manifest.model_validate(fields)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise ModelFileError(f"{origin} is damaged: its manifest can't be read.") from error
