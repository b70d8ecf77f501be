"""Subtract the scores' estimation error from their sums of outer products, block by block.

The error varies with the idiosyncratic volatility and with the set of observed series, so it is
estimated from each block's residuals, as in White's heteroskedasticity-consistent covariance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skhetfa._decomposition.factor_analysis.solvers.factor_model import FactorScorer
from skhetfa._linalg import batched_linalg
from skhetfa._linalg.arrays import Array, invert_or_zero, iter_row_blocks
from skhetfa._stats.factor_scores import compute_information_floor

# Under this error variance times the fourth root of T, its variation over time does not affect
# the size of the identification test. Calibrated by simulation.
_NEGLIGIBLE_ERROR = 0.25
_MAX_LEVERAGE = 0.95


@dataclass(frozen=True)
class ScoredBlocks:
    """The rows of X, sorted by `order` and cut into blocks, and their k x T GLS `factors`."""

    X: Array
    order: Array | None
    block_length: int
    scorer: FactorScorer
    factors: Array

    def subtract_errors(self, sums: Array, *, complete: bool) -> Array:
        """Correct the k x k x B `sums`. A block that does not identify every factor gives 0."""
        if not complete:
            errors = map(self._estimate_incomplete_errors, self._iter_squared_residuals())
            return np.nan_to_num(sums - np.concatenate(list(errors)).T)
        loadings = self.scorer.whitened_loadings
        error_covariance = np.linalg.inv(self.scorer.information)
        if error_covariance.max() * len(self.X) ** 0.25 < _NEGLIGIBLE_ERROR:
            return sums - error_covariance[:, :, None] * self.block_length
        weights = error_covariance @ loadings
        scales = self._compute_residual_scales(weights)
        error_sums = [
            batched_linalg.compute_weighted_grams(weights, (self._sum_blocks(squares) * scales).T)
            for squares in self._iter_squared_residuals()
        ]
        return sums - np.concatenate(error_sums, axis=2)

    def _estimate_incomplete_errors(self, squared_residuals: Array) -> Array:
        """Return B x k x k error sums under each block's GLS weights; NaN if those are singular."""
        loadings = self.scorer.whitened_loadings
        missing_mask = np.isnan(squared_residuals)
        squared_residuals[missing_mask] = 0.0
        counts = self._sum_blocks(~missing_mask)
        observed_fractions = counts / np.maximum(counts.max(axis=1, keepdims=True), 1)
        information = (loadings * observed_fractions[:, None]) @ loadings.T
        is_singular = np.linalg.eigvalsh(information)[:, 0] < compute_information_floor(loadings)
        information[is_singular] = np.eye(len(loadings))
        weights = np.linalg.inv(information) @ loadings
        variance_sums = self._sum_blocks(squared_residuals) * self._compute_residual_scales(weights)
        variance_sums[is_singular] = np.nan
        return (weights * variance_sums[:, None]) @ weights.mT

    def _compute_residual_scales(self, weights: Array) -> Array:
        """Return the multipliers that whiten squared residuals and correct them for leverage."""
        leverage = np.sum(weights * self.scorer.whitened_loadings, axis=-2)
        return self.scorer.whitening**2 / (1 - np.minimum(leverage, _MAX_LEVERAGE))

    def _iter_squared_residuals(self) -> Iterator[Array]:
        """Yield the squared residuals in chunks of whole blocks."""
        scorer, length = self.scorer, self.block_length
        n_rows, n_columns = self.X.shape
        loadings = scorer.whitened_loadings * invert_or_zero(scorer.whitening)
        coefficients = np.vstack([loadings, scorer.moments.mean])
        n_blocks = -(-n_rows // length)
        for blocks in iter_row_blocks(n_blocks, length * n_columns, min_rows=1 + 16 // length):
            rows = slice(blocks.start * length, blocks.stop * length)
            values = self.X[rows if self.order is None else self.order[rows]]
            design = np.vstack([self.factors[:, rows], np.ones(len(values))]).T
            residuals = np.matmul(design, coefficients, out=np.empty_like(values, float))
            residuals -= values
            yield np.square(residuals, out=residuals)

    def _sum_blocks(self, values: Array) -> Array:
        """Sum the rows within each block. The last block may be shorter."""
        length = self.block_length
        end = len(values) - len(values) % length
        sums = np.ones(length) @ values[:end].reshape(-1, length, values.shape[1])
        return sums if end == len(values) else np.vstack([sums, values[end:].sum(axis=0)])
