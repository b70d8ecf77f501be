"""The filter behind every covariance forecast.

Each stage consumes the output of the stages before it, with no feedback. Rows are therefore
processed many at a time, and leave the same state however they are batched.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skhetfa._covariance.solvers.closed_days import CALENDAR_WINDOW_ROWS
from skhetfa._covariance.solvers.constants import (
    BLOCK_ROWS,
    LEAD_LAG_ROWS,
    N_LAGS,
    WINSORIZATION_THRESHOLD,
)
from skhetfa._covariance.solvers.correlation import blend_recent_correlations
from skhetfa._covariance.solvers.dependence import RESIDUAL_WINDOW_ROWS, DependenceModel
from skhetfa._covariance.solvers.ewma import (
    DiscountedSum,
    HalfLives,
    HorizonWeights,
    compute_horizon_weights,
)
from skhetfa._covariance.solvers.factors import FactorEstimates, FactorTracker, InitialFactorModel
from skhetfa._covariance.solvers.forecasts import CovarianceBatch, compute_systematic_variances
from skhetfa._covariance.solvers.screening import ScreenedReturns
from skhetfa._covariance.solvers.spanned_hedges import compute_volatility_level
from skhetfa._covariance.solvers.state import FilterStage, RollingWindow, RowArrays, select_columns
from skhetfa._covariance.solvers.volatility import (
    IdiosyncraticEstimates,
    IdiosyncraticVarianceTracker,
    compute_volatility_inflation,
)
from skhetfa._linalg.arrays import Array, invert_or_zero


@dataclass(frozen=True)
class FilteredRows(RowArrays):
    """Consecutive rows, each with the estimates from the rows before it."""

    screened: ScreenedReturns
    factors: FactorEstimates
    idiosyncratic: IdiosyncraticEstimates
    inflation: Array  # multiplies the volatility of a series with a short history
    recent_residuals: Array  # n_rows x BLOCK_ROWS x n_series, standardized
    recent_presence: Array  # n_rows x CALENDAR_WINDOW_ROWS x n_series

    def __len__(self) -> int:
        return len(self.inflation)

    def forecast(self, dependence: DependenceModel, weights: HorizonWeights) -> CovarianceBatch:
        """Return ``B' F B + D R D`` for each row, summed over the horizons of `weights`."""
        variances = self.idiosyncratic.forecast_variances(weights) * self.inflation**2
        residual = blend_recent_correlations(dependence.residual_loadings, self.recent_residuals)
        uniqueness = 1 - np.einsum("trn,trn->tn", residual, residual)
        residual *= np.sqrt(variances)[:, None]
        return CovarianceBatch(
            loadings=self.factors.loadings * self.inflation[:, None],
            factor_covariance=self.factors.forecast_covariance(weights.linear),
            residual_loadings=residual,
            diagonal=variances * uniqueness,
        )


@dataclass(frozen=True)
class FilterChunk:
    """Filtered rows, and the dependence model that was current for each slice of them."""

    rows: FilteredRows
    blocks: list[tuple[slice, DependenceModel]]


class CovarianceFilter(FilterStage):
    """The stages after the screening. The state is bounded, and linear in the number of series."""

    def __init__(self, model: InitialFactorModel, half_lives: HalfLives) -> None:
        n_series = len(model.mean)
        self.half_lives, self.n_rows = half_lives, 0
        self.fitted_lengths = model.history_lengths
        self.mean_count = DiscountedSum((half_lives.volatility,), 1)
        self.factors = FactorTracker(model, half_lives)
        self.idiosyncratic = IdiosyncraticVarianceTracker(half_lives, n_series)
        self.dependence = DependenceModel.make_empty(half_lives, n_series)
        self.residuals = RollingWindow(RESIDUAL_WINDOW_ROWS, n_series)
        self.standardized = RollingWindow(LEAD_LAG_ROWS + N_LAGS, n_series)
        self.deflated = RollingWindow(BLOCK_ROWS, n_series, fill_value=np.nan)
        self.presence = RollingWindow(CALENDAR_WINDOW_ROWS, n_series, fill_value=False)

    def advance(self, screened: ScreenedReturns) -> FilterChunk:
        """Process the next rows."""
        centered, is_used, has_history = screened.centered, screened.is_used, screened.scale > 0
        scale = np.where(has_history, screened.scale, 1.0)
        row_weights = self._compute_row_weights(is_used)

        # Split the returns into factors and residuals, and track the variances of both.
        factors = self.factors.advance(centered, is_used, scale, row_weights)
        residuals = (centered - np.einsum("tk,tkn->tn", factors.scores, factors.loadings)) * is_used
        variances, regime = self.idiosyncratic.advance(
            residuals, is_used, row_weights, scale, self.factors.prior_uniqueness
        )
        idiosyncratic = IdiosyncraticEstimates(variances, regime, screened.jumps.variances)

        # Forecast each series' volatility one row ahead.
        next_row = compute_horizon_weights(self.half_lives)
        residual_variances = idiosyncratic.forecast_variances(next_row)
        factor_covariance = factors.forecast_covariance(next_row.linear)
        systematic_variances = compute_systematic_variances(factors.loadings, factor_covariance)
        volatilities = np.sqrt(systematic_variances + residual_variances)
        lengths = np.maximum(self.fitted_lengths, screened.n_observations)
        inflation = compute_volatility_inflation(volatilities, has_history, lengths)

        # Divide by those forecasts, and estimate the dependence that remains.
        level = compute_volatility_level(volatilities, screened.scale)
        deflated = (screened.values - screened.location) / level
        residual_history = self.residuals.advance(_winsorize(residuals / residual_variances**0.5))
        blocks = self._update_dependence(
            residual_history,
            self.standardized.advance(_winsorize(centered / volatilities)),
            self.deflated.advance(np.where(screened.is_valid & has_history, deflated, np.nan)),
        )
        presence_history = self.presence.advance(~np.isnan(screened.values))
        filtered = FilteredRows(
            screened,
            factors,
            idiosyncratic,
            inflation,
            recent_residuals=_view_previous_rows(residual_history, len(centered), BLOCK_ROWS),
            recent_presence=_view_previous_rows(
                presence_history, len(centered), CALENDAR_WINDOW_ROWS
            ),
        )
        return FilterChunk(filtered, blocks)

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`, where -1 is a series with no history."""
        windows = (self.residuals, self.standardized, self.deflated, self.presence)
        for stage in (self.factors, self.idiosyncratic, *windows):
            stage.select_series(indices)
        self.dependence = self.dependence.select_series(indices)
        self.fitted_lengths = select_columns(self.fitted_lengths, indices)

    def _compute_row_weights(self, is_used: Array) -> Array:
        """Downweight rows with fewer series than usual, such as weekends, in shared averages."""
        counts = is_used.sum(axis=1, keepdims=True, dtype=float)
        usual_counts = np.maximum(counts, self.mean_count.advance(counts)[:, 0])
        # The variance of a squared cross-sectional mean is inversely proportional to counts**2.
        return (counts * invert_or_zero(usual_counts)) ** 2

    def _update_dependence(
        self, residuals: Array, standardized: Array, deflated: Array
    ) -> list[tuple[slice, DependenceModel]]:
        """Revise the dependence model at each block's end. Each argument starts with its window."""
        n_rows, start, blocks = len(deflated) - BLOCK_ROWS, 0, []
        while start < n_rows:
            stop = min(start + BLOCK_ROWS - self.n_rows % BLOCK_ROWS, n_rows)
            blocks.append((slice(start, stop), self.dependence))
            self.n_rows += stop - start
            if self.n_rows % BLOCK_ROWS == 0:
                self.dependence = self.dependence.update_correlations(
                    residuals[stop : stop + RESIDUAL_WINDOW_ROWS],
                    deflated[stop : stop + BLOCK_ROWS],
                )
            if self.n_rows % LEAD_LAG_ROWS == 0:
                window = standardized[stop : stop + LEAD_LAG_ROWS + N_LAGS]
                self.dependence = self.dependence.update_lead_lag(window)
            start = stop
        return blocks


def _winsorize(values: Array) -> Array:
    return values.clip(-WINSORIZATION_THRESHOLD, WINSORIZATION_THRESHOLD)


def _view_previous_rows(history: Array, n_rows: int, n_previous: int) -> Array:
    """Return a view of the `n_previous` rows before each of the last `n_rows` rows."""
    return sliding_window_view(history[-n_rows - n_previous : -1], n_previous, axis=0).mT
