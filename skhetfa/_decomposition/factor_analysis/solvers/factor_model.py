"""A fitted Gaussian factor model: its factor scores and its density."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from skhetfa._linalg import batched_linalg
from skhetfa._linalg.arrays import Array, iter_row_blocks
from skhetfa._stats.factor_scores import score_rows
from skhetfa._stats.moments import Moments

_MIN_SCORING_UNIQUENESS = 1e-10


@dataclass(frozen=True)
class FactorScorer:
    """The map from observations to factors. `score_rows` documents the fields."""

    moments: Moments
    whitened_loadings: Array
    whitening: Array
    prior_precision: float

    @cached_property
    def information(self) -> Array:
        """The k x k precision of the factors, given a complete observation."""
        loadings = self.whitened_loadings
        return loadings @ loadings.T + self.prior_precision * np.eye(len(loadings))

    @cached_property
    def weights(self) -> Array:
        """The k x N map from a complete, centered observation to its scores."""
        return np.linalg.inv(self.information) @ (self.whitened_loadings * self.whitening)

    def __call__(self, X: Array, *, complete: bool) -> Array:
        """Return the T x k factor scores of X."""
        return score_rows(
            X,
            self.moments,
            self.weights,
            self.whitened_loadings,
            self.whitening,
            complete=complete,
            prior=self.prior_precision,
        )


@dataclass(frozen=True)
class FactorModel:
    """The k x N loadings and the uniquenesses of the series, standardized by `moments`.

    A series with a scale of 0 is excluded from the model: it is constant, or it has too few
    observations and is in `sparse_mask`. `heywood_mask` marks the series that the factors or other
    series explain exactly. `is_pca` is True if the factors are principal components.
    `correlation` is the sample correlation of the series in the model, if it was stored.
    """

    moments: Moments
    loadings: Array
    uniquenesses: Array
    heywood_mask: Array
    n_iter: int
    converged: bool
    is_pca: bool = False
    sparse_mask: Array = field(default_factory=lambda: np.zeros(0, dtype=bool))
    correlation: Array | None = None

    @cached_property
    def active(self) -> Array:
        """The mask of the series that are in the model."""
        return self.moments.scale > 0

    def expand_columns(self, fitted_mask: Array, moments: Moments) -> "FactorModel":
        """Insert the columns outside `fitted_mask`, with zero weight and the means in `moments`."""

        def expand(values: Array) -> Array:
            expanded = np.zeros((*values.shape[:-1], len(fitted_mask)), values.dtype)
            expanded[..., fitted_mask] = values
            return expanded

        mean = np.where(fitted_mask, expand(self.moments.mean), moments.mean)
        return replace(
            self,
            moments=Moments(mean, expand(self.moments.scale), moments.counts),
            loadings=expand(self.loadings),
            uniquenesses=expand(self.uniquenesses),
            heywood_mask=expand(self.heywood_mask),
            sparse_mask=~fitted_mask & (moments.scale > 0),
        )

    def build_scorer(self, *, posterior: bool = False) -> FactorScorer:
        """Return the scorer of `posterior` means, or else of GLS (OLS for principal components)."""
        uniquenesses = self.uniquenesses
        if self.is_pca and not posterior:
            uniquenesses = uniquenesses[self.active].mean()
        inverse_deviations = self.active / np.sqrt(
            np.maximum(uniquenesses, _MIN_SCORING_UNIQUENESS)
        )
        whitened = self.loadings * inverse_deviations
        prior_precision = float(posterior and self.uniquenesses.any())
        whitening = inverse_deviations * self.moments.inverse_scale
        return FactorScorer(self.moments, whitened, whitening, prior_precision)

    @cached_property
    def _density_scorer(self) -> FactorScorer:
        """The posterior scorer of a model with the same covariance and positive uniquenesses."""
        if self.uniquenesses.any():
            return self.build_scorer(posterior=True)
        variances, axes = np.linalg.eigh(self.loadings @ self.loadings.T)
        is_singular = len(variances) < self.active.sum()
        uniqueness = min(variances[0] / 2, _MIN_SCORING_UNIQUENESS if is_singular else 1.0)
        loadings = (axes * np.sqrt(1 - uniqueness / variances)).T @ self.loadings
        equivalent = replace(self, loadings=loadings, uniquenesses=uniqueness * self.active)
        return equivalent.build_scorer(posterior=True)

    def compute_precision(self) -> Array:
        """Return the inverse of the covariance, in the series' units, by Woodbury's identity."""
        scorer = self._density_scorer
        precision = -(scorer.whitened_loadings * scorer.whitening).T @ scorer.weights
        precision.flat[:: len(precision) + 1] += scorer.whitening**2
        return precision

    def compute_log_density(self, X: Array, *, complete: bool) -> Array:
        """Return the log-density of each row's observed values, in the series' units."""
        scorer = self._density_scorer
        loadings, whitening = scorer.whitened_loadings, scorer.whitening
        n_factors = len(loadings)
        normalizers = self.active * np.log(2 * np.pi / np.where(self.active, whitening, 1) ** 2)
        cholesky = np.linalg.cholesky(scorer.information)
        projection = np.linalg.inv(cholesky) @ loadings
        deviances = np.empty(len(X))
        for rows in iter_row_blocks(len(X), X.shape[1] + (0 if complete else n_factors**2)):
            whitened = X[rows] - self.moments.mean
            whitened *= whitening
            if complete:
                projected = whitened @ projection.T
                log_determinants = normalizers.sum() + 2 * np.log(cholesky.diagonal()).sum()
                explained = np.einsum("tj,tj->t", projected, projected)
            else:
                observed_mask = ~np.isnan(whitened)
                whitened[~observed_mask] = 0.0
                information = batched_linalg.compute_weighted_grams(loadings, observed_mask.T)
                covariances, log_determinants = batched_linalg.invert(
                    information + np.eye(n_factors)[:, :, None]
                )
                log_determinants += observed_mask @ normalizers
                projected = loadings @ whitened.T
                factors = batched_linalg.multiply_vectors(covariances, projected)
                explained = np.sum(projected * factors, axis=0)
            squared_norms = np.einsum("ti,ti->t", whitened, whitened)
            deviances[rows] = squared_norms + (log_determinants - explained)
        return -deviances / 2
