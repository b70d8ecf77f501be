"""The inputs of EM for a training panel: the number of factors and their pattern of loadings."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from skhetfa._decomposition.selection import automatic_count
from skhetfa._decomposition.validation import fit_selector
from skhetfa._linalg.arrays import Array
from skhetfa._stats.robust_scale import compute_robust_scale
from skhetfa._timeseries.calendar import infer_frequency, infer_month_step
from skhetfa._timeseries.seasonality import (
    N_SEASONS,
    Seasonal,
    estimate_seasonal_means,
    get_seasons,
)
from skhetfa._utils.panel import Panel, convert_to_panel
from skhetfa._utils.typing import Estimator

_MAX_AUTO_COMPONENTS = 6
_MIN_QUARTERS_PER_FACTOR = 10  # with fewer, a quarterly series' loadings are overfitted
_MAX_NARROW_SERIES, _MAX_MEDIUM_SERIES = 6, 50
_OUTLIER_THRESHOLD = 10  # interquartile ranges from the median, as in McCracken and Ng (2016)
# With fewer observations, the factors would fit a series exactly and then track it.
_MIN_OBSERVATIONS_PER_PARAMETER = 2
_N_IDIOSYNCRATIC_PARAMETERS = 2


def estimate_seasonality(frame: pd.DataFrame, seasonal: Seasonal) -> Array:
    """Return each calendar month's deviation from each series' mean, with shape (12, n_series)."""
    if (seasons := get_seasons(frame.index)) is None:
        if seasonal and seasonal != "auto":
            raise ValueError(
                "seasonal=True needs monthly or quarterly dates, but the rows of X are "
                f"{infer_frequency(frame.index)}."
            )
        return np.zeros((N_SEASONS, frame.shape[1]))
    means = estimate_seasonal_means(frame.to_numpy(), seasons, seasonal)
    # Any month of a quarter may date a quarterly row.
    return np.repeat(means[2::3], 3, axis=0) if infer_month_step(frame.index) == 3 else means


def winsorize(frame: pd.DataFrame) -> pd.DataFrame:
    """Clip outliers, which would dominate the means, the factor count and the initialization."""
    values = frame.to_numpy()
    scale = compute_robust_scale(values)
    threshold = scale.compute_threshold(_OUTLIER_THRESHOLD)
    clipped = np.clip(values, scale.median - threshold, scale.median + threshold)
    return pd.DataFrame(clipped, *frame.axes)


def select_automatic_count(
    frame: pd.DataFrame, quarterly: Array, is_distinct: Array, order: int
) -> int:
    """Return the monthly series' number of factors, capped at what the sample size supports."""
    max_by_rows = (_count_nonempty_rows(frame) - 1) // (order + 1) - 1
    quarterly_counts = frame.count().to_numpy()[quarterly]
    max_by_series = quarterly_counts // _MIN_OBSERVATIONS_PER_PARAMETER
    max_by_series -= _N_IDIOSYNCRATIC_PARAMETERS
    max_count = int(max_by_series[max_by_series > 0].min(initial=max_by_rows))
    if quarterly_counts.max(initial=0) >= _MIN_QUARTERS_PER_FACTOR:
        max_count = min(max_count, quarterly_counts.max() // _MIN_QUARTERS_PER_FACTOR)
    monthly = frame.to_numpy()[:, ~quarterly & is_distinct]
    if max_count <= 1 or monthly.shape[1] <= 2:
        return 1
    max_count = min(max_count, _MAX_AUTO_COMPONENTS)
    return int(np.clip(_count_factors(convert_to_panel(monthly), max_count), 1, max_count))


def select_count(selector: Estimator, monthly: pd.DataFrame) -> int:
    """Return the count of a user's selector, on the series that are long enough for one loading."""
    min_count = _MIN_OBSERVATIONS_PER_PARAMETER * (1 + _N_IDIOSYNCRATIC_PARAMETERS)
    fitted = fit_selector(selector, monthly.loc[:, monthly.count().to_numpy() >= min_count])
    return max(int(fitted.n_components_), 1)


def build_loading_mask(
    frame: pd.DataFrame, is_varying: Array, n_global: int, blocks: dict[Hashable, Array], order: int
) -> Array:
    """Return the mask of the loadings to estimate. Raise if the panel is too small for them."""
    n_factors, n_rows = n_global + len(blocks), _count_nonempty_rows(frame)
    if n_rows <= (min_rows := (order + 1) * (n_factors + 1)):
        raise ValueError(
            f"X has {n_rows} rows with values, but {n_factors} factors with order={order} need "
            f"more than {min_rows}. Pass more rows, or lower n_components or order."
        )
    mask = np.column_stack([is_varying] * n_global + list(blocks.values()))
    n_parameters = mask.sum(axis=1) + _N_IDIOSYNCRATIC_PARAMETERS
    min_counts = _MIN_OBSERVATIONS_PER_PARAMETER * n_parameters
    mask &= (is_varying & (frame.count().to_numpy() >= min_counts))[:, None]
    for name, members in zip(blocks, mask.T[n_global:], strict=True):
        if not members.any():
            raise ValueError(
                f"Block {name!r} is empty: none of its {blocks[name].sum()} series varies and has "
                "enough values. Add series to it, or drop the block."
            )
    if n_factors > (n_series := int(mask.any(axis=1).sum())):
        raise ValueError(
            f"{n_factors} factors are more than the n_features={n_series} series that vary and "
            f"have at least {min_counts.max()} values. Lower n_components, or pass more series "
            "or rows."
        )
    return mask


def _count_factors(panel: Panel, sufficient_count: int) -> int:
    """Count factors, erring toward more: too few harm a nowcast more than too many.

    On a few series, however, information criteria add a factor for a single correlated pair.
    """
    n_series = len(panel.columns)
    if _MAX_NARROW_SERIES < n_series <= _MAX_MEDIUM_SERIES:
        count, _ = automatic_count.select_automatic_count(
            panel, "IC2", _MAX_AUTO_COMPONENTS, standardize=True, sufficient_count=sufficient_count
        )
        return count
    _, criteria = automatic_count.evaluate_panel(panel, _MAX_AUTO_COMPONENTS, standardize=True)
    return criteria.select_count("Onatski" if n_series <= _MAX_NARROW_SERIES else "IC3")


def _count_nonempty_rows(frame: pd.DataFrame) -> int:
    return int(frame.notna().any(axis=1).sum())
