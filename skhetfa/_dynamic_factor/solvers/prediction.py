"""The distribution of a panel's missing cells, and its dependence on the observed cells.

A missing cell is its common component plus its idiosyncratic term. Being an AR(1), that term
depends on the data only through the nearest observation of the series on each side.
"""

from dataclasses import dataclass

import numpy as np

from skhetfa._dynamic_factor.solvers.equations import get_aggregation
from skhetfa._dynamic_factor.solvers.forecast_variance import PredictiveDistribution
from skhetfa._dynamic_factor.solvers.posterior import Posterior
from skhetfa._linalg.arrays import Array

# In the variance of one cell, factors further apart are treated as uncorrelated. Their covariance
# would also be multiplied by the idiosyncratic autocorrelation at that distance.
MAX_COVARIANCE_LAG = 48


@dataclass(frozen=True)
class TotalPrediction:
    """The mean and variance of a sum of cells, and the mean's gradient in the panel's cells."""

    mean: float
    variance: float
    gradient: Array


class CellPredictor:
    """Cells of one series, as linear functions of the factors and of the nearest observations.

    Attributes
    ----------
    neighbors, neighbor_weights : ndarray of shape (n_cells, 2)
        The rows of the previous and the next observation, and the coefficients on them.
    factor_rows, factor_weights : ndarray of shape (n_cells, n_terms)
        The periods of the factors, and the coefficients on ``factors @ loadings`` in them.
    means : ndarray of shape (n_cells,)
        The conditional means.
    residual_fractions : ndarray of shape (n_cells,)
        The fraction of the idiosyncratic variance that the neighbors do not explain.
    """

    def __init__(self, posterior: Posterior, series: int, rows: Array) -> None:
        equations, parameters = posterior.equations, posterior.parameters
        lag_weights, self._rows_per_period = get_aggregation(equations.quarterly[series])
        self._autocorrelation = parameters.autocorrelations[series]
        self.rows, self.loadings = rows, parameters.loadings[series]
        values = equations.values[:, series]

        # A neighbor that does not exist is replaced by the cell's own row, with a weight of 0.
        observed_rows = np.flatnonzero(~np.isnan(values))
        indices = np.searchsorted(observed_rows, rows, side="right")[:, None] + np.arange(-1, 1)
        exists = (indices >= 0) & (indices < len(observed_rows))
        self.neighbors = np.where(exists, np.append(observed_rows, 0)[indices], rows[:, None])
        correlations = exists * self._compute_correlations(self.neighbors - rows[:, None])
        determinants = 1 - correlations.prod(axis=1, keepdims=True) ** 2
        self.neighbor_weights = correlations * (1 - correlations[:, ::-1] ** 2) / determinants
        self.residual_fractions = 1 - np.sum(self.neighbor_weights * correlations, axis=1)

        # A neighbor's idiosyncratic term is its value minus its common component.
        term_rows = np.column_stack([rows, np.where(correlations, self.neighbors, rows[:, None])])
        term_weights = np.column_stack([np.ones(len(rows)), -self.neighbor_weights])
        is_used = term_weights.any(axis=0)
        lagged_rows = term_rows[:, is_used, None] - np.arange(len(lag_weights))
        self.factor_rows = lagged_rows.reshape(len(rows), -1) + equations.presample
        self.factor_weights = (term_weights[:, is_used, None] * lag_weights).reshape(len(rows), -1)

        factor_terms = (posterior.mean @ self.loadings)[self.factor_rows] * self.factor_weights
        neighbor_terms = self.neighbor_weights * np.where(exists, values[self.neighbors], 0)
        self.means = factor_terms.sum(axis=1) + neighbor_terms.sum(axis=1)

    def compute_residual_correlations(self) -> Array:
        """Return the covariance of the standardized idiosyncratic terms, given the neighbors."""
        neighbor_correlations = self._compute_correlations(self.neighbors[:, :, None] - self.rows)
        explained = np.sum(self.neighbor_weights[:, :, None] * neighbor_correlations, axis=1)
        return self._compute_correlations(self.rows[:, None] - self.rows) - explained

    def compute_factor_variances(self, covariance_band: Array) -> Array:
        """Return the variance of each cell that is due to the uncertainty about the factors."""
        max_lag = covariance_band.shape[1] - 1
        rows, other_rows = self.factor_rows[:, :, None], self.factor_rows[:, None]
        lags = np.abs(rows - other_rows)
        block_indices = np.minimum(rows, other_rows) * (max_lag + 1) + np.minimum(lags, max_lag)
        unique_indices, inverse = np.unique(block_indices, return_inverse=True)
        blocks = covariance_band[np.divmod(unique_indices, max_lag + 1)]
        covariances = np.tensordot(blocks, np.outer(self.loadings, self.loadings))
        covariances = covariances[inverse].reshape(lags.shape) * (lags <= max_lag)
        return np.einsum("ca,cab,cb->c", self.factor_weights, covariances, self.factor_weights)

    def _compute_correlations(self, distances: Array) -> Array:
        n_periods, remainders = np.divmod(np.abs(distances), self._rows_per_period)
        return (remainders == 0) * self._autocorrelation**n_periods


def predict_cells(predictive: PredictiveDistribution) -> tuple[Array, Array]:
    """Return each cell's mean and variance, which for an observed cell are its value and 0."""
    posterior = predictive.posterior
    values = posterior.equations.values
    means, variances, missing_mask = values.copy(), np.zeros(values.shape), np.isnan(values)
    is_autocorrelated = posterior.parameters.autocorrelations.any()
    max_lag = MAX_COVARIANCE_LAG if is_autocorrelated else posterior.equations.n_lags
    covariance_band = posterior.precision.compute_covariance_band(max_lag)
    for series in np.flatnonzero(missing_mask.any(axis=0)).tolist():
        rows = np.flatnonzero(missing_mask[:, series])
        cells = CellPredictor(posterior, series, rows)
        variance = cells.compute_factor_variances(covariance_band)
        variance += predictive.get_idiosyncratic_std(series, rows) ** 2 * cells.residual_fractions
        outlier_variances = predictive.outlier_variances[cells.neighbors, series]
        variance += np.sum(cells.neighbor_weights**2 * outlier_variances, axis=1)
        means[rows, series], variances[rows, series] = cells.means, np.maximum(variance, 0)
    return means, variances


def predict_total(predictive: PredictiveDistribution, series: int, rows: Array) -> TotalPrediction:
    """Return the distribution of the sum of one series' cells in `rows`."""
    cells, weights = CellPredictor(predictive.posterior, series, rows), np.ones((1, len(rows)))
    variance = _compute_covariance(predictive, series, cells, weights).item()
    combination = _compute_factor_coefficients(predictive.posterior, cells, weights[0])
    gradient = predictive.posterior.compute_gradient(combination)
    np.add.at(gradient[:, series], cells.neighbors, cells.neighbor_weights)
    return TotalPrediction(float(cells.means.sum()), max(variance, 0.0), gradient)


def predict_joint(
    predictive: PredictiveDistribution, series: int, rows: Array
) -> tuple[Array, Array]:
    """Return the means and the covariance matrix of one series' cells in `rows`."""
    cells = CellPredictor(predictive.posterior, series, rows)
    return cells.means, _compute_covariance(predictive, series, cells, np.eye(len(rows)))


def _compute_covariance(
    predictive: PredictiveDistribution, series: int, cells: CellPredictor, weights: Array
) -> Array:
    """Return the covariance matrix of the linear combinations ``weights @ cells``."""
    posterior, values = predictive.posterior, predictive.posterior.equations.values
    combinations = [_compute_factor_coefficients(posterior, cells, row) for row in weights]
    solved = [posterior.precision.solve(combination) for combination in combinations]
    covariance = np.tensordot(combinations, solved, axes=((1, 2), (1, 2)))

    scaled_weights = weights * predictive.get_idiosyncratic_std(series, cells.rows)
    covariance += scaled_weights @ cells.compute_residual_correlations() @ scaled_weights.T

    # A missing cell extrapolates its neighbors, which may be outliers.
    missing = np.flatnonzero(np.isnan(values[cells.rows, series]))
    extrapolation = np.zeros((len(cells.rows), len(values)))
    np.add.at(
        extrapolation, (missing[:, None], cells.neighbors[missing]), cells.neighbor_weights[missing]
    )
    extrapolation = weights @ extrapolation
    return covariance + (extrapolation * predictive.outlier_variances[:, series]) @ extrapolation.T


def _compute_factor_coefficients(
    posterior: Posterior, cells: CellPredictor, weights: Array
) -> Array:
    """Return the coefficients of ``weights @ cells`` on the factors of each period."""
    period_weights = np.zeros(posterior.equations.n_factor_rows)
    np.add.at(period_weights, cells.factor_rows, weights[:, None] * cells.factor_weights)
    return np.outer(period_weights, cells.loadings)
