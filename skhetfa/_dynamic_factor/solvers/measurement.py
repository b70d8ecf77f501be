"""The M-step for the loadings and the idiosyncratic terms, vectorized over the series."""

from dataclasses import dataclass

import numpy as np

from skhetfa._dynamic_factor.solvers.equations import EquationGroup
from skhetfa._dynamic_factor.solvers.posterior import Posterior, PrecisionWeights
from skhetfa._dynamic_factor.solvers.prior import IdiosyncraticPrior
from skhetfa._linalg.arrays import Array

MAX_AUTOCORRELATION = 0.995
_FINITE_DIFFERENCE_STEP = 1e-4
_MAX_STEP_HALVINGS = 3


@dataclass(frozen=True)
class _SufficientStatistics:
    """The weighted cross products of (factors, -value), for each column of each equation group.

    `series` is the index of each such column in the panel. The axes of `cross_products` are the
    column, the power of the correlation, and the two axes of the product, which is not symmetrized.
    """

    series: Array
    n_periods: Array
    counts: Array
    series_counts: Array
    cross_products: Array
    prior: IdiosyncraticPrior

    def compute_coefficients(self, autocorrelations: Array) -> tuple[Array, Array]:
        """Return the coefficient of each cross product and the log-determinant, at variance 1."""
        correlations = (self.n_periods > 0) * autocorrelations[self.series] ** self.n_periods
        fractions = 1 - correlations**2
        coefficients = np.array([1 / fractions, -correlations / fractions, 1 / fractions - 1])
        return coefficients, np.bincount(self.series, self.counts * np.log(fractions))


def update_measurement(
    posterior: Posterior, weights: PrecisionWeights, loading_mask: Array, prior: IdiosyncraticPrior
) -> tuple[Array, Array, Array]:
    """Return the loadings and, given those, the idiosyncratic variances and autocorrelations.

    Loadings outside `loading_mask` are 0.
    """
    statistics = _compute_statistics(posterior, weights, prior)
    autocorrelations = posterior.parameters.autocorrelations
    coefficients = statistics.compute_coefficients(autocorrelations)[0]
    n_series, k = loading_mask.shape
    terms = np.einsum("pc,cpab->cab", coefficients, statistics.cross_products)
    products = np.zeros((n_series, k + 1, k + 1))
    np.add.at(products, statistics.series, terms)
    normal_equations = products + products.mT  # symmetrized, up to a factor that cancels
    pair_mask = loading_mask[:, :, None] & loading_mask[:, None]
    gram = np.where(pair_mask, normal_equations[:, :-1, :-1], np.eye(k))
    right_side = -normal_equations[:, :-1, -1:] * loading_mask[:, :, None]
    loadings = np.linalg.solve(gram, right_side)[:, :, 0]

    augmented = np.column_stack([loadings, np.ones(n_series)])[statistics.series]
    outer_products = augmented[:, :, None] * augmented[:, None]
    residual_products = np.einsum("cpab,cab->pc", statistics.cross_products, outer_products)
    if statistics.n_periods.any():
        autocorrelations = _update_autocorrelations(statistics, residual_products, autocorrelations)
    variances = _profile_variances(statistics, residual_products, autocorrelations)[0]
    return loadings, variances, autocorrelations


def _compute_statistics(
    posterior: Posterior, weights: PrecisionWeights, prior: IdiosyncraticPrior
) -> _SufficientStatistics:
    groups = posterior.equations.groups
    series = np.concatenate([group.columns for group in groups])
    counts = np.concatenate([group.counts for group in groups])
    n_periods = np.concatenate([np.full(len(group.columns), group.n_periods) for group in groups])
    products = [
        _sum_cross_products(group, cell_weights, *moments)
        for group, cell_weights, moments in zip(
            groups, weights.cells, posterior.group_moments, strict=True
        )
    ]
    return _SufficientStatistics(
        series, n_periods, counts, np.bincount(series, counts), np.concatenate(products), prior
    )


def _sum_cross_products(
    group: EquationGroup, cell_weights: Array, means: Array, moments: Array
) -> Array:
    """Return one group's cross products, by column and by power."""
    n_sides, _, n_series = group.values.shape
    k = means.shape[1] // n_sides
    products = np.zeros((n_series, 3, k + 1, k + 1))
    products[:, : 2 * n_sides - 1, :k, :k] = (cell_weights.T @ moments).reshape(n_series, -1, k, k)
    for side, values in enumerate(group.values):
        weighted_values = cell_weights * values
        powers = slice(side, side + n_sides)
        products[:, powers, :k, k] -= 2 * (weighted_values.T @ means).reshape(n_series, -1, k)
        products[:, powers, k, k] += np.einsum("ti,sti->is", weighted_values, group.values)
    return products


def _profile_variances(
    statistics: _SufficientStatistics, residual_products: Array, autocorrelations: Array
) -> tuple[Array, Array]:
    """Return the optimal variances given `autocorrelations`, and each penalized deviance."""
    coefficients, log_determinants = statistics.compute_coefficients(autocorrelations)
    sums_of_squares = np.bincount(statistics.series, (coefficients * residual_products).sum(axis=0))
    counts = statistics.series_counts
    variances = np.maximum(sums_of_squares / counts, statistics.prior.min_variances)
    deviances = log_determinants + counts * np.log(variances) + sums_of_squares / variances
    penalties = statistics.prior.compute_penalties(autocorrelations)
    return variances, deviances + penalties


def _update_autocorrelations(
    statistics: _SufficientStatistics, residual_products: Array, current: Array
) -> Array:
    """Take one Newton step for each series, and halve it where it raises the deviance."""

    def compute_deviance(autocorrelations: Array) -> Array:
        return _profile_variances(statistics, residual_products, autocorrelations)[1]

    step = _FINITE_DIFFERENCE_STEP
    below, deviance, above = (compute_deviance(current + shift) for shift in (-step, 0, step))
    # The Fisher information at an autocorrelation of 0 bounds the step where the loss is concave.
    curvature = np.maximum((below - 2 * deviance + above) / step**2, statistics.series_counts)
    candidate = current - (above - below) / (2 * step * curvature)
    candidate = np.clip(candidate, -MAX_AUTOCORRELATION, MAX_AUTOCORRELATION)
    for _ in range(_MAX_STEP_HALVINGS):
        is_worse = compute_deviance(candidate) > deviance
        if not is_worse.any():
            return candidate
        candidate = np.where(is_worse, (candidate + current) / 2, candidate)
    return np.where(is_worse, current, candidate)
