"""The correlations of standardized residuals, in factor form."""

import numpy as np
from scipy.optimize import isotonic_regression

from skhetfa._covariance.solvers.constants import (
    BLOCK_ROWS,
    MIN_OBSERVATIONS,
    N_PRINCIPAL_COMPONENTS,
    RANK_TOLERANCE,
    RECENT_CORRELATION_WEIGHT,
)
from skhetfa._covariance.solvers.ewma import compute_decay
from skhetfa._covariance.solvers.state import FilterStage, select_columns
from skhetfa._linalg.arrays import Array, invert_or_zero
from skhetfa._linalg.eigen import compute_leading_eigenpairs

_RECENT_ROW_WEIGHTS = 1 / np.arange(BLOCK_ROWS, 0, -1)


class PrincipalSubspace(FilterStage):
    """The leading eigenpairs of a discounted Gram matrix, by incremental SVD (Brand, 2002)."""

    def __init__(self, n_components: int, half_life: float, n_series: int) -> None:
        self.n_components = n_components
        self.decay = float(compute_decay(half_life))  # in blocks
        self.eigenvalues, self.eigenvectors = np.zeros(0), np.zeros((0, n_series))

    def update(self, block: Array) -> None:
        """Discount the Gram matrix, and add that of `block`."""
        previous = self.eigenvectors * np.sqrt(self.decay * self.eigenvalues)[:, None]
        self._decompose(np.concatenate([previous, block]))

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`. `update` or `orthonormalize` restores orthonormality."""
        self.eigenvectors = select_columns(self.eigenvectors, indices)

    def orthonormalize(self) -> None:
        """Compute the eigenpairs of the Gram matrix of the series that `select_series` kept.

        Outside the previous subspace, the variance is taken to be its smallest eigenvalue.
        """
        eigenvalues, basis = self.eigenvalues, self.eigenvectors
        if len(eigenvalues):
            self._decompose(basis * np.sqrt(eigenvalues)[:, None])
            overlaps = ((self.eigenvectors @ basis.T) ** 2).sum(axis=1)
            self.eigenvalues = self.eigenvalues + eigenvalues.min() * (1 - overlaps)

    def _decompose(self, rows: Array) -> None:
        is_tall = len(rows) > rows.shape[1]
        gram = rows.T @ rows if is_tall else rows @ rows.T
        eigenvalues, vectors = compute_leading_eigenpairs(gram, self.n_components)
        rank = np.count_nonzero(eigenvalues > RANK_TOLERANCE * eigenvalues[0])
        self.eigenvalues, vectors = eigenvalues[:rank], vectors[:rank]
        self.eigenvectors = (
            vectors if is_tall else (vectors / np.sqrt(self.eigenvalues)[:, None]) @ rows
        )


class ResidualCorrelation(FilterStage):
    """The correlation matrix ``loadings.T @ loadings + diag(uniqueness)``.

    Sample eigenvalues are too dispersed, so they are cross-validated and then made monotone by
    isotonic regression (Bartz, 2016): each eigenvector gets the variance that eigenvectors of
    its rank had in the block after their estimation.
    """

    def __init__(self, half_life: float, n_series: int) -> None:
        self.subspace = PrincipalSubspace(N_PRINCIPAL_COMPONENTS, half_life / BLOCK_ROWS, n_series)
        self.loadings, self.uniqueness = np.zeros((0, n_series)), np.ones(n_series)
        self.signal_to_noise = np.zeros(0)  # each excess variance, divided by the baseline
        # By rank: out-of-sample variance, and its expectation for uncorrelated residuals.
        # The last column is for the complement of the subspace.
        self.variance_sums = np.zeros((2, N_PRINCIPAL_COMPONENTS + 1))

    def update(self, block: Array) -> None:
        """Score the eigenvectors on a block of residuals, with 0 for missing, and re-estimate."""
        self._score_eigenvectors(block)
        self.subspace.update(block)
        eigenvectors = self.subspace.eigenvectors
        if not (rank := len(eigenvectors)):
            return
        squares = eigenvectors**2
        is_active = block.any(axis=0) | (squares.sum(axis=0) > RANK_TOLERANCE)
        has_complement = rank < np.count_nonzero(is_active)
        realized, expected = self.variance_sums[:, : rank + has_complement] + MIN_OBSERVATIONS
        variances = isotonic_regression(realized / expected, weights=expected, increasing=False).x
        excess = variances[variances > variances[-1]] - variances[-1]
        diagonal = excess @ squares[: len(excess)] + variances[-1]
        self.loadings = eigenvectors[: len(excess)] * np.sqrt(excess)[:, None] / diagonal**0.5
        self.uniqueness, self.signal_to_noise = variances[-1] / diagonal, excess / variances[-1]

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`."""
        self.subspace.select_series(indices)
        self.loadings = select_columns(self.loadings, indices)
        self.uniqueness = np.where(indices >= 0, self.uniqueness[indices], 1.0)

    def solve(self, values: Array) -> Array:
        """Multiply the last axis of `values` by the inverse of the matrix of the last `update`.

        The eigenvectors are orthonormal, so no factorization is needed. A series that
        `select_series` has dropped since then counts as a value of 0.
        """
        rows = values.reshape(-1, values.shape[-1])
        scores = (rows / self.uniqueness) @ self.loadings.T / (1 + self.signal_to_noise)
        return ((rows - scores @ self.loadings) / self.uniqueness).reshape(values.shape)

    def compute_quadratic_form(self, values: Array) -> Array:
        """Return ``v' R v`` for each vector v along the last axis of `values`."""
        rows = values.reshape(-1, values.shape[-1])
        exposures = rows @ self.loadings.T
        forms = np.vecdot(exposures, exposures) + rows**2 @ self.uniqueness
        return forms.reshape(values.shape[:-1])

    def _score_eigenvectors(self, block: Array) -> None:
        eigenvectors, squares = self.subspace.eigenvectors, (block**2).sum(axis=0)
        rank = len(eigenvectors)
        sums = np.zeros_like(self.variance_sums)
        sums[0, :rank] = ((block @ eigenvectors.T) ** 2).sum(axis=0)
        sums[1, :rank] = eigenvectors**2 @ squares
        if rank == N_PRINCIPAL_COMPONENTS:
            sums[:, -1] = np.maximum(squares.sum() - sums.sum(axis=1), 0.0)
        self.variance_sums = self.subspace.decay * self.variance_sums + sums


def blend_recent_correlations(loadings: Array, recent: Array) -> Array:
    """Return loadings for a convex combination of long-run and recent correlations.

    This is the recursion of Tse and Tsui (2002) without its autoregressive term, and with rows
    weighted by their inverse age. `recent` holds the `BLOCK_ROWS` residuals before each row.
    """
    n_rows, _, n_series = recent.shape
    sums_of_squares = np.einsum("j,tjn,tjn->tn", _RECENT_ROW_WEIGHTS, recent, recent)
    n_active = np.count_nonzero(sums_of_squares, axis=1, keepdims=True)
    weight = RECENT_CORRELATION_WEIGHT / np.sqrt(np.maximum(n_active, BLOCK_ROWS))
    blended = np.empty((n_rows, len(loadings) + BLOCK_ROWS, n_series))
    np.multiply(loadings, np.sqrt(1 - weight)[:, None], out=blended[:, : len(loadings)])
    normalizers = np.sqrt(weight * invert_or_zero(sums_of_squares))[:, None]
    np.multiply(recent, normalizers, out=blended[:, len(loadings) :])
    blended[:, len(loadings) :] *= np.sqrt(_RECENT_ROW_WEIGHTS)[:, None]
    return blended
