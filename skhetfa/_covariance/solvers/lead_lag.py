"""Lagged covariances between markets that close at different times.

The covariance of a sum of h rows is ``h Γ0`` plus ``(h - l)(Γl + Γl')`` for each lag l, with Γl
the cross-covariance at that lag (Scholes and Williams, 1977).
"""

import numpy as np

from skhetfa._covariance.solvers.constants import (
    LEAD_LAG_ROWS,
    LEAD_LAG_T_STATISTIC,
    MAX_LEAD_LAG_COMPONENTS,
    N_LAGS,
)
from skhetfa._covariance.solvers.correlation import PrincipalSubspace
from skhetfa._covariance.solvers.forecasts import CovarianceBatch, compute_polar_factor
from skhetfa._covariance.solvers.state import FilterStage
from skhetfa._linalg.arrays import Array, invert_or_zero


class LeadLagEstimator(FilterStage):
    """The lagged cross-correlations of standardized returns, in their principal subspace."""

    def __init__(self, half_life: float, n_series: int) -> None:
        self.subspace = PrincipalSubspace(
            MAX_LEAD_LAG_COMPONENTS, half_life / LEAD_LAG_ROWS, n_series
        )
        self.lagged_products = np.zeros((N_LAGS, 0, 0))
        self.sum_of_weights = self.sum_of_squared_weights = 0.0

    def update(self, rows: Array) -> None:
        """Add `LEAD_LAG_ROWS` standardized returns, preceded by `N_LAGS` earlier ones."""
        previous_basis, decay = self.subspace.eigenvectors, self.subspace.decay
        self.subspace.update(rows[N_LAGS:])
        previous_products = self._rotate_products(previous_basis)
        scores = rows @ self.subspace.eigenvectors.T
        lagged = np.array([scores[N_LAGS - lag : -lag] for lag in range(1, N_LAGS + 1)])
        self.lagged_products = decay * previous_products + scores[N_LAGS:].T @ lagged
        self.sum_of_weights = decay * self.sum_of_weights + LEAD_LAG_ROWS
        self.sum_of_squared_weights = decay**2 * self.sum_of_squared_weights + LEAD_LAG_ROWS

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`."""
        self.subspace.select_series(indices)
        previous_basis = self.subspace.eigenvectors
        self.subspace.orthonormalize()
        self.lagged_products = self._rotate_products(previous_basis)

    def compute_asymmetry_statistic(self) -> float:
        """Return the largest t statistic in ``Γ1 - Γ1'``, which is 0 if no series leads another."""
        if not self.lagged_products.size:
            return 0.0
        norms, products = np.sqrt(self.subspace.eigenvalues), self.lagged_products[0]
        asymmetry = np.abs(products - products.T) / np.outer(norms, norms)
        effective_rows = self.sum_of_weights**2 / self.sum_of_squared_weights
        return float(asymmetry.max() * np.sqrt(effective_rows / 2))

    def add_lagged_covariances(self, forecast: CovarianceBatch, weights: Array) -> CovarianceBatch:
        """Add ``Γl + Γl'`` with each lag's weight, phased in over one unit of the statistic."""
        intensity = min(self.compute_asymmetry_statistic() - LEAD_LAG_T_STATISTIC, 1.0)
        if intensity <= 0:
            return forecast
        # Whiten the components, so that the autocorrelations carry over to today's covariance.
        norms = np.sqrt(self.subspace.eigenvalues)
        products = np.tensordot(intensity * weights, self.lagged_products, axes=1)
        autocorrelations = (products + products.T) / np.outer(norms, norms)
        portfolios = self.subspace.eigenvectors / np.sqrt(forecast.compute_variances())[:, None]
        root = forecast.compute_root()
        covariances = portfolios @ root.mT @ root + portfolios * forecast.diagonal[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(covariances @ portfolios.mT)
        whitening = eigenvectors * np.sqrt(invert_or_zero(eigenvalues))[:, None] @ eigenvectors.mT
        return add_low_rank_term(forecast, whitening @ covariances, autocorrelations)

    def _rotate_products(self, previous_basis: Array) -> Array:
        """Return `lagged_products`, which refer to `previous_basis`, in the current basis."""
        rotation = self.subspace.eigenvectors @ previous_basis.T
        return rotation @ self.lagged_products @ rotation.T


def add_low_rank_term(
    forecast: CovarianceBatch, directions: Array, coefficients: Array
) -> CovarianceBatch:
    """Add ``directions' coefficients directions``, which may be indefinite, in factor form.

    No portfolio's variance falls below that of the diagonal term. Of the equivalent loadings,
    those nearest to the old ones are returned, so the factors keep their meaning.
    """
    deviations = np.sqrt(forecast.diagonal)[:, None]
    root, directions = forecast.compute_root() / deviations, directions / deviations
    basis = np.linalg.qr(np.concatenate([root, directions], axis=1).mT)[0]
    root, directions = root @ basis, directions @ basis
    total = root.mT @ root + directions.mT @ coefficients @ directions
    eigenvalues, eigenvectors = np.linalg.eigh(total)
    new_root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0.0))[:, None]).mT
    padded_root = np.concatenate([root, np.zeros_like(directions)], axis=1)
    aligned_root = compute_polar_factor(padded_root @ new_root.mT) @ new_root
    return forecast.replace_root(aligned_root @ basis.mT * deviations, forecast.diagonal)
