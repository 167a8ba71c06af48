"""Features of a table view: its cells, with a date as its month, weekday and hour."""

import torch
from torch import Tensor, nn

from demur_model.nn.encoders.encoder import Encoded, Encoder, NetworkEncoder
from demur_model.nn.features import FeatureLayout, Features
from demur_model.nn.one_hot import OneHot
from demur_model.views import TableView

# What one step of a date's month, weekday and hour adds to its code, and how many steps each has.
_DATE_UNITS, _DATE_STEPS = (168.0, 24.0, 1.0), (12.0, 7.0, 24.0)


class TableEncoder(Encoder):
    def __init__(self, view: TableView) -> None:
        super().__init__()
        places = [place for place, c in enumerate(view.columns) for _ in range(3 if c.kind == "date" else 1)]
        self.columns = [view.columns[place] for place in places]
        self.indicators = tuple(column.kind != "number" for column in self.columns)
        self.has_sentinels = any(column.sentinel is not None for column in view.columns)
        self.has_dates = len(places) > len(view.columns)
        self.sentinel = nn.Buffer(
            torch.tensor([torch.nan if c.sentinel is None else c.sentinel for c in view.columns])
        )
        self.place = nn.Buffer(torch.tensor(places))
        self.is_date = nn.Buffer(torch.tensor([column.kind == "date" for column in self.columns]))
        part = (self.is_date.cumsum(0) - 1) % 3
        self.unit = nn.Buffer(torch.tensor(_DATE_UNITS)[part])
        self.steps = nn.Buffer(torch.tensor(_DATE_STEPS)[part])

    @property
    def categories(self) -> tuple[int, ...]:
        return tuple(len(column.categories) for column in self.columns)

    def forward(self, cells: Tensor) -> Encoded:
        if self.has_sentinels:
            cells = torch.where(cells == self.sentinel, torch.nan, cells)
        if self.has_dates:
            cells = cells.index_select(1, self.place)
            # Half a step keeps each quotient clear of a whole number, however a runtime rounds it.
            turns = (((cells + 0.5) / self.unit).floor() + 0.5) / self.steps
            cells = torch.where(self.is_date, turns - turns.floor(), cells)
        return Encoded(cells)


class TableNetworkEncoder(NetworkEncoder):
    """A user's network on a table. It takes the cells unscaled, with a column's mean for a missing one."""

    def __init__(self, view: TableView, network: nn.Module) -> None:
        super().__init__(network)
        self.table = table = TableEncoder(view)
        self.one_hot = OneHot(
            FeatureLayout((view.name,), (len(table.columns),), (False,), table.indicators, table.categories)
        )
        means = torch.tensor([column.mean or 0.0 for column in table.columns])
        self.filling = nn.Buffer(means[self.one_hot.column])

    def forward(self, cells: Tensor) -> Encoded:
        values, trust = self.one_hot(Features(self.table(cells).features, self.filling.new_ones(1)))
        known = values.isfinite()
        features = self.network(torch.where(known, values, self.filling)).flatten(1).float()
        return Encoded(features, known.float().amax(1, keepdim=True) * trust)
