"""Means, scales and covariances of a panel, in one pass and without a copy.

Sums accumulate in float64. For a float32 panel, ``dtype=float32`` computes each block's products
twice as fast, to about six digits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhetfa._linalg.arrays import Array, invert_or_zero, iter_row_blocks

_FLOAT64 = np.dtype(float)
_MAX_NARROW_COLUMNS = 56
_MAX_SERIAL_PRODUCTS = 400_000  # OpenBLAS computes up to this many products on one thread
_RELATIVE_TOLERANCE = 4 * np.finfo(float).eps
_RATE_TOLERANCE = 1e-9  # the relative rounding error of a growth rate of 1e-6 per period
_FLOAT32_SPACING = 2.0**-24  # just below 1


@dataclass(frozen=True)
class Moments:
    """Each column's mean and standard deviation (divisor n) over its `counts` observations.

    `scale` is exactly 0 for a constant or empty column.
    """

    mean: Array
    scale: Array
    counts: Array

    @cached_property
    def inverse_scale(self) -> Array:
        """The multiplier that standardizes each column; 0 for a constant one."""
        return invert_or_zero(self.scale)


def compute_column_moments(X: Array, *, complete: bool, dtype: np.dtype = _FLOAT64) -> Moments:
    """Return the moments of each column. ``complete=True`` asserts that X has no NaN."""
    shift = _choose_shift(X, complete, dtype)
    sums, squares = np.zeros((2, X.shape[1]))
    counts = np.full(X.shape[1], len(X))
    for rows in iter_row_blocks(*X.shape):
        block = _subtract_shift(X[rows], shift, copy=not complete)
        if not complete:
            missing_mask = np.isnan(block)
            counts -= np.count_nonzero(missing_mask, axis=0)
            np.copyto(block, 0.0, where=missing_mask)
        sums += np.ones(len(block), dtype) @ block
        squares += np.einsum("ti,ti->i", block, block)
    shifted_mean = sums / np.maximum(counts, 1)
    variance = squares / np.maximum(counts, 1) - shifted_mean**2
    return _build_moments(X, shift + shifted_mean, variance, counts)


def is_constant(mean: Array, scale: Array) -> Array:
    """Return whether a standard deviation of `scale` around `mean` is only rounding error.

    A growth rate is a ratio minus 1, so its rounding error is relative to 1 and not to itself.
    """
    magnitude = np.abs(mean)
    rate_tolerance = _RATE_TOLERANCE * np.minimum(magnitude, 1.0)
    return ~(scale > np.maximum(_RELATIVE_TOLERANCE * magnitude, rate_tolerance))


def is_varying(X: Array) -> Array:
    """Return whether each column is neither empty nor constant up to rounding error."""
    # Halved first, so that their sum and difference cannot overflow.
    half_max, half_min = np.fmax.reduce(X) / 2, np.fmin.reduce(X) / 2
    midrange, half_range = half_max + half_min, half_max - half_min
    return ~(is_constant(midrange, half_range) | _is_float32_rounding(X, half_range))


def compute_covariance(X: Array, dtype: np.dtype = _FLOAT64) -> tuple[Moments, Array]:
    """Return the moments and the N x N covariance (divisor T) of a complete panel."""
    n_rows, n_columns = X.shape
    shift = _choose_shift(X, True, dtype)
    sums, products = np.zeros(n_columns), np.zeros((n_columns, n_columns))
    # Long blocks amortize the accumulation of the N x N products.
    for rows in iter_row_blocks(n_rows, min(n_columns, 32)):
        block = _subtract_shift(X[rows], shift)
        sums += np.ones(len(block), dtype) @ block
        products += _compute_gram(block)
    shifted_mean = sums / n_rows
    products /= n_rows
    products -= np.outer(shifted_mean, shifted_mean)
    counts = np.full(n_columns, n_rows)
    return _build_moments(X, shift + shifted_mean, products.diagonal(), counts), products


def standardize_panel(X: Array, moments: Moments) -> Array:
    """Return X standardized, in its own dtype, with 0 for missing values."""
    values = np.empty(X.shape, X.dtype)
    for rows in iter_row_blocks(*X.shape):
        block = np.subtract(X[rows], moments.mean, out=values[rows])
        block *= moments.inverse_scale
        np.copyto(block, 0.0, where=np.isnan(block))
    return values


def multiply_centered(
    X: Array, moments: Moments, right: Array, dtype: np.dtype = _FLOAT64
) -> Array:
    """Return ``(X - mean) @ right``; a row with a missing value gives NaN."""
    shift = _discard_small_shifts(moments.mean, moments.scale, dtype)
    product = np.empty((len(X), right.shape[1]), order="F")  # each column is a time series
    multiplier = right.astype(dtype, copy=False)
    for rows, block in _iter_shifted_blocks(X, shift):
        np.matmul(block, multiplier, out=product[rows])
    product -= (moments.mean - shift) @ right
    return product


def premultiply_centered(
    X: Array, moments: Moments, left: Array, dtype: np.dtype = _FLOAT64
) -> Array:
    """Return ``left @ (X - mean)`` for a complete panel."""
    shift = _discard_small_shifts(moments.mean, moments.scale, dtype)
    product = np.outer(left.sum(axis=1), shift - moments.mean)
    for rows, block in _iter_shifted_blocks(X, shift):
        product += left[:, rows].astype(dtype, copy=False) @ block
    return product


def _compute_gram(block: Array) -> Array:
    """Return X'X. Threads slow a narrow X down, so it is split into single-threaded chunks."""
    n_rows, n_columns = block.shape
    chunk_length = _MAX_SERIAL_PRODUCTS // n_columns**2
    if n_columns > _MAX_NARROW_COLUMNS or n_rows <= chunk_length:
        return block.T @ block
    remainder = block[: n_rows % chunk_length]
    chunks = block[len(remainder) :].reshape(-1, chunk_length, n_columns)
    return (chunks.mT @ chunks).sum(axis=0) + remainder.T @ remainder


def _choose_shift(X: Array, complete: bool, dtype: np.dtype) -> Array:
    """Choose a value to subtract from each column, to prevent cancellation in its variance."""
    if complete:
        sample = X[:: max(len(X) // 8, 1)].astype(float)
        return _discard_small_shifts(sample[0], np.ptp(sample, axis=0), dtype)
    first_observed = np.zeros(X.shape[1], dtype=np.intp)
    initially_missing = np.flatnonzero(np.isnan(X[0]))
    for block in iter_row_blocks(len(initially_missing), len(X)):
        columns = initially_missing[block]
        first_observed[columns] = np.isnan(X[:, columns]).argmin(axis=0)
    return np.nan_to_num(X[first_observed, np.arange(X.shape[1])].astype(dtype))


def _discard_small_shifts(shift: Array, scale: Array, dtype: np.dtype) -> Array:
    """Set to 0 each shift that gains no precision, since a shift of 0 needs no copy."""
    is_needed = np.abs(shift) > (30 if dtype == _FLOAT64 else 2) * scale
    return (shift * is_needed).astype(dtype)


def _iter_shifted_blocks(X: Array, shift: Array) -> Iterator[tuple[slice, Array]]:
    """Yield ``X - shift`` in blocks, or X itself if no copy is needed."""
    is_usable_in_place = X.dtype == _FLOAT64 and X.flags.forc and not shift.any()
    for rows in [slice(None)] if is_usable_in_place else iter_row_blocks(*X.shape):
        yield rows, _subtract_shift(X[rows], shift)


def _subtract_shift(block: Array, shift: Array, *, copy: bool = False) -> Array:
    return block - shift if copy or shift.any() else block.astype(shift.dtype, copy=False)


def _build_moments(X: Array, mean: Array, variance: Array, counts: Array) -> Moments:
    scale = np.sqrt(np.maximum(variance, 0.0))
    constant_mask = is_constant(mean, scale) | _is_float32_rounding(X, scale)
    return Moments(mean, np.where(constant_mask, 0.0, scale), counts)


def _is_float32_rounding(X: Array, scale: Array) -> Array:
    """Detect constant growth rates, as fractions or in percent, that were computed in float32.

    A real series can have as small a scale. But a ratio near 1, or a difference of logarithms,
    is an integer multiple of float32's spacing, and these columns take a few adjacent multiples.
    """
    result = np.zeros(np.shape(scale), bool)
    for spacing in (_FLOAT32_SPACING, 100 * _FLOAT32_SPACING):
        for column in np.flatnonzero((scale > spacing / 20) & (scale < 16 * spacing)):
            multiples = X.reshape(len(X), -1)[:, column].astype(float) / spacing
            multiples = multiples[~np.isnan(multiples)]
            are_integers = len(multiples) > 8 and np.abs(multiples - multiples.round()).max() < 0.05
            result.flat[column] |= are_integers and 0.5 < np.ptp(multiples) < 33
    return result
