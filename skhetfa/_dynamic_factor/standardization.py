"""The map between a panel in its own units and the solvers' equations of z-scores."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skhetfa._dynamic_factor.preparation import estimate_seasonality, winsorize
from skhetfa._dynamic_factor.solvers.equations import Equations, build_equations
from skhetfa._dynamic_factor.solvers.redundancy import Redundancy, measure_redundancy
from skhetfa._dynamic_factor.validation import select_series
from skhetfa._linalg.arrays import Array
from skhetfa._stats.moments import compute_column_moments
from skhetfa._timeseries.calendar import compute_month_ordinals, is_dated, parse_time_index
from skhetfa._timeseries.seasonality import N_SEASONS, Seasonal
from skhetfa._utils.input_scale import check_input_scale, warn_if_out_of_range
from skhetfa._utils.panel import Panel, describe_names
from skhetfa._utils.typing import ColumnName


@dataclass(frozen=True, eq=False)
class Standardizer:
    """The series of a training panel, with their moments and their roles in the model.

    `mean`, `scale` and `seasonal_means` are the estimator's attributes of those names. `counts` is
    each series' number of observations, and `is_modeled` is the mask of those that have loadings.
    """

    columns: pd.Index
    quarterly: Array
    mean: Array
    scale: Array
    seasonal_means: Array
    counts: Array
    redundancy: Redundancy
    is_modeled: Array

    @property
    def seasonal_series(self) -> list[ColumnName]:
        """The names of the series that are seasonally adjusted."""
        return list(self.columns[self.seasonal_means.any(axis=0)])

    def find_column(self, series: ColumnName) -> int:
        """Return the index of the column `series`, which must have loadings."""
        if not isinstance(series, Hashable):
            raise ValueError(f"series must be one column name; got {series!r}.")
        column = int(select_series([series], self.columns, "series").argmax())
        if not self.is_modeled[column]:
            raise ValueError(
                f"{series!r} was constant or had too few values in fit, so it has no loadings. "
                "Fit on more rows, or lower n_components."
            )
        return column

    def check_units(self, panel: Panel, name: str) -> None:
        """Raise if the argument `name` is not in the units of the training panel."""
        adjusted = panel.values - self._get_seasonal_offsets(panel.index, name)
        check_input_scale(adjusted, self.mean, self.scale, self.columns, name)

    def warn_if_out_of_range(self, frame: pd.DataFrame, name: str) -> None:
        """Warn about the series of the argument `name` that are far from their training range."""
        adjusted = frame.to_numpy() - self._get_seasonal_offsets(frame.index)
        scale = self.scale * self.is_modeled  # that of a series without loadings is unreliable
        warn_if_out_of_range(adjusted, self.mean, scale, self.columns, name)

    def compute_offsets(self, index: pd.Index) -> Array:
        """Return the unconditional mean of each cell in the rows `index`."""
        return self.mean + self._get_seasonal_offsets(index)

    def compute_forecast_scales(self) -> Array:
        """Return `scale` for the modeled series, and the std of a forecast error for the others.

        The forecast of such a series is its sample mean. With n normal observations, its error has
        Student's t distribution with n - 1 degrees of freedom, which has a variance only if n > 3.
        """
        ratios = (self.counts + 1) / np.where(self.counts > 3, self.counts - 3, np.nan)
        return np.where(self.is_modeled, self.scale, self.scale * np.sqrt(ratios))

    def build_equations(
        self, frame: pd.DataFrame, *, order: int, noise_ar: bool, weighted: bool = True
    ) -> Equations:
        """Return the equations of the modeled series, with their series weights if `weighted`."""
        deviations = frame.to_numpy() - self.compute_offsets(frame.index)
        z_scores = deviations[:, self.is_modeled] / self.scale[self.is_modeled]
        redundancy = self.redundancy.select_series(self.is_modeled)
        if not weighted:
            redundancy = replace(redundancy, weights=np.ones(len(redundancy.weights)))
        quarterly = self.quarterly[self.is_modeled]
        return build_equations(z_scores, quarterly, redundancy, order=order, noise_ar=noise_ar)

    def compute_likelihood_offset(self, frame: pd.DataFrame, *, weighted: bool) -> float:
        """Return the log-Jacobian of standardizing, plus the density of the unmodeled series."""
        deviations = frame.to_numpy() - self.compute_offsets(frame.index)
        is_varying = self.scale > 0
        series_weights = self.redundancy.weights if weighted else 1.0
        counts = np.count_nonzero(~np.isnan(deviations), axis=0) * series_weights
        is_unmodeled = is_varying & ~self.is_modeled
        z_scores = deviations[:, is_unmodeled] / self.scale[is_unmodeled]
        deviance = np.nansum(z_scores**2 + np.log(2 * np.pi))
        return -float(counts[is_varying] @ np.log(self.scale[is_varying]) + deviance / 2)

    def _get_seasonal_offsets(self, index: pd.Index, name: str = "X") -> Array:
        if self.seasonal_means.any() and not is_dated(index := parse_time_index(index, name)):
            raise ValueError(
                f"{name} has no dates, but fit found seasonality in "
                f"{describe_names(self.seasonal_series)}. Pass a DataFrame indexed by dates, or "
                "fit with seasonal=False."
            )
        return _expand_seasonal_means(self.seasonal_means, index)


def fit_standardizer(
    frame: pd.DataFrame, quarterly: Array, *, seasonal: Seasonal, robust: bool
) -> tuple[Standardizer, pd.DataFrame]:
    """Return the standardizer with every varying series modeled, and the adjusted panel.

    That panel is seasonally adjusted and, if `robust`, winsorized.
    """
    seasonal_means = estimate_seasonality(frame, seasonal)
    adjusted = frame - _expand_seasonal_means(seasonal_means, frame.index)
    if robust:
        adjusted = winsorize(adjusted)
    moments = compute_column_moments(adjusted.to_numpy(), complete=False)
    mean = np.where(moments.counts > 1, moments.mean, np.nan)
    # An exactly periodic series leaves only rounding errors, and is constant once adjusted.
    is_varying = moments.scale > 1e-12 * np.abs(seasonal_means).max(axis=0)
    scale = np.where(is_varying, moments.scale, 0.0)
    redundancy = Redundancy.build_independent(frame.shape[1])
    if robust:
        redundancy = measure_redundancy(np.where(is_varying, adjusted.to_numpy() - mean, np.nan))
    standardizer = Standardizer(
        frame.columns,
        quarterly,
        mean,
        scale,
        seasonal_means,
        moments.counts,
        redundancy,
        is_varying,
    )
    return standardizer, adjusted


def _expand_seasonal_means(seasonal_means: Array, dates: pd.Index) -> Array:
    """Return the seasonal deviation of each cell in the rows `dates`."""
    if not seasonal_means.any():
        return np.broadcast_to(0.0, (len(dates), seasonal_means.shape[1]))
    return seasonal_means[compute_month_ordinals(dates) % N_SEASONS]
