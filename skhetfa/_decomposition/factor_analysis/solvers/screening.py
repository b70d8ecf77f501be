"""Detect panels that are not clean returns: levels, and outliers that are not common shocks."""

from typing import Literal

import numpy as np

from skhetfa._linalg.arrays import Array, iter_row_blocks
from skhetfa._stats.moments import Moments, standardize_panel
from skhetfa._stats.robust_scale import compute_robust_scale

_N_SAMPLED_ROWS = 128
_OUTLIER_THRESHOLD = 10  # standard deviations of a series' other values
_OUTLIER_VARIANCE_FRACTION = 0.4
_GAUSSIAN_IQR = 1.349  # in standard deviations
_TAIL_LEVEL, _GAUSSIAN_TAIL_QUANTILE = 0.9, 1.645  # of absolute values, in standard deviations


def detect_levels(X: Array, moments: Moments) -> bool:
    """Return whether over 75% of the series have nearly the autocorrelation of a random walk."""
    stride = len(X) // _N_SAMPLED_ROWS + 1
    max_durbin_watson = min(3 / np.sqrt(len(X)), 0.4)
    n_persistent = n_tested = 0
    for columns in iter_row_blocks(X.shape[1], 4 * _N_SAMPLED_ROWS):
        current = X[1::stride, columns]
        differences = np.subtract(current, X[:-1:stride, columns], dtype=float)
        # Use the variance of the sampled rows, which an outlier in another row cannot inflate.
        levels = current - moments.mean[columns]
        is_tested = moments.scale[columns] > 0
        if (missing_mask := np.isnan(differences)).any():
            differences[missing_mask] = levels[missing_mask] = 0.0
            is_tested &= ~missing_mask.all(axis=0)
        max_sums = max_durbin_watson * np.einsum("ti,ti->i", levels, levels)
        is_persistent = np.einsum("ti,ti->i", differences, differences) < max_sums
        n_persistent += int(np.sum(is_persistent & is_tested))
        n_tested += int(is_tested.sum())
    return n_persistent > 0.75 * n_tested


def find_outliers(X: Array, moments: Moments) -> list[tuple[int, int]]:
    """Return the row and column of the largest outlier of each series that outliers dominate.

    An outlier is a large residual from the panel's dominant factor, so a market crash is not one.
    Outliers dominate a series if they account for `_OUTLIER_VARIANCE_FRACTION` of its variance, or
    if most series have one on the same row.
    """
    # A candidate exceeds 4 standard deviations and 2% of its series' sum of squares.
    thresholds = moments.scale * np.sqrt(np.maximum(moments.counts / 50, 16))
    thresholds[thresholds == 0] = np.inf
    upper = np.asarray(moments.mean + thresholds, X.dtype)
    lower = np.asarray(moments.mean - thresholds, X.dtype)
    rows, columns = _find_values_outside(X, lower, upper)
    scores = (X[rows, columns] - moments.mean[columns]) * moments.inverse_scale[columns]
    fractions = scores**2 / moments.counts[columns]
    candidate_fractions = np.bincount(columns, fractions, X.shape[1])
    trimmed_scales = np.sqrt(np.maximum(1 - candidate_fractions, 1e-12))
    scores /= trimmed_scales[columns]
    if not np.any(np.abs(scores) > _OUTLIER_THRESHOLD):
        return []
    distinct_rows, row_codes = np.unique(rows, return_inverse=True)
    standardized = standardize_panel(X[distinct_rows], moments)
    majority_counts = np.count_nonzero(standardized, axis=1) / 2
    # Outliers are a subset of the candidates, so these bounds usually avoid the dominant axis.
    has_dominated_column = candidate_fractions.max() > _OUTLIER_VARIANCE_FRACTION
    if not (has_dominated_column or np.any(np.bincount(row_codes) > majority_counts)):
        return []

    axis = _estimate_dominant_axis(X, moments, trimmed_scales)
    dominant_factor = standardized @ (axis / trimmed_scales)
    is_outlier = np.abs(scores - dominant_factor[row_codes] * axis[columns]) > _OUTLIER_THRESHOLD
    fractions *= is_outlier
    column_fractions = np.bincount(columns, fractions, X.shape[1])
    is_corrupt_row = np.bincount(row_codes, is_outlier) > majority_counts
    is_dominated = column_fractions > _OUTLIER_VARIANCE_FRACTION
    is_dominated[columns[is_outlier & is_corrupt_row[row_codes]]] = True
    ascending = np.argsort(fractions)  # so that each column's largest outlier is stored last
    largest_rows = dict(zip(columns[ascending].tolist(), rows[ascending].tolist(), strict=True))
    ranking = np.argsort(-column_fractions)
    return [(largest_rows[column], column) for column in ranking[is_dominated[ranking]].tolist()]


def mask_outliers(X: Array, columns: list[int]) -> Array:
    """Return a copy of X with NaN for the outliers of `columns`.

    Their scale is robust, since the largest outlier hides the others from the standard deviation.
    A thinly traded or pegged series has a degenerate interquartile range, so its scale comes from
    an upper quantile of its nonzero deviations. Each of `columns` must vary.
    """
    masked, values = X.copy(), X[:, columns]
    scale = compute_robust_scale(values)
    threshold = scale.compute_threshold(_OUTLIER_THRESHOLD / _GAUSSIAN_IQR)
    deviations = np.abs(values - scale.median)
    for index in np.flatnonzero(scale.degenerate):
        nonzero = deviations[deviations[:, index] > 0, index]
        quantile = np.quantile(nonzero, _TAIL_LEVEL, method="lower")
        threshold[index] = _OUTLIER_THRESHOLD * quantile / _GAUSSIAN_TAIL_QUANTILE
    masked[:, columns] = np.where(deviations > threshold, np.nan, values)
    return masked


def _find_values_outside(X: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Return the row and column indices of the values outside their column's bounds."""
    row_indices, column_indices = [], []
    for block in iter_row_blocks(*X.shape):
        mask = (X[block] > upper) | (X[block] < lower)
        # A flat search in memory order is several times faster than np.nonzero.
        order: Literal["C", "F"] = "F" if mask.flags.f_contiguous else "C"
        rows, columns = np.unravel_index(np.flatnonzero(mask.ravel(order)), mask.shape, order)
        row_indices.append(block.start + rows)
        column_indices.append(columns)
    return np.concatenate(row_indices), np.concatenate(column_indices)


def _estimate_dominant_axis(X: Array, moments: Moments, trimmed_scales: Array) -> Array:
    """Return the first principal axis of a winsorized sample of the rows, by power iteration."""
    sample = standardize_panel(X[:: len(X) // _N_SAMPLED_ROWS + 1], moments)
    sample = np.clip((sample - compute_robust_scale(sample).median) / trimmed_scales, -3, 3)
    axis = np.sign(sample[:, np.argmax(np.sum(sample**2, axis=0))]) @ sample
    for _ in range(3):
        axis = sample @ axis @ sample
        axis /= np.linalg.norm(axis) + 1e-300
    return axis
