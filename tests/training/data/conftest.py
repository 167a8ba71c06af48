import pytest

from demur_training.data import table


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes, and returns the path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def column(saved):
    """A CSV file with these cells in the column `x`, beside a label `y`."""

    def save(*cells, separator=","):
        rows = [f'"{cell}"{separator}{"ab"[row % 2]}\n' for row, cell in enumerate(cells)]
        return saved("".join([f"x{separator}y\n", *rows]))

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 2)
