"""The EM algorithm with missing values (Bańbura and Modugno, 2014), with Anderson acceleration."""

from dataclasses import dataclass, replace

import numpy as np

from skhetfa._dynamic_factor.solvers.autoregression import Autoregression, update_autoregression
from skhetfa._dynamic_factor.solvers.equations import Equations
from skhetfa._dynamic_factor.solvers.measurement import (
    MAX_AUTOCORRELATION,
    update_measurement,
)
from skhetfa._dynamic_factor.solvers.posterior import Parameters, Posterior
from skhetfa._dynamic_factor.solvers.prior import IdiosyncraticPrior, build_prior
from skhetfa._dynamic_factor.solvers.student_t_weights import (
    MAX_ROW_DEGREES_OF_FREEDOM,
    MIN_ROW_DEGREES_OF_FREEDOM,
    StudentWeights,
    compute_log_likelihood,
    infer_posterior,
    infer_weights,
    update_degrees_of_freedom,
    update_weights,
)
from skhetfa._linalg.arrays import Array
from skhetfa._linalg.fixed_point import find_fixed_point

_N_INITIAL_REWEIGHTINGS = 3  # so that the first M-step already downweights outliers
# In accepted steps, because the gain of a single accelerated step is erratic.
_MIN_CONVERGENCE_WINDOW, _CONVERGENCE_WINDOW = 2, 4
_OVERFLOW_BOUND = 1e100


@dataclass(frozen=True)
class EMResult:
    """The estimate, its weights, and the objective after each accepted step."""

    parameters: Parameters
    weights: StudentWeights
    objective_path: Array
    n_iter: int
    converged: bool


def estimate_mean_offsets(equations: Equations, parameters: Parameters) -> Array:
    """Return each series' weighted mean residual, which corrects its mean for outliers.

    `equations` must not be quasi-differenced.
    """
    posterior = infer_posterior(equations, parameters, _N_INITIAL_REWEIGHTINGS)[0]
    offsets = np.zeros(len(equations.quarterly))
    aggregates = equations.aggregator.apply(posterior.mean)
    for group, cell_weights, means in zip(
        equations.groups, posterior.weights.cells, aggregates, strict=True
    ):
        common = means @ parameters.loadings[group.columns].T
        offsets[group.columns] = np.average(group.values[0] - common, axis=0, weights=cell_weights)
    return offsets


def compute_objective(
    posterior: Posterior, weights: StudentWeights, prior: IdiosyncraticPrior
) -> float:
    """Return the log-likelihood, or its lower bound, plus the log density of the prior."""
    penalties = prior.compute_penalties(posterior.parameters.autocorrelations)
    return compute_log_likelihood(posterior, weights) - float(penalties.sum()) / 2


def run_em_step(
    posterior: Posterior, weights: StudentWeights, loading_mask: Array, prior: IdiosyncraticPrior
) -> tuple[Parameters, StudentWeights]:
    """Return parameters and weights whose objective is no lower."""
    degrees_of_freedom = posterior.parameters.degrees_of_freedom
    precision_weights = posterior.weights
    if degrees_of_freedom is not None:
        weights = update_weights(posterior, weights, degrees_of_freedom)
        weights, degrees_of_freedom = update_degrees_of_freedom(
            posterior, weights, degrees_of_freedom
        )
        precision_weights = weights.compute_precision_weights(posterior.equations)
    var = update_autoregression(
        posterior.parameters.var, posterior.moments, precision_weights.shocks
    )
    measurement = update_measurement(posterior, precision_weights, loading_mask, prior)
    return Parameters(*measurement, var, degrees_of_freedom), weights


def run_em(
    equations: Equations,
    initial: Parameters,
    loading_mask: Array,
    *,
    row_weights: Array | None,
    max_iter: int,
    tol: float,
) -> EMResult:
    """Iterate until a step raises the objective by less than `tol` for each observation.

    `row_weights` are those of a previous fit, for a warm start.
    """
    is_robust = initial.degrees_of_freedom is not None
    prior = build_prior(equations.values, equations.redundancy.weights, regularize=is_robust)
    n_reweightings = _N_INITIAL_REWEIGHTINGS if row_weights is None else 1
    weights = infer_weights(equations, initial, n_reweightings, row_weights)
    best, path = (initial, weights), [-np.inf]

    # The cell weights are too many to extrapolate, so they follow the accepted steps.
    # Returning `point` makes `find_fixed_point` reject an extrapolation, or else terminate.
    def apply_em_map(point: Array) -> tuple[Array, float]:
        nonlocal best, weights
        parameters, rows = _unpack_parameters(point, initial, prior)
        if not parameters.var.is_valid:
            return point, np.inf
        candidate = replace(weights, rows=rows)
        posterior = Posterior(equations, parameters, candidate.compute_precision_weights(equations))
        objective = compute_objective(posterior, candidate, prior)
        if not objective >= path[-1]:
            return point, -objective
        best = parameters, candidate
        path.append(objective)
        if _has_converged(path[1:], tol * equations.n_observations):
            return point, -objective
        parameters, weights = run_em_step(posterior, candidate, loading_mask, prior)
        return _pack_parameters(parameters, weights.rows), -objective

    start = _pack_parameters(initial, weights.rows)
    result = find_fixed_point(apply_em_map, start, max_iter=max_iter, tol=0.0)
    return EMResult(*best, np.array(path[1:]), result.n_iter, result.converged)


def _has_converged(path: list[float], min_gain: float) -> bool:
    """Return whether the last steps raised the objective by less than `min_gain` on average."""
    window = min(len(path) - 1, _CONVERGENCE_WINDOW)
    return window >= _MIN_CONVERGENCE_WINDOW and path[-1] - path[-1 - window] < window * min_gain


def _pack_parameters(parameters: Parameters, row_weights: Array) -> Array:
    """Return a vector in coordinates where linear combinations are nearly always valid models."""
    parts = [
        parameters.loadings,
        np.log(parameters.variances),
        np.arctanh(parameters.autocorrelations),
        parameters.var.coefficients,
        parameters.var.covariance,
        np.log([parameters.degrees_of_freedom or 1.0]),
        # Scaled down because a row weight is estimated from one row, and a parameter from all.
        np.log(row_weights) / np.sqrt(len(row_weights)),
    ]
    return np.concatenate([part.ravel() for part in parts])


def _unpack_parameters(
    point: Array, template: Parameters, prior: IdiosyncraticPrior
) -> tuple[Parameters, Array]:
    """Invert `_pack_parameters`, and clip each value to its bounds."""
    n_series, k = template.loadings.shape
    sizes = [n_series * k, n_series, n_series, template.var.coefficients.size, k * k, 1]
    loadings, log_variances, fisher_z, coefficients, covariance, log_df, log_rows = np.split(
        point, np.cumsum(sizes)
    )
    df = _clip_exp(log_df, MIN_ROW_DEGREES_OF_FREEDOM, MAX_ROW_DEGREES_OF_FREEDOM).item()
    parameters = Parameters(
        loadings=loadings.reshape(n_series, k),
        variances=_clip_exp(log_variances, prior.min_variances, _OVERFLOW_BOUND),
        autocorrelations=np.clip(np.tanh(fisher_z), -MAX_AUTOCORRELATION, MAX_AUTOCORRELATION),
        var=Autoregression(coefficients.reshape(k, -1), covariance.reshape(k, k)),
        degrees_of_freedom=None if template.degrees_of_freedom is None else df,
    )
    log_rows = log_rows * np.sqrt(len(log_rows))
    return parameters, _clip_exp(log_rows, 1 / _OVERFLOW_BOUND, _OVERFLOW_BOUND)


def _clip_exp(logs: Array, lower: Array | float, upper: float) -> Array:
    return np.exp(np.clip(logs, np.log(lower), np.log(upper)))
