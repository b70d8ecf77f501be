"""Warnings about series that violate the assumptions of the dynamic factor model."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from skhetfa._linalg.arrays import Array
from skhetfa._stats.moments import compute_column_moments
from skhetfa._timeseries.calendar import infer_frequency
from skhetfa._utils.panel import describe_names
from skhetfa._utils.warn import warn
from skhetfa.exceptions import MissingValueWarning, SpecificationWarning

_MIN_SPACING_COUNT = 6  # observations whose common spacing is unlikely to be chance
# A year-on-year rate is a sum of four quarterly rates. Its first autocorrelation is at least
# 0.75, and that of its differences at lag 4 is about -0.5.
_YEARLY_RATE_LAG_1, _YEARLY_RATE_LAG_4 = 0.65, -0.25
_SEASONAL_PEAK, _MIN_SEASONAL_COUNT = 0.5, 60  # four standard errors at that sample size
_MIN_SEASONAL_FRACTION = 0.05  # of the series; fewer do not form a factor
_UNIT_ROOT_AUTOCORRELATION, _MIN_UNIT_ROOT_COUNT = 0.95, 24


def warn_if_frequency_mismatch(frame: pd.DataFrame, quarterly: Array) -> None:
    """Warn about quarterly series that are not in `quarterly`, and about less frequent series."""
    if infer_frequency(frame.index) not in ("monthly", "numbered"):
        return
    observed = frame.notna().to_numpy()
    counts = observed.sum(axis=0)
    spacings = np.ones(len(counts), dtype=int)
    for column in np.flatnonzero((counts >= _MIN_SPACING_COUNT) & (3 * counts < len(frame) + 3)):
        spacings[column] = np.gcd.reduce(np.diff(np.flatnonzero(observed[:, column])))
    if (is_undeclared := (spacings == 3) & ~quarterly).any():
        warn(
            f"{describe_names(frame.columns[is_undeclared])} has values only in every third "
            "month, and is treated as a monthly series with missing values. List "
            "quarter-on-quarter growth rates in quarterly=[...].",
            SpecificationWarning,
        )
    if (is_infrequent := np.isin(spacings, (6, 12))).any():
        warn(
            f"{describe_names(frame.columns[is_infrequent])} has values only every "
            f"{spacings[is_infrequent][0]} months. Annual and semiannual series are not supported, "
            "in quarterly=[...] or outside it. Drop them, or pass a quarter-on-quarter growth "
            "rate and aggregate its forecasts.",
            SpecificationWarning,
        )


def warn_if_not_quarterly_growth(frame: pd.DataFrame) -> None:
    """Warn about quarterly series with the autocorrelations of year-on-year rates or levels."""
    for index in range(frame.shape[1]):
        values = frame.iloc[:, index].dropna().to_numpy()
        if len(values) < _MIN_UNIT_ROOT_COUNT:
            continue
        persistence, differences = _compute_rank_autocorrelation(values, 1), np.diff(values)
        is_yearly_rate = (
            persistence > _YEARLY_RATE_LAG_1
            and _compute_rank_autocorrelation(differences, 4) < _YEARLY_RATE_LAG_4
        )
        if is_yearly_rate or persistence > _UNIT_ROOT_AUTOCORRELATION:
            warn(
                f"The quarterly series {describe_names(frame.columns[[index]])} has an "
                f"autocorrelation of {persistence:.2f}, and appears to be a year-on-year rate or a "
                "level. quarterly=[...] takes quarter-on-quarter growth rates: pass the difference "
                "of the log level. forecast_path converts its forecasts with units='yoy'.",
                SpecificationWarning,
            )


def warn_if_seasonal(frame: pd.DataFrame) -> None:
    """Warn about monthly series whose autocorrelation has a peak at 12 months."""
    if infer_frequency(frame.index) != "monthly":
        return
    centered = (frame - frame.mean()).fillna(0).to_numpy()
    lag_0, lag_11, lag_12, lag_13 = (
        np.einsum("ti,ti->i", centered[lag:], centered[: max(len(centered) - lag, 0)])
        for lag in (0, 11, 12, 13)
    )
    is_seasonal = lag_12 - np.maximum(np.maximum(lag_11, lag_13), 0) > _SEASONAL_PEAK * lag_0
    is_seasonal &= frame.count().to_numpy() >= _MIN_SEASONAL_COUNT
    if is_seasonal.sum() > _MIN_SEASONAL_FRACTION * len(is_seasonal):
        warn(
            f"X has seasonal series: {describe_names(frame.columns[is_seasonal])}. The "
            f"autocorrelation at 12 months is over {_SEASONAL_PEAK} above those at 11 and 13. "
            "The factors would transmit the seasonality to other series. seasonal='auto' removes "
            "a fixed pattern; adjust or drop series whose pattern changes over time.",
            SpecificationWarning,
        )


def warn_if_nonstationary(frame: pd.DataFrame) -> None:
    """Warn if over a third of the series have a first autocorrelation near 1, as levels do."""
    values = frame.to_numpy()
    levels, differences = (
        compute_column_moments(array, complete=False) for array in (values, np.diff(values, axis=0))
    )
    is_testable = (differences.counts >= _MIN_UNIT_ROOT_COUNT) & (levels.scale > 0)
    autocorrelations = 1 - (differences.scale * levels.inverse_scale) ** 2 / 2
    is_persistent = is_testable & (autocorrelations > _UNIT_ROOT_AUTOCORRELATION)
    if 3 * is_persistent.sum() > is_testable.sum():
        warn(
            f"{is_persistent.sum()} series of X appear to be in levels, with an autocorrelation "
            f"above {_UNIT_ROOT_AUTOCORRELATION}: {describe_names(frame.columns[is_persistent])}. "
            "The model assumes stationary series. Transform them with datasets.prepare_panel.",
            SpecificationWarning,
        )


def warn_if_unmodeled(columns: pd.Index) -> None:
    """Warn that `columns`, if there are any, have no loadings."""
    if len(columns):
        warn(
            f"{describe_names(columns)} has no loadings, so its forecast is its mean. A series "
            "needs to vary, to be in a block if n_components=0, and to have two values for each "
            "factor and four more.",
            MissingValueWarning,
        )


def _compute_rank_autocorrelation(values: Array, lag: int) -> float:
    """Return the autocorrelation of the ranks, which is robust to a crisis."""
    ranks = rankdata(values) - (len(values) + 1) / 2
    scale = np.linalg.norm(ranks[lag:]) * np.linalg.norm(ranks[:-lag])
    return float(ranks[lag:] @ ranks[:-lag] / scale) if scale else 0.0
