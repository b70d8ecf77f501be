"""Batches of covariance matrices in factor form."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skhetfa._covariance.solvers.low_rank import evaluate_whitened
from skhetfa._linalg.arrays import Array


@dataclass(frozen=True)
class CovarianceBatch:
    """For each row, ``B' F B + U' U + diag(d)``, with the symbols in the order of the fields."""

    loadings: Array  # n_rows x n_factors x n_series
    factor_covariance: Array  # n_rows x n_factors x n_factors
    residual_loadings: Array  # n_rows x n_residual_factors x n_series
    diagonal: Array  # n_rows x n_series

    def compute_root(self) -> Array:
        """Return the loadings on uncorrelated factors of unit variance."""
        factor_root = np.linalg.cholesky(self.factor_covariance).mT @ self.loadings
        return np.concatenate([factor_root, self.residual_loadings], axis=1)

    def replace_root(self, root: Array, diagonal: Array) -> Self:
        """Invert `compute_root`, keeping the factors' covariance."""
        n_factors = self.loadings.shape[1]
        cholesky = np.linalg.cholesky(self.factor_covariance)
        loadings = np.linalg.solve(cholesky.mT, root[:, :n_factors])
        return type(self)(loadings, self.factor_covariance, root[:, n_factors:], diagonal)

    def scale_variances(self, multipliers: Array | float) -> Self:
        """Multiply each series' variance, keeping the correlations."""
        scale = np.sqrt(multipliers)
        return replace(
            self,
            loadings=self.loadings * scale,
            residual_loadings=self.residual_loadings * scale,
            diagonal=self.diagonal * multipliers,
        )

    def compute_idiosyncratic_variances(self) -> Array:
        """Return the variance that the named factors leave in each series."""
        residual = self.residual_loadings
        return self.diagonal + np.einsum("trn,trn->tn", residual, residual)

    def compute_variances(self) -> Array:
        """Return each series' variance."""
        systematic = compute_systematic_variances(self.loadings, self.factor_covariance)
        return systematic + self.compute_idiosyncratic_variances()

    def compute_log_densities(self, values: Array, mask: Array) -> Array:
        """Return each row's centered normal log-density, among the series in `mask`."""
        whitening = mask / np.sqrt(self.diagonal)
        root = self.compute_root()
        root *= whitening[:, None]
        distances, log_determinants = evaluate_whitened(root, values * whitening)
        return (
            -(distances + log_determinants + np.vecdot(mask, np.log(2 * np.pi * self.diagonal))) / 2
        )


def compute_systematic_variances(loadings: Array, factor_covariance: Array) -> Array:
    """Return the diagonal of each row's ``B' F B``."""
    return np.einsum(
        "tin,tin->tn", np.einsum("tij,tjn->tin", factor_covariance, loadings), loadings
    )


def compute_polar_factor(matrices: Array) -> Array:
    """Return the nearest matrices with orthonormal columns."""
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    return left @ right
