"""Idiosyncratic variances, and the shrinkage of volatilities with a short history."""

from dataclasses import dataclass

import numpy as np

from skhetfa._covariance.solvers.constants import (
    MIN_HISTORY_LENGTH,
    MIN_VARIANCE_FRACTION,
    REFERENCE_VOLATILITY_QUANTILE,
    WINSORIZATION_THRESHOLD,
)
from skhetfa._covariance.solvers.cross_section import compute_row_means, compute_row_quantiles
from skhetfa._covariance.solvers.ewma import EWMA, HalfLives, HorizonWeights
from skhetfa._covariance.solvers.shrinkage import EncompassingWeight
from skhetfa._covariance.solvers.state import FilterStage, RowArrays
from skhetfa._linalg.arrays import Array


@dataclass(frozen=True)
class IdiosyncraticEstimates(RowArrays):
    """EWMAs from the rows before each row, with half-lives along the second axis."""

    variances: Array  # of each series' squared residuals
    regime: Array  # of the cross-sectional bias statistic, over its long-run average
    jump_variances: Array

    def forecast_variances(self, weights: HorizonWeights) -> Array:
        """Return each row's forecast of the idiosyncratic variances."""
        adjusted = (self.regime @ weights.bilinear)[:, None] @ self.variances
        return adjusted[:, 0] + weights.linear @ self.jump_variances


class IdiosyncraticVarianceTracker(FilterStage):
    """Each series' residual variance, times a volatility regime adjustment that all share.

    The adjustment is that of Menchero, Orr and Wang (2011): an EWMA of the cross-sectional mean
    of the squared residuals over their forecasts.
    """

    def __init__(self, half_lives: HalfLives, n_series: int) -> None:
        self.variances = EWMA(half_lives.variances, n_series)
        self.clustering_weight = EncompassingWeight(half_lives.long_run)
        self.bias = EWMA(half_lives.variances, 1)

    def advance(
        self,
        residuals: Array,
        is_used: Array,
        row_weights: Array,
        scale: Array,
        prior_uniqueness: Array,
    ) -> tuple[Array, Array]:
        """Return the `variances` and the `regime` of `IdiosyncraticEstimates`."""
        squares, total_variance = residuals**2, scale**2
        variances = self.variances.advance(squares, is_used, total_variance * prior_uniqueness)
        np.maximum(variances, MIN_VARIANCE_FRACTION * total_variance[:, None], out=variances)
        long_run, forecasts = variances[:, -1].copy(), variances.mean(axis=1)
        ratios = np.minimum(squares / forecasts, WINSORIZATION_THRESHOLD**2)
        long_run_ratios = long_run / forecasts
        weights = self.clustering_weight.advance(
            (1 - long_run_ratios) * is_used, ratios - long_run_ratios
        )
        if weights.min() < 1:
            variances *= weights
            variances += (1 - weights) * long_run[:, None]
        bias = compute_row_means(ratios, is_used) + MIN_VARIANCE_FRACTION
        averages = self.bias.advance(bias, row_weights, 1.0)[:, :, 0]
        return variances, averages / averages[:, -1:]

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`."""
        self.variances.select_series(indices)


def compute_volatility_inflation(
    volatilities: Array, has_history: Array, n_observations: Array
) -> Array:
    """Return multipliers that shrink log volatilities up toward the cross-sectional reference.

    This is the structural-model blend of Menchero, Orr and Wang (2011). The weight of the
    reference falls smoothly from 1, with no history, to 0 at `MIN_HISTORY_LENGTH` observations.
    """
    if n_observations.min() >= MIN_HISTORY_LENGTH:
        return np.ones_like(volatilities)
    lengths = np.minimum(n_observations, MIN_HISTORY_LENGTH)
    is_peer = has_history & (lengths >= compute_row_quantiles(lengths, has_history, 0.5))
    reference = compute_row_quantiles(volatilities, is_peer, REFERENCE_VOLATILITY_QUANTILE)
    ratios = np.where(reference > 0, reference / volatilities, 1.0)
    reference_weights = (1 - lengths / MIN_HISTORY_LENGTH) ** 2
    return np.where(has_history, np.maximum(ratios, 1.0) ** reference_weights, ratios)
