"""Deterministic seasonality: robust calendar-month means, and an F test for them."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import fdtrc, fdtri

from skhetfa._linalg.arrays import Array
from skhetfa._timeseries.calendar import compute_month_ordinals, infer_month_step, is_dated

Seasonal: TypeAlias = Literal["auto"] | bool

N_SEASONS = 12
_SIGNIFICANCE_LEVEL = 0.001  # a panel has hundreds of series, most of them already adjusted
_WINSORIZING_THRESHOLD = 6.0  # median absolute residuals: 4 standard deviations of normal data
_MIN_SEASON_COUNT = 2


def get_seasons(index: pd.Index) -> Array | None:
    """Return each row's season, or None unless `index` holds monthly or quarterly dates.

    The season is the calendar month, from 0 to 11. That of a quarterly row is its quarter's last
    month, however the quarter is dated.
    """
    months_per_period = infer_month_step(index) if is_dated(index) and len(index) > 1 else 0
    if months_per_period not in (1, 3):
        return None
    months = compute_month_ordinals(index) % N_SEASONS
    return months if months_per_period == 1 else months // 3 * 3 + 2


def estimate_seasonal_means(
    values: Array, seasons: Array, seasonal: Seasonal, *, half_life: float | None = None
) -> Array:
    """Return each season's deviation from each column's mean, with shape (12, n_columns).

    Residuals from the seasonal medians are winsorized, so that a crisis is not mistaken for a
    season. ``"auto"`` multiplies a column's deviations by ``max(0, 1 - (c / F) ** 2)``, where F
    is the one-way ANOVA statistic and c its critical value: 0 where the test does not reject,
    and continuous in the data. A season with under two observations has a deviation of 0.

    With a `half_life` in years, the means (but not the test) weight recent rows more, to follow
    a pattern that evolves.
    """
    if not seasonal:
        return np.zeros((N_SEASONS, values.shape[1]))
    table = _tabulate_by_season(values, seasons)
    missing_mask = np.isnan(table)
    counts = table.shape[2] - np.einsum("isy->is", missing_mask, dtype=int)
    medians = _get_medians(np.sort(table), 0, counts)  # NaN sorts last
    residuals = np.subtract(table, medians[:, :, None], out=table)
    np.copyto(residuals, 0.0, where=missing_mask)
    counts[counts < _MIN_SEASON_COUNT] = 0
    medians[counts == 0] = 0.0
    _winsorize_rows(residuals.reshape(len(table), -1))

    corrections = np.einsum("isy->is", residuals) / np.maximum(counts, 1)
    deviations = _center_means(medians + corrections, counts)
    shrinkage = np.ones(len(table))
    if seasonal == "auto":
        n_seasons, n_observations = np.count_nonzero(counts, axis=1), counts.sum(axis=1)
        between = np.sum(counts * deviations**2, axis=1)
        within = np.einsum("isy,isy->i", residuals, residuals)
        within -= np.sum(counts * corrections**2, axis=1)
        shrinkage = _compute_shrinkage(between, within, n_seasons - 1, n_observations - n_seasons)
    if half_life is not None:
        weights = ~missing_mask * 0.5 ** (np.arange(table.shape[2])[::-1] / half_life)
        total_weights = weights.sum(axis=2)
        corrections = np.vecdot(weights, residuals) / np.where(total_weights, total_weights, 1.0)
        deviations = _center_means(medians + corrections, counts)
    return deviations.T * shrinkage


def _center_means(means: Array, counts: Array) -> Array:
    """Subtract each column's overall mean from the `means` of the seasons that have `counts`."""
    overall_means = np.vecdot(counts, means)[:, None] / np.maximum(counts.sum(axis=1), 1)[:, None]
    deviations = (means - overall_means) * (counts > 0)
    # Rounding must not give a constant column a seasonal pattern.
    deviations[np.abs(deviations) <= 1e-12 * np.abs(overall_means)] = 0.0
    return deviations


def _tabulate_by_season(values: Array, seasons: Array) -> Array:
    """Return the values with shape (n_columns, 12, n_years), padded with NaN."""
    counts = np.bincount(seasons, minlength=N_SEASONS)
    is_filled = np.arange(max(counts.max(), 1)) < counts[:, None]
    rows = np.zeros(is_filled.shape, np.intp)
    rows[is_filled] = np.argsort(seasons, kind="stable")
    table = np.asarray(values, float).T.take(rows, axis=1)
    table[:, ~is_filled] = np.nan
    return table


def _winsorize_rows(residuals: Array) -> None:
    """Clip each row in place, at a multiple of the median of its nonzero magnitudes."""
    magnitudes = np.abs(residuals)
    magnitudes.sort()
    # Zeros are missing values, the medians themselves, or ties, and say nothing about the scale.
    zero_counts = (magnitudes > 0).argmax(axis=1)
    scales = _get_medians(magnitudes, zero_counts, magnitudes.shape[1] - zero_counts)
    thresholds = _WINSORIZING_THRESHOLD * scales[:, None]
    np.minimum(residuals, thresholds, out=residuals)
    np.maximum(residuals, -thresholds, out=residuals)


def _get_medians(ordered: Array, starts: Array | int, counts: Array) -> Array:
    """Return the median of the `counts` values from `starts` along the sorted last axis."""
    offsets = starts + np.arange(0, ordered.size, ordered.shape[-1]).reshape(counts.shape)
    lower, upper = offsets + np.maximum(counts - 1, 0) // 2, offsets + counts // 2
    return (ordered.take(lower) + ordered.take(upper)) / 2


def _compute_shrinkage(between: Array, within: Array, df_between: Array, df_within: Array) -> Array:
    """Return the multiplier of each column's deviations, from its ANOVA sums of squares."""
    with np.errstate(divide="ignore", invalid="ignore"):  # NaN for a constant or empty column
        statistics = (between / df_between) / (np.maximum(within, 0.0) / df_within)
    # A critical value costs many times as much as a p-value, and few columns need one.
    is_significant = fdtrc(df_between, df_within, statistics) < _SIGNIFICANCE_LEVEL
    critical_values = fdtri(
        df_between[is_significant], df_within[is_significant], 1 - _SIGNIFICANCE_LEVEL
    )
    shrinkage = np.zeros(len(between))
    shrinkage[is_significant] = 1 - (critical_values / statistics[is_significant]) ** 2
    return shrinkage
