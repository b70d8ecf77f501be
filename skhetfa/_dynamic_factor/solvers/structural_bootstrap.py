"""A block bootstrap of the impulse responses.

Each replication draws the factors from their posterior, resamples blocks of rows together with
their lags, and re-estimates the VAR, the loadings and the rotation. The robustness weights and
the idiosyncratic parameters keep their fitted values.
"""

from dataclasses import dataclass, replace

import numpy as np

from skhetfa._dynamic_factor.solvers.autoregression import Autoregression
from skhetfa._dynamic_factor.solvers.posterior import Posterior
from skhetfa._dynamic_factor.solvers.structural import (
    ResponseSpec,
    compute_responses,
    identify_impact,
    rescale_impact,
    stack_lags,
)
from skhetfa._linalg.arrays import Array
from skhetfa._stats.block_bootstrap import BlockPlan
from skhetfa._stats.matching import compute_correlations, match_factors


@dataclass(frozen=True)
class BootstrapProblem:
    """What all replications share. Their shocks are matched to the estimated `shocks`."""

    posterior: Posterior
    spec: ResponseSpec
    plan: BlockPlan
    shocks: Array


def draw_responses(problem: BootstrapProblem, seed: int) -> Array:
    """Return the standardized responses of one replication, as horizons x shocks x series."""
    posterior, spec, rng = problem.posterior, problem.spec, np.random.default_rng(seed)
    sampled = problem.plan.draw(rng)[0]
    rows = spec.rows[sampled]
    factors = posterior.mean + posterior.precision.draw_errors(0, 1, rng)[:, :, 0]

    var, innovations = _refit_var(posterior, factors, rows + posterior.equations.presample)
    row_counts = np.bincount(rows, minlength=len(posterior.equations.values))
    loadings = _refit_loadings(posterior, factors, row_counts)
    parameters = replace(posterior.parameters, var=var, loadings=loadings)
    impact = identify_impact(parameters, innovations, spec)
    impact = rescale_impact(impact, innovations.T @ innovations / len(innovations))
    if spec.ordering is None:
        shocks = np.linalg.solve(impact, innovations.T).T
        matching = match_factors(compute_correlations(problem.shocks[sampled], shocks))
        impact = impact[:, matching.order] * matching.signs
    return compute_responses(parameters, impact, spec)


def _refit_var(
    posterior: Posterior, factors: Array, periods: Array
) -> tuple[Autoregression, Array]:
    """Return the weighted least-squares VAR of the factors in `periods`, and its innovations."""
    order = posterior.parameters.var.order
    states, weights = stack_lags(factors, periods, order), posterior.weights.shocks[periods - order]
    # Centering reproduces the effect of having estimated the series' means.
    states = states - np.average(states, axis=0, weights=weights)
    current = factors[periods] - np.average(factors[periods], axis=0, weights=weights)
    weighted_states = states.T * weights
    coefficients = np.linalg.solve(weighted_states @ states, weighted_states @ current).T
    innovations = current - states @ coefficients.T
    covariance = (innovations.T * weights) @ innovations / len(periods)
    return Autoregression(coefficients, covariance), innovations


def _refit_loadings(posterior: Posterior, factors: Array, row_counts: Array) -> Array:
    """Return the generalized least-squares loadings, with each row counted `row_counts` times."""
    parameters = posterior.parameters
    n_series, k = parameters.loadings.shape
    grams, scores = np.zeros((n_series, k, k)), np.zeros((n_series, k))
    aggregates = posterior.equations.aggregator.apply(factors)
    for group, whitened, cell_weights, stacked in zip(
        posterior.equations.groups,
        posterior.whitened,
        posterior.weights.cells,
        aggregates,
        strict=True,
    ):
        n_sides = len(group.values)
        correlations = group.compute_correlations(parameters.autocorrelations)
        side_weights = (-correlations) ** np.arange(n_sides)[:, None] / whitened.innovation_std
        weights = cell_weights * row_counts[group.rows, None]
        errors = whitened.values - stacked @ whitened.loadings.T
        side_scores = ((weights * errors).T @ stacked).reshape(-1, n_sides, k)
        scores[group.columns] += np.einsum("si,isa->ia", side_weights, side_scores)

        products = (stacked[:, :, None] * stacked[:, None]).reshape(len(stacked), -1)
        moments = (weights.T @ products).reshape(-1, n_sides, k, n_sides, k)
        grams[group.columns] += np.einsum("si,ri,isarb->iab", side_weights, side_weights, moments)

    # A block's factor keeps its zero loadings. The ridge of one observation keeps the fitted
    # loadings of a series that the resample omits.
    is_free = parameters.loadings != 0
    grams = grams * (is_free[:, :, None] & is_free[:, None]) + np.eye(k)
    return parameters.loadings + np.linalg.solve(grams, (scores * is_free)[:, :, None])[:, :, 0]
