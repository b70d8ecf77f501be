"""Score the filter's own forecasts, to correct their optimization bias and estimate their tails.

An optimizer overweights the portfolios whose risk is underestimated (Shepard, 2009). The bias
is measured out of sample, on the model's own minimum-variance portfolio.
"""

from dataclasses import replace

import numpy as np

from skhetfa._covariance.solvers.constants import (
    CALIBRATION_HALF_LIFE,
    CALIBRATION_HORIZON_SLOPE,
    JUMP_THRESHOLD,
    LOW_RISK_RATIO,
    MAX_UNIFORM_FRACTION,
    MIN_HISTORY_LENGTH,
    MIN_OBSERVATIONS,
    MIN_VARIANCE_FRACTION,
    REFERENCE_VOLATILITY_QUANTILE,
    SCALE_ERROR_THRESHOLD,
    TAIL_HALF_LIFE,
)
from skhetfa._covariance.solvers.cross_section import compute_row_quantiles
from skhetfa._covariance.solvers.ewma import DiscountedSum, HalfLives, compute_horizon_weights
from skhetfa._covariance.solvers.filtering import FilterChunk, FilteredRows
from skhetfa._covariance.solvers.forecasts import CovarianceBatch
from skhetfa._covariance.solvers.low_rank import solve_low_rank
from skhetfa._covariance.solvers.state import FilterStage
from skhetfa._covariance.solvers.student_t import PRIOR_MOMENTS, SkewedStudentT
from skhetfa._linalg.arrays import Array, invert_or_zero


class ForecastCalibrator(FilterStage):
    """Moments of the standardized returns of the minimum-variance and equal-weight portfolios."""

    def __init__(self, half_lives: HalfLives) -> None:
        self.half_lives = half_lives
        # The first column of each is the sum of the weights.
        self.optimized_sums = DiscountedSum((CALIBRATION_HALF_LIFE,), 2)
        self.equal_sums = DiscountedSum((TAIL_HALF_LIFE,), 1 + len(PRIOR_MOMENTS))

    def advance(self, chunk: FilterChunk) -> None:
        """Score the one-step forecasts of a chunk."""
        screened = chunk.rows.screened
        is_held = screened.is_used & _find_risky_series(screened.scale)
        shocks = self._compute_portfolio_shocks(chunk, is_held)
        # The optimized portfolio's shocks are large when it is biased, so they are clipped less.
        limits = np.array([SCALE_ERROR_THRESHOLD, JUMP_THRESHOLD])
        optimized, equal = shocks.clip(-limits, limits).T
        is_scored, ones = is_held.any(axis=1, keepdims=True), np.ones(len(shocks))
        # The errors of a model with a short history say little about its later ones.
        maturity = screened.n_observations.max(axis=1, keepdims=True) / self.half_lives.correlation
        weights = is_scored * np.minimum(maturity, 1.0)
        self.optimized_sums.advance(np.array([ones, optimized**2]).T * weights)
        moments = np.array([ones, np.abs(equal), equal**2, np.minimum(equal, 0.0) ** 2])
        self.equal_sums.advance(moments.T * is_scored)

    def estimate_distribution(self) -> SkewedStudentT:
        """Return the distribution of the equal-weight portfolio's standardized returns."""
        return SkewedStudentT.match_moments(
            *_compute_means(self.equal_sums, PRIOR_MOMENTS, MIN_HISTORY_LENGTH)
        )

    def correct(
        self, forecast: CovarianceBatch, row: FilteredRows, horizons: range
    ) -> CovarianceBatch:
        """Add a factor with a loading of 1 in each risky series to the forecast for one row.

        It raises the variance of every fully invested portfolio by the minimum-variance
        portfolio's shortfall. The other factors shrink, so that equal weights keep their forecast.
        """
        is_risky = _find_risky_series(row.screened.scale)
        is_trading = is_risky & row.recent_residuals.any(axis=1)
        is_held = (is_trading if is_trading.any() else is_risky)[0]
        root, diagonal = forecast.compute_root()[0][:, is_held], forecast.diagonal[0, is_held]
        min_variance = 1 / solve_low_rank(root, diagonal, np.ones((len(diagonal), 1))).sum()
        variance_ratio = _compute_means(self.optimized_sums, np.ones(1), MIN_OBSERVATIONS)[0]
        variance_ratio *= 1 + CALIBRATION_HORIZON_SLOPE * np.log(np.array(horizons, float)).mean()
        exposures = forecast.loadings[0][:, is_held].mean(axis=1)
        systematic_variance = exposures @ forecast.factor_covariance[0] @ exposures
        shortfall = min(
            min_variance * (variance_ratio - 1), MAX_UNIFORM_FRACTION * systematic_variance
        )
        shortfall = max(shortfall, MIN_VARIANCE_FRACTION * min_variance)
        retained_fraction = 1 - shortfall / max(
            systematic_variance, shortfall / MAX_UNIFORM_FRACTION
        )

        covariance = np.zeros((1, len(exposures) + 1, len(exposures) + 1))
        covariance[:, :-1, :-1] = forecast.factor_covariance * retained_fraction
        covariance[:, -1, -1] = shortfall
        loadings = np.concatenate([forecast.loadings, is_risky[:, None]], axis=1)
        return replace(forecast, loadings=loadings, factor_covariance=covariance)

    def _compute_portfolio_shocks(self, chunk: FilterChunk, is_held: Array) -> Array:
        """Return the two portfolios' returns over their forecast volatilities, in two columns.

        Only the long-run residual correlations are used, so the rows of a block share them.
        """
        rows, weights = chunk.rows, compute_horizon_weights(self.half_lives)
        volatilities = np.sqrt(rows.idiosyncratic.forecast_variances(weights)) * rows.inflation
        volatilities = volatilities[:, None]
        loadings = rows.factors.loadings * rows.inflation[:, None]
        factor_covariance = rows.factors.forecast_covariance(weights.linear)
        equal = is_held[:, None].astype(float)

        # Solve for the minimum-variance weights by Woodbury's identity: first D R D, then B' F B.
        solved = np.concatenate([equal, loadings], axis=1) * (equal / volatilities)
        for block, dependence in chunk.blocks:
            solved[block] = dependence.correlation.solve(solved[block])
        solved *= equal / volatilities
        products = factor_covariance @ (loadings @ solved.mT)
        capacitance = np.eye(loadings.shape[1]) + products[:, :, 1:]
        hedge_ratios = np.linalg.solve(capacitance, products[:, :, :1])
        optimized = solved[:, :1] - np.einsum("tkj,tkn->tjn", hedge_ratios, solved[:, 1:])

        portfolios = np.concatenate([optimized, equal], axis=1)
        exposures = portfolios @ loadings.mT
        variances = np.vecdot(exposures @ factor_covariance, exposures)
        scaled = portfolios * volatilities
        for block, dependence in chunk.blocks:
            variances[block] += dependence.correlation.compute_quadratic_form(scaled[block])
        returns = np.vecdot(portfolios, rows.screened.centered[:, None])
        return returns * np.sqrt(invert_or_zero(variances))


def _compute_means(sums: DiscountedSum, prior: Array, prior_rows: int) -> Array:
    """Return weighted means from `sums`, with a prior worth `prior_rows` rows at first."""
    weight, totals = sums.total[0, 0], sums.total[0, 1:]
    prior_weight = max(1 - weight, 0.0) * prior_rows * np.log(2) / sums.half_lives[0]
    return (totals + prior_weight * prior) / (weight + prior_weight)


def _find_risky_series(scale: Array) -> Array:
    """Exclude bills and pegs, since a minimum-variance portfolio would hold nothing else."""
    reference = compute_row_quantiles(scale, scale > 0, REFERENCE_VOLATILITY_QUANTILE)
    return (scale == 0) | (scale > LOW_RISK_RATIO * reference)
