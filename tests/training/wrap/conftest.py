import numpy as np
import pytest
import torch

from demur_training.data.columns.known import KnownColumns
from demur_training.data.formats import open_table
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from demur_training.wrap.kinds import user_model


@pytest.fixture
def converted():
    """Converts a model on some rows. The result gives probabilities and labels (or −1) on any others."""

    def make(given, data, **selection):
        reporter, selection = Reporter(quiet=True), Selection(label="state", **selection)
        with torch.no_grad():
            rows = user_model(given, selection).prepare(data, selection, "utf-8", reporter)
        layers = rows.model

        def answer(frame):
            table = open_table(frame, [], "utf-8")
            reader = KnownColumns(rows.dataset.views, table, reporter)
            cells = np.column_stack([view.rows for view in reader.encode(table.whole(reader.columns))])
            probabilities, labels, answered = layers(torch.from_numpy(cells))
            return probabilities.numpy(), torch.where(answered > 0, labels, -1)[:, 0].numpy()

        answer.views = rows.dataset.views
        return answer

    return make
