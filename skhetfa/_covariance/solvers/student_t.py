"""Heavy and skewed tails around a covariance forecast: risk measures and simulated paths."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import beta, stdtrit

from skhetfa._covariance.solvers.constants import (
    MAX_DEGREES_OF_FREEDOM,
    MAX_SKEW,
    MIN_DEGREES_OF_FREEDOM,
    PRIOR_DEGREES_OF_FREEDOM,
)
from skhetfa._covariance.solvers.ewma import HalfLives, compute_decay
from skhetfa._covariance.solvers.forecasts import CovarianceBatch
from skhetfa._covariance.solvers.low_rank import draw_gaussian
from skhetfa._linalg.arrays import Array

_DEGREES_OF_FREEDOM_GRID = np.geomspace(MIN_DEGREES_OF_FREEDOM, MAX_DEGREES_OF_FREEDOM)


def _compute_mean_absolute_value(df: Array | float) -> Array:
    """Return the mean absolute value of Student's t with unit variance."""
    return 2 * np.sqrt(df - 2) / (df - 1) / beta(df / 2, 0.5)


# The arguments of `SkewedStudentT.match_moments` for a symmetric distribution.
PRIOR_MOMENTS = np.array([_compute_mean_absolute_value(PRIOR_DEGREES_OF_FREEDOM), 1.0, 0.5])


@dataclass(frozen=True)
class SkewedStudentT:
    """Student's t with losses stretched by ``1 + skew`` and gains by ``1 - skew``, standardized.

    It is a two-piece distribution like that of Hansen (1994), joined at the median. `skew` is
    that of the market portfolio. A portfolio with correlation ρ to it has ``skew * ρ**3``.
    """

    df: float
    skew: float

    @classmethod
    def match_moments(cls, mean_absolute: float, mean_square: float, semivariance: float) -> Self:
        """Match Geary's ratio, and to first order the losses' fraction of the variance."""
        ratios = _compute_mean_absolute_value(_DEGREES_OF_FREEDOM_GRID)
        df = float(
            np.interp(mean_absolute / np.sqrt(mean_square), ratios, _DEGREES_OF_FREEDOM_GRID)
        )
        skew = (semivariance / mean_square - 0.5) / (1 - _compute_mean_absolute_value(df) ** 2)
        return cls(df, float(np.clip(skew, -MAX_SKEW, MAX_SKEW)))

    def compute_value_at_risk(self, level: float, correlations: Array) -> Array:
        """Return the `level` quantile of the loss, in standard deviations."""
        quantile = stdtrit(self.df, 1 - level) * np.sqrt(1 - 2 / self.df)
        return -self._apply_skew(quantile, self.skew * correlations**3)

    def compute_expected_shortfall(self, level: float, correlations: Array) -> Array:
        """Return the mean loss beyond the value at risk, in standard deviations."""
        df, quantile = self.df, stdtrit(self.df, 1 - level)
        density = (1 + quantile**2 / df) ** (-(df + 1) / 2) / (np.sqrt(df) * beta(df / 2, 0.5))
        tail_mean = -density * (df + quantile**2) / (df - 1) / (1 - level)
        return -self._apply_skew(tail_mean * np.sqrt(1 - 2 / df), self.skew * correlations**3)

    def simulate(
        self,
        forecasts: Iterable[CovarianceBatch],
        market_weights: Array,
        half_lives: HalfLives,
        paths: Array,
        rng: np.random.Generator,
    ) -> None:
        """Fill `paths`, of shape (n_paths, n_steps, n_series), from each step's forecast.

        The cumulative returns have this distribution at every horizon, up to volatility
        clustering: a path has one Student's t scale, and the skew is applied to its running sum.
        Its market shocks also drive a multiplier of all its variances, whose mean is 1.
        """
        n_paths, _, n_series = paths.shape
        rates = 1 - compute_decay(half_lives.variances)
        averages = np.ones((n_paths, len(rates)))
        path_scales = np.sqrt((self.df - 2) / rng.chisquare(self.df, (n_paths, 1)))
        market_sums, sum_covariances = np.zeros((n_paths, 1)), np.zeros(n_series)
        previous_correction = np.zeros((n_paths, n_series))
        for step, forecast in enumerate(forecasts):
            root, diagonal = forecast.compute_root()[0], forecast.diagonal[0]
            returns = draw_gaussian(root, diagonal, n_paths, rng)
            multipliers = averages.mean(axis=1, keepdims=True)
            returns *= np.sqrt(multipliers)
            market_returns = returns @ market_weights[:, None]
            np.multiply(returns, path_scales, out=paths[:, step])

            market_covariances = root @ market_weights @ root + diagonal * market_weights
            market_variance = market_covariances @ market_weights
            if market_variance <= 0:  # all markets are closed
                continue
            averages += rates * (market_returns**2 / market_variance - averages)
            market_sums += market_returns * path_scales
            sum_covariances += market_covariances
            sum_volatility = np.sqrt(sum_covariances @ market_weights)
            shocks = market_sums / sum_volatility
            skew_effect = self._apply_skew(shocks, self.skew) - shocks
            correction = skew_effect * (sum_covariances / sum_volatility)
            paths[:, step] += correction - previous_correction
            previous_correction = correction

    def _apply_skew(self, shocks: Array, skew: Array | float) -> Array:
        """Skew symmetric `shocks`, keeping their mean of 0 and variance of 1."""
        mean_absolute = _compute_mean_absolute_value(self.df)
        variance = 1 + skew**2 * (1 - mean_absolute**2)
        return (shocks - skew * (np.abs(shocks) - mean_absolute)) / np.sqrt(variance)
