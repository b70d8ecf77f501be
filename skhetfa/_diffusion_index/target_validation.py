"""Validate the labels of a forecast, its horizon, and the order of its training rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from skhetfa._linalg.arrays import Array
from skhetfa._timeseries.calendar import compute_skipped_fraction
from skhetfa._timeseries.seasonality import estimate_seasonal_means, get_seasons
from skhetfa._utils.limits import MAX_SQUARED_VALUE
from skhetfa._utils.panel import convert_to_panel, convert_to_series, describe_row
from skhetfa._utils.typing import PanelLike, SeriesLike
from skhetfa._utils.warn import warn
from skhetfa.exceptions import SpecificationWarning, TimeOrderWarning

_MAX_SKIPPED_FRACTION = 0.08  # ten folds skip a tenth of the rows; missing labels skip far fewer
_MAX_DETECTED_HORIZON = 64  # rows: five years of months, or a quarter of trading days


def check_labels(y: SeriesLike | None, X: PanelLike, n_rows: int) -> pd.Series:
    """Return y as floats with its name, and NaN for unknown labels, if it matches the rows of X."""
    if y is None:
        raise ValueError("The regressor requires y to be passed, but the target y is None.")
    y = y if hasattr(y, "shape") else np.asarray(y)
    if len(np.shape(y)) == 2:
        column_or_1d(y, warn=True)
    labels = y if isinstance(y, pd.Series) and y.dtype == np.float64 else convert_to_series(y)
    if (np.abs(labels.to_numpy()) > MAX_SQUARED_VALUE).any():
        convert_to_panel(
            labels.to_frame(), name="y", max_abs_value=MAX_SQUARED_VALUE
        )  # names the row
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(labels)}.")
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame):
        _check_same_index(X.index, y.index)
    return labels


def warn_if_folds_leak(index: pd.Index, horizon: int) -> None:
    """Warn if training rows with overlapping labels look like a shuffled or interior fold."""
    if horizon == 1:
        return
    max_fraction = max(_MAX_SKIPPED_FRACTION, (horizon + 1) / len(index))
    if not index.is_monotonic_increasing:
        symptom = "are not in time order"
    elif isinstance(index, pd.DatetimeIndex) and index.freq:
        return  # an index with a frequency skips no date
    elif (skipped_fraction := compute_skipped_fraction(index)) > max_fraction:
        symptom = f"skip {skipped_fraction:.0%} of their span"
    else:
        return
    warn(
        f"The training rows {symptom}, as with shuffled folds or cv=5. Labels overlap at horizon "
        f"{horizon}, so such folds leak the outcomes that they are scored on. Use cv=data.cv(). "
        "If the cause is missing values in the target, nothing leaks.",
        TimeOrderWarning,
    )


def warn_if_labels_overlap(y: Array) -> None:
    """Warn if labels of unknown horizon look like sums or means over several rows.

    A moving sum of h rows is persistent, and its differences have an autocorrelation near -0.5
    at lag h. A seasonal cycle differs by a positive one at lag 2h. Some series have this pattern
    at horizon 1, so it cannot be an error.
    """
    y = y[~np.isnan(y)]
    lags, changes = np.arange(2, min(len(y) // 4, _MAX_DETECTED_HORIZON)), np.diff(y)
    if not len(lags) or not np.ptp(changes) or _compute_autocorrelations(y, [1])[0] < 0.5:
        return
    horizon = lags[_compute_autocorrelations(changes, lags).argmin()]
    at_horizon, at_twice_horizon = _compute_autocorrelations(changes, [horizon, 2 * horizon])
    threshold = max(0.25, 4 / np.sqrt(len(y)))  # half of 0.5, or 4 standard errors
    if at_horizon + max(at_twice_horizon, 0) < -threshold:
        warn(
            f"y looks like overlapping sums or means of {horizon} rows, but neither X nor y states "
            "a horizon, so it defaults to 1: no label is purged, and standard errors may be too "
            f"small. Set the regressor's horizon={horizon} if each outcome ends {horizon} rows "
            "after its origin, or horizon=1 if it ends at the next row.",
            SpecificationWarning,
        )


def warn_if_undated_and_seasonal(labels: pd.Series) -> None:
    """Warn if the labels of an undated X are seasonal: `predict` cannot know a row's season."""
    seasons = get_seasons(labels.index)
    if (
        seasons is not None
        and estimate_seasonal_means(labels.to_numpy()[:, None], seasons, "auto").any()
    ):
        warn(
            "y is seasonal, but X has no dates, so seasonality is not modeled. Pass a dated "
            "DataFrame; in a pipeline, call set_output(transform='pandas'). To ignore "
            "seasonality, set seasonal=False.",
            SpecificationWarning,
        )


def _check_same_index(x_index: pd.Index, y_index: pd.Index) -> None:
    if x_index.equals(y_index):
        return
    mismatches = (pair for pair in zip(x_index, y_index, strict=True) if pair[0] != pair[1])
    x_label, y_label = next(mismatches, (x_index[0], y_index[0]))
    raise ValueError(
        f"X and y have different indexes: X has {describe_row(x_label)} where y has "
        f"{describe_row(y_label)}. Take both from make_forecast_data, or pass y as an array to "
        "match them by position."
    )


def _compute_autocorrelations(values: Array, lags: Iterable[int]) -> Array:
    centered = values - values.mean()
    centered /= np.abs(centered).max()
    return np.array([centered[lag:] @ centered[:-lag] for lag in lags]) / (centered @ centered)
