"""The array type, iteration over blocks and patterns of rows, and safe reciprocals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_BLOCK_CELLS = 1 << 17  # one megabyte of float64, which fits in the CPU cache
_MIN_BLOCK_ROWS = 32  # matrix products are inefficient on fewer rows


def iter_row_blocks(
    n_rows: int, n_columns: int, min_rows: int = _MIN_BLOCK_ROWS
) -> Iterator[slice]:
    """Yield row slices of about one megabyte, each with at least `min_rows` rows."""
    step = max(_BLOCK_CELLS // max(n_columns, 1), min_rows)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def iter_row_patterns(mask: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each distinct row of a boolean `mask`, with the indices of the rows that equal it."""
    rows_by_pattern: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(np.packbits(mask, axis=1)):  # np.unique is slow on wide rows
        rows_by_pattern.setdefault(pattern.tobytes(), []).append(row)
    return ((mask[rows[0]], np.array(rows)) for rows in rows_by_pattern.values())


def invert_or_zero(values: Array) -> Array:
    """Return ``1 / values`` where positive and 0 elsewhere, so a constant series has no weight."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)
