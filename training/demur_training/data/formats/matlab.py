"""MATLAB files, whose matrices may hold a sample in each row or in each column."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_training.data import limits
from demur_training.data.formats.arrays import ArrayTable, in_memory
from demur_training.data.table import Table


def from_mat(path: Path, expected: Sequence[str]) -> Table:
    """A cell array `X` of matrices gives `X1`, `X2`, …, and a struct gives its fields."""
    arrays: dict[str, NDArray[Any]] = {}
    for variable, value in _load(path).items():
        if not variable.startswith("__"):
            for name, array in _unpacked(path, variable, value):
                arrays[f"{variable}.{name}" if name in arrays else name] = array
    samples = _count_samples(arrays, expected)
    matrices = [array.shape for array in arrays.values() if array.ndim == 2 and 1 not in array.shape]
    # A square matrix lies as the others do.
    by_columns = any(rows != samples == columns for rows, columns in matrices)
    turned = {name: _rows_first(array, samples, by_columns) for name, array in arrays.items()}
    return ArrayTable(str(path), {name: in_memory(array) for name, array in turned.items()})


def _load(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return dict(loadmat(file, spmatrix=False))
    except NotImplementedError:
        raise DataError(f"{path} is in MATLAB's 7.3 format. Save it with the option -v7.") from None
    except Exception as error:  # SciPy reports a damaged file in many ways
        raise DataError(f"{path} is damaged or isn't a MATLAB file.") from error


def _unpacked(path: Path, name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if type(value).__name__ in ("MatlabOpaque", "MatlabObject", "MatlabFunction"):
        raise DataError(
            f"{path} holds a MATLAB object, such as a table or a string array, that only MATLAB reads. "
            "Save plain matrices and cell arrays, or use writetable."
        )
    if value is None or not math.prod(value.shape):  # an empty struct, cell or matrix
        return
    if hasattr(value, "toarray"):
        limits.check(f"{path}: {name}", value.shape[0] * value.shape[1], limits.CELLS, "cells")
        yield name, value.toarray()
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _unpacked(path, field, value[field].item())
    elif value.dtype.kind != "O":
        yield name, value
    elif all(isinstance(cell, np.ndarray) and cell.size <= 1 for cell in value.flat):
        cells = [cell.item() if cell.size else None for cell in value.flat]
        yield name, np.fromiter(cells, object).reshape(value.shape)
    else:
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _unpacked(path, f"{name}{number}", cell)


def _count_samples(arrays: dict[str, NDArray[Any]], expected: Sequence[str]) -> int:
    """A model's columns tell it, or else the label does, or else the size that most arrays share."""
    widths = Counter(name.rpartition("_")[0] for name in expected if name.rpartition("_")[2].isdigit())
    for name in expected:
        if name in arrays and arrays[name].size == max(arrays[name].shape):
            return arrays[name].size
    for name, array in arrays.items():
        if array.ndim == 2 and widths[name] in array.shape and widths[name]:
            return array.size // widths[name]
    sizes = Counter(size for array in arrays.values() for size in dict.fromkeys(array.shape) if size > 1)
    return sizes.most_common(1)[0][0] if sizes else 1


def _rows_first(array: NDArray[Any], samples: int, by_columns: bool) -> NDArray[Any]:
    if array.size == 1 and samples > 1:
        return array.reshape(())
    if array.size == samples and samples in array.shape:
        return array.ravel()
    if array.shape[-1] == samples and (array.shape[0] != samples or by_columns):
        return np.moveaxis(array, -1, 0)
    return array
