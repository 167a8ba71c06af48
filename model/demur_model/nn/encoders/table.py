"""Features of a table view: numbers and booleans as they are, and categories one-hot."""

import torch
from torch import Tensor, nn

from demur_model.nn.encoders.encoder import Encoded, Encoder, NetworkEncoder
from demur_model.views import TableView


class TableEncoder(Encoder):
    def __init__(self, view: TableView) -> None:
        super().__init__()
        # (column, category) for each feature; −1 stands for a column that passes through.
        features = [
            (index, category)
            for index, column in enumerate(view.columns)
            for category in range(len(column.categories)) or [-1]
        ]
        self.indicators = tuple(view.columns[index].kind != "number" for index, _ in features)
        self.has_categories = any(column.categories for column in view.columns)
        self.column = nn.Buffer(torch.tensor([index for index, _ in features]))
        self.category = nn.Buffer(torch.tensor([float(category) for _, category in features]))
        self.category_count = nn.Buffer(torch.tensor([float(len(c.categories)) for c in view.columns]))

    def forward(self, cells: Tensor) -> Encoded:
        if not self.has_categories:
            return Encoded(cells)
        unseen = (self.category_count > 0) & ((cells < 0) | (cells >= self.category_count))  # [N, columns]
        # The model knows nothing of an unseen category, so it counts as a missing cell.
        repeated = torch.where(unseen, torch.nan, cells).index_select(1, self.column)  # [N, width]
        passes = (self.category < 0) | repeated.isnan()
        features = torch.where(passes, repeated, (repeated == self.category).float())
        return Encoded(features, 1 - unseen.float().mean(1, keepdim=True))


class TableNetworkEncoder(NetworkEncoder):
    """A user's network on a table. It takes the cells unscaled, with a column's mean for a missing one."""

    def __init__(self, view: TableView, network: nn.Module) -> None:
        super().__init__(network)
        self.table = TableEncoder(view)
        self.filling = nn.Buffer(
            torch.tensor([column.mean or 0.0 for column in view.columns])[self.table.column]
        )

    def forward(self, cells: Tensor) -> Encoded:
        values, trust = self.table(cells)
        known = values.isfinite()
        seen = known.float().amax(1, keepdim=True)
        features = self.network(torch.where(known, values, self.filling)).flatten(1).float()
        return Encoded(features, seen if trust is None else trust * seen)
