import numpy as np
import pytest
import torch

from demur_training.data.columns.known import KnownColumns
from demur_training.data.formats import open_table
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from demur_training.wrap.conversion import convert, user_model
from demur_training.wrap.rows import read_rows


@pytest.fixture
def converted():
    """Converts a model on some rows. The result gives probabilities and labels (or −1) on any others."""

    def make(given, data, **selection):
        reporter, model = Reporter(quiet=True), user_model(given)
        rows = read_rows(data, model, Selection(label="state", **selection), "utf-8", reporter)
        layers = convert(model, rows, reporter).model

        def answer(frame):
            table = open_table(frame, [], "utf-8")
            reader = KnownColumns(rows.dataset.views, table, reporter)
            cells = np.column_stack([view.rows for view in reader.encode(table.whole(reader.columns))])
            probabilities, labels, answered = layers(torch.from_numpy(cells))
            return probabilities.numpy(), torch.where(answered > 0, labels, -1)[:, 0].numpy()

        answer.views = rows.dataset.views
        return answer

    return make
