"""Regressions on nested subsets of one design matrix, from one Gram matrix.

The Cholesky factor of a Gram matrix whose last column is the outcome solves the regression on
every prefix of its columns. Candidates are therefore grouped in chains of prefixes, with one
factorization for each chain.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack  # the high-level wrappers make a whole fit a third slower

from skhetfa._linalg.arrays import Array

_JITTER = 1e-13  # added to the diagonal, so that a singular matrix factorizes
_COLLINEARITY_TOLERANCE = 1e-10  # minimum unexplained fraction of a regressor's variance


@dataclass(frozen=True)
class RegressorChains:
    """Candidate i is the regression on the first ``sizes[i]`` of ``columns[chain_indices[i]]``.

    The last entry of each array in `columns` is the index of the outcome.
    """

    columns: tuple[Array, ...]
    chain_indices: Array
    sizes: Array


class NestedRegressions:
    """Each candidate's `residual_variances` and `ranks`, for a Gram matrix of order-one entries."""

    def __init__(self, gram: Array, chains: RegressorChains) -> None:
        scales = np.maximum(gram.diagonal(), 1.0)
        self._gram, self._chains = gram.copy(), chains
        self._gram.flat[:: len(gram) + 1] += _JITTER * len(gram) ** 0.5 * scales
        min_pivots = np.sqrt(_COLLINEARITY_TOLERANCE * scales)
        # Entry j of a chain's row describes its j-th regressor, counting from 1.
        increments = np.zeros((2, len(chains.columns), len(gram)))
        explained_increments, self._is_independent = increments
        for chain, columns in enumerate(chains.columns):
            lower, regressors = self._factorize(columns), slice(1, len(columns))
            explained_increments[chain, regressors] = lower[-1, :-1] ** 2
            self._is_independent[chain, regressors] = (lower.diagonal() > min_pivots[columns])[:-1]
        explained_increments *= self._is_independent
        explained, self.ranks = increments.cumsum(axis=2)[:, chains.chain_indices, chains.sizes]
        # The floor makes exact fits tie, so that the penalty selects among them.
        self.residual_variances = np.maximum(gram[-1, -1] - explained, _COLLINEARITY_TOLERANCE)

    def compute_mean_slopes(self, weights: Array) -> Array:
        """Return the weighted sum of the candidates' slopes, padded with zeros."""
        total = np.zeros(len(self._gram) - 1)
        for columns, lower, regressor_weights in self._iter_weighted_chains(weights):
            projections = regressor_weights * lower[-1, :-1]
            total[columns] += lapack.dtrtrs(lower[:-1, :-1], projections, lower=True, trans=1)[0]
        return total

    def compute_mean_inverse(self, weights: Array) -> Array:
        """Return the weighted sum of the candidates' inverse Gram matrices, padded with zeros."""
        total = np.zeros((len(self._gram) - 1,) * 2)
        for columns, lower, regressor_weights in self._iter_weighted_chains(weights):
            inverse = lapack.dtrtri(lower[:-1, :-1], lower=True)[0]
            total[columns[:, None], columns] += inverse.T * regressor_weights @ inverse
        return total

    def _iter_weighted_chains(self, weights: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the regressors, Cholesky factor and regressor weights of each chain with weight."""
        chains = self._chains
        weights_by_size = np.zeros(self._is_independent.shape)
        weights_by_size[chains.chain_indices, chains.sizes] = weights
        # A regressor has the total weight of the candidates that end at it or later in its chain.
        inclusion_weights = weights_by_size[:, :0:-1].cumsum(axis=1)[:, ::-1]
        regressor_weights = inclusion_weights * self._is_independent[:, 1:]
        for chain in np.flatnonzero(regressor_weights.any(axis=1)).tolist():
            columns = chains.columns[chain]
            n_regressors = len(columns) - 1
            yield columns[:-1], self._factorize(columns), regressor_weights[chain, :n_regressors]

    def _factorize(self, columns: Array) -> Array:
        block = self._gram.take(columns, 0).take(columns, 1)
        lower, status = lapack.dpotrf(block.T, lower=True, overwrite_a=True)
        if status:
            raise ValueError("The regressors' Gram matrix is not positive definite. Rescale them.")
        return lower
