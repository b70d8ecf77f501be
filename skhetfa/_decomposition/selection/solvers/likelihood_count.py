"""The number of factors in a narrow panel, by the likelihood of factor analysis."""

from collections.abc import Iterator

import numpy as np

from skhetfa._decomposition.factor_analysis.solvers.first_stage import compute_ledermann_bound
from skhetfa._decomposition.factor_analysis.solvers.options import SolverOptions
from skhetfa._decomposition.selection.solvers.model_path import (
    compress_rows,
    compute_mean_log_likelihood,
    find_usable_columns,
    iter_factor_analysis_path,
)
from skhetfa._linalg.arrays import Array
from skhetfa._stats.moments import Moments, compute_column_moments

# BIC counts correlated idiosyncratic terms as factors. Where they are present, a factor must lower
# the deviance by this much more, per parameter and row.
_MISSPECIFICATION_PENALTY = 0.015
_MAX_NOISE_DECREASE = 2.5  # of the deviance per parameter, by a factor that fits sampling noise
_MAX_ITER = 25  # the decision depends on few digits of the deviance


def select_count_by_likelihood(
    X: Array, *, complete: bool, sufficient_count: float = np.inf
) -> int:
    """Add factors while each lowers the deviance by more than a penalty on its parameters.

    The penalty is BIC's if BIC's count leaves nothing but sampling noise, and otherwise larger.
    The search returns `sufficient_count` once the count is known to be at least that.
    """
    moments = compute_column_moments(X, complete=complete)
    if not moments.scale.any():
        return 0
    n_observations = moments.counts[moments.scale > 0].mean()
    max_count = min(compute_ledermann_bound(X.shape[1]), int(n_observations - 1) // 2)
    bic_penalty = np.log(n_observations)
    decreases = _iter_deviance_decreases(X, moments, max_count, bic_penalty)
    strict_penalty = bic_penalty + _MISSPECIFICATION_PENALTY * n_observations
    strict_count = 0
    for count in range(1, max_count + 1):
        usable_mask = find_usable_columns(moments, count)
        if not usable_mask.all():
            return select_count_by_likelihood(
                X[:, usable_mask], complete=complete, sufficient_count=sufficient_count
            )
        decrease = next(decreases)
        if decrease < bic_penalty:
            return count - 1 if decrease < _MAX_NOISE_DECREASE else strict_count
        if decrease >= strict_penalty and strict_count == count - 1:
            strict_count = count
        if strict_count >= sufficient_count:
            break
    return strict_count


def _iter_deviance_decreases(
    X: Array, moments: Moments, max_count: int, bic_penalty: float
) -> Iterator[float]:
    """Yield the decrease in the deviance per added parameter, for 1 to `max_count` factors."""
    n_rows, n_columns = X.shape
    complete = bool((moments.counts == n_rows).all())
    options = SolverOptions(n_init=1, max_iter=_MAX_ITER, tol=0.1 * bic_penalty / n_rows)
    scored_rows = compress_rows(X, complete=complete)
    previous_deviance = moments.counts @ (np.log(2 * np.pi) + 1 + 2 * np.log(moments.scale))
    for model in iter_factor_analysis_path(X, max_count, options, complete=complete):
        deviance = -2 * n_rows * compute_mean_log_likelihood(model, scored_rows, complete=complete)
        n_added_parameters = n_columns - len(model.loadings) + 1
        yield (previous_deviance - deviance) / n_added_parameters
        previous_deviance = deviance
