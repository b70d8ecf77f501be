"""Additional initializations for maximum-likelihood factor analysis.

The likelihood has local optima when there are more clusters of series than factors. Selecting
clusters is a discrete problem, which a beam search over pivot series solves far more often than
random initializations do. Nothing here depends on the order of the columns.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skhetfa._decomposition.factor_analysis.solvers.profile_likelihood import (
    MIN_UNIQUENESS,
    CorrelationOperator,
    ProfilePoint,
)
from skhetfa._linalg.arrays import Array, iter_row_blocks

# Evidence of local optima: one series determines a factor, or two series' residuals correlate.
_MAX_LEVERAGE = 0.9
_MAX_RESIDUAL_CORRELATION = 0.7
_MAX_PIVOTS = 64
_BEAM_OVERSAMPLING = 8  # candidates ranked per pivot set that is kept
_MIN_VARIANCE_DIFFERENCE = 0.15  # in some series' residual variance, between distinct pivot sets
_N_EM_STEPS = 10
_EM_MOMENTUM = 0.8


class Initializations(NamedTuple):
    """A batch of B models: B losses, B x N uniquenesses and B x k x N loadings."""

    losses: Array
    uniquenesses: Array
    loadings: Array


def needs_multistart(correlation: CorrelationOperator, point: ProfilePoint, n_rows: int) -> bool:
    """Return whether the leverages or the residuals at `point` suggest other local optima."""
    marchenko_pastur_edge = (1 + np.sqrt(len(point.uniquenesses) / n_rows)) ** 2
    has_omitted_factor = (point.eigenvalues[point.n_factors :] > marchenko_pastur_edge).any()
    if has_omitted_factor or point.leverage.max() > _MAX_LEVERAGE:
        return True
    if correlation.matrix is None:
        return False
    deviations = np.sqrt(point.uniquenesses)
    residuals = -point.loadings.T @ point.loadings
    residuals += correlation.matrix
    residuals /= deviations
    np.abs(residuals, out=residuals)
    np.fill_diagonal(residuals, 0.0)
    return bool(np.any(residuals.max(axis=1) > _MAX_RESIDUAL_CORRELATION * deviations))


def generate_initializations(
    correlation: CorrelationOperator, point: ProfilePoint, count: int
) -> Initializations:
    """Return up to `count` alternatives to the local optimum `point`, after a few EM steps."""
    loadings = _propose_loadings(correlation, point, count)
    # EM converges slowly away from a uniqueness near 0, which each pivot would have.
    uniquenesses = np.maximum(1 - np.sum(loadings**2, axis=1), point.uniquenesses / 2)
    previous_loadings, previous_uniquenesses = loadings, uniquenesses
    for step in range(_N_EM_STEPS):
        updated = loadings, uniquenesses = _run_em_step(correlation, loadings, uniquenesses)
        if 1 < step < _N_EM_STEPS - 1:  # Nesterov's momentum
            loadings = loadings + _EM_MOMENTUM * (loadings - previous_loadings)
            growth = (uniquenesses / previous_uniquenesses) ** _EM_MOMENTUM
            uniquenesses = np.maximum(uniquenesses * growth, MIN_UNIQUENESS)
        previous_loadings, previous_uniquenesses = updated

    _, information, explained = _compute_em_moments(correlation.multiply, loadings, uniquenesses)
    losses = np.sum(np.log(uniquenesses) + 1 / uniquenesses, axis=1)
    losses += np.linalg.slogdet(information)[1]
    losses -= np.einsum("bjj->b", np.linalg.solve(information, explained))
    return Initializations(losses, uniquenesses, loadings)


def _propose_loadings(correlation: CorrelationOperator, point: ProfilePoint, count: int) -> Array:
    """Return up to `count` k x N loadings: on pivot series, or with one factor replaced."""
    n_factors = point.n_factors
    # Pivots favor tight clusters. For broad ones, the next eigenvector replaces one factor.
    n_swaps = min(n_factors, count // 2)
    next_loadings = replace(point, n_factors=n_factors + 1).loadings[n_factors]
    swapped = np.repeat(point.loadings[None], n_swaps, axis=0)
    swapped[range(n_swaps), range(n_factors - n_swaps, n_factors)] = next_loadings
    return np.concatenate([swapped, _search_pivot_sets(correlation, point, count - n_swaps)])


def _run_em_step(
    correlation: CorrelationOperator, loadings: Array, uniquenesses: Array
) -> tuple[Array, Array]:
    """Update a batch of models by parameter-expanded EM (Liu, Rubin and Wu, 1998)."""
    products, information, explained = _compute_em_moments(
        correlation.multiply_approximately, loadings, uniquenesses
    )
    explained = (explained + explained.mT) / 2  # one triangle's rounding error is indefinite
    loadings = np.linalg.inv(np.linalg.cholesky(information + explained)) @ products
    communalities = np.einsum("bjn,bjn->bn", loadings, loadings)
    return loadings, np.maximum(1 - communalities, MIN_UNIQUENESS)


def _compute_em_moments(
    multiply: Callable[[Array], Array], loadings: Array, uniquenesses: Array
) -> tuple[Array, Array, Array]:
    """Return WR, I + WC' and WRW' for each model, with C its loadings and W = CΨ⁻¹."""
    _, n_factors, n_columns = loadings.shape
    weights = loadings * (1 / uniquenesses)[:, None]
    products = multiply(weights.reshape(-1, n_columns)).reshape(weights.shape)
    return products, np.eye(n_factors) + weights @ loadings.mT, products @ weights.mT


def _search_pivot_sets(correlation: CorrelationOperator, point: ProfilePoint, count: int) -> Array:
    """Return the loadings on the `count` best sets of k series, each series taken as a factor.

    A beam search adds one pivot at a time. A pivot changes the loss by the sum of ln(1 - ρ²)
    over the other series, where ρ is their partial correlation given the previous pivots.
    """
    n_columns = len(point.uniquenesses)
    pivots = _select_candidate_pivots(correlation, point)
    indicators = np.arange(n_columns) == pivots[:, None]
    # The ridge bounds the decrease of the loss that a duplicate column gives.
    covariances = correlation.multiply(1.0 * indicators) + MIN_UNIQUENESS * indicators
    covariances = covariances.astype(np.float32)
    variances = np.full((1, n_columns), 1 + MIN_UNIQUENESS, np.float32)
    losses, loadings = np.zeros(1), np.zeros((1, 0, n_columns), np.float32)
    for _ in range(point.n_factors):
        changes = [
            _compute_loss_changes(covariances, pivots, loadings[batch], variances[batch])
            for batch in iter_row_blocks(len(losses), covariances.size, min_rows=1)
        ]
        extended_losses = losses[:, None] + np.concatenate(changes)
        ranking = np.argsort(extended_losses, axis=None)[: _BEAM_OVERSAMPLING * count]
        set_indices, pivot_indices = np.unravel_index(ranking, extended_losses.shape)

        # One step of a pivoted Cholesky factorization of each extended set.
        columns = pivots[pivot_indices]
        loadings, pivot_loadings = loadings[set_indices], loadings[set_indices, :, columns]
        new_loadings = covariances[pivot_indices] - (pivot_loadings[:, None] @ loadings)[:, 0]
        new_loadings /= np.sqrt(variances[set_indices, columns])[:, None]
        variances = np.maximum(variances[set_indices] - new_loadings**2, MIN_UNIQUENESS)

        beam = _select_distinct_sets(variances, count)
        losses, variances = extended_losses.flat[ranking[beam]], variances[beam]
        loadings = np.concatenate([loadings[beam], new_loadings[beam, None]], axis=1)
    return loadings


def _select_candidate_pivots(correlation: CorrelationOperator, point: ProfilePoint) -> Array:
    """Return the indices of the series that the factors, or one other series, explain best."""
    unexplained, n_columns = point.uniquenesses, len(point.uniquenesses)
    if correlation.matrix is not None and n_columns > _MAX_PIVOTS:
        r_squared = np.square(correlation.matrix, dtype=np.float32)
        np.fill_diagonal(r_squared, 0.0)
        unexplained = np.minimum(unexplained, 1 - r_squared.max(axis=1))
    return np.argsort(unexplained)[:_MAX_PIVOTS]


def _compute_loss_changes(
    covariances: Array, pivots: Array, loadings: Array, variances: Array
) -> Array:
    """Return the change of each set's loss (rows) from adding each pivot (columns)."""
    # One buffer holds the partial covariances, then -ρ², then ln(1 - ρ²).
    terms = loadings[:, :, pivots].mT @ loadings
    terms -= covariances
    terms *= terms
    terms *= -1 / variances[:, None]
    terms /= variances[:, pivots, None]
    terms[:, np.arange(len(pivots)), pivots] = 0.0
    terms += 1
    np.maximum(terms, MIN_UNIQUENESS, out=terms)
    return np.log(terms, out=terms).sum(axis=2)


def _select_distinct_sets(variances: Array, count: int) -> list[int]:
    """Select rows in order, skipping those near a selected row: they share its optimum."""
    selected: list[int] = []
    is_eligible = np.ones(len(variances), dtype=bool)
    while len(selected) < count and is_eligible[index := int(is_eligible.argmax())]:
        selected.append(index)
        differences = np.abs(variances - variances[index])
        is_eligible &= (differences > _MIN_VARIANCE_DIFFERENCE).any(axis=1)
    return selected
