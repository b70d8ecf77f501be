"""Candidate specifications of a diffusion-index regression, and their selection or averaging."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Literal

import numpy as np

from skhetfa._diffusion_index.solvers.nested import NestedRegressions, RegressorChains
from skhetfa._linalg.arrays import Array

Selection = Literal["average", "bic", "aic"]

_TEMPERATURE = 20.0  # of the Akaike weights; at 1 they concentrate on a single candidate
_MIN_RELATIVE_WEIGHT = 1e-12


@dataclass(frozen=True)
class CandidateGrid:
    """Ascending counts of factors, factor lags and AR terms. Every candidate has the controls.

    The design matrix holds the factors at lag 0, at lag 1 and so on, the AR terms, the controls.
    """

    n_factors: tuple[int, ...]
    factor_lags: tuple[int, ...]
    ar_lags: tuple[int, ...]
    n_controls: int

    @cached_property
    def largest(self) -> tuple[int, int, int]:
        """The maximum numbers of factors, factor lags and AR terms."""
        return self.n_factors[-1], self.factor_lags[-1], self.ar_lags[-1]

    @cached_property
    def width(self) -> int:
        """The number of columns in the design matrix."""
        return self.ar_terms.stop + self.n_controls

    @cached_property
    def ar_terms(self) -> slice:
        """The columns of the AR terms."""
        n_factors, n_lags, n_ar_terms = self.largest
        return slice(n_factors * n_lags, n_factors * n_lags + n_ar_terms)

    @cached_property
    def min_orders(self) -> Array:
        """For each column, the smallest (factors, factor lags, AR terms) that include it."""
        n_factors, n_lags, n_ar_terms = self.largest
        factors = [(j + 1, lag + 1, 0) for lag in range(n_lags) for j in range(n_factors)]
        ar_terms = [(0, 0, j + 1) for j in range(n_ar_terms)]
        controls = [(0, 0, 0)] * self.n_controls
        return np.array(factors + ar_terms + controls).reshape(-1, 3)

    def select_columns(self, *orders: int) -> Array:
        """Return the column indices of the candidate with (factors, factor lags, AR terms)."""
        return np.flatnonzero((self.min_orders <= orders).all(axis=1))


@dataclass(frozen=True)
class AveragedRegression:
    """The candidates' weighted mean fit to a standardized table whose last column is the outcome.

    `row_weights` and `candidate_weights` each sum to 1. `variance_correction` is the
    degrees-of-freedom factor of the residual variance.
    """

    row_weights: Array
    candidate_weights: Array
    variance_correction: float
    regressions: NestedRegressions
    slopes: Array

    def compute_inverse_gram(self) -> Array:
        """Return the matrix that maps the regressors' covariances with the outcome to `slopes`."""
        return self.regressions.compute_mean_inverse(self.candidate_weights)

    def compute_residuals(self, table: Array) -> Array:
        """Return each row's outcome minus its fitted value."""
        residuals = table @ np.append(-self.slopes, 1.0)
        return residuals - self.row_weights @ residuals


@lru_cache(maxsize=64)
def enumerate_candidates(grid: CandidateGrid) -> tuple[Array, RegressorChains]:
    """Return each candidate's (factors, factor lags, AR terms), and the chains that nest them."""
    axes = grid.n_factors, grid.factor_lags, grid.ar_lags
    # Candidates without factors are the same at every factor lag, so only the first is kept.
    candidates = np.array(
        [orders for orders in product(*axes) if orders[0] or orders[1] == grid.factor_lags[0]]
    )
    nested_axis = int(np.argmax([len(axis) for axis in axes]))  # minimizes the number of chains
    chain_ends = np.where(np.arange(3) == nested_axis, grid.largest, candidates)
    chain_ends, chain_indices = np.unique(chain_ends, axis=0, return_inverse=True)
    chains = []
    for orders in chain_ends:
        columns = grid.select_columns(*orders)
        entry_order = grid.min_orders[columns, nested_axis].argsort(kind="stable")
        chains.append(np.append(columns[entry_order], grid.width))
    n_factors, n_lags, n_ar_terms = candidates.T
    sizes = n_factors * n_lags + n_ar_terms + grid.n_controls
    return candidates, RegressorChains(tuple(chains), chain_indices.ravel(), sizes)


def fit_candidates(
    table: Array,
    row_weights: Array,
    grid: CandidateGrid,
    selection: Selection,
    horizon: int,
    n_effective: float,
    alpha: float = 0.0,
) -> AveragedRegression:
    """Fit every candidate by weighted least squares, with ridge penalty `alpha` on the factors.

    `n_effective` is the sample size in the information criteria and the degrees of freedom.
    """
    row_weights = row_weights / row_weights.sum()
    weighted = (table - row_weights @ table) * np.sqrt(row_weights)[:, None]
    gram = weighted.T @ weighted
    if alpha:
        factor_columns = np.flatnonzero(gram.diagonal()[: grid.ar_terms.start])
        gram[factor_columns, factor_columns] += alpha / len(table)
    candidates, chains = enumerate_candidates(grid)
    regressions = NestedRegressions(gram, chains)
    weights = _compute_candidate_weights(
        candidates, regressions, table[:, -1], n_effective, selection, horizon
    )
    slopes = regressions.compute_mean_slopes(weights)
    degrees_of_freedom = max(n_effective - 1 - weights @ regressions.ranks, 1)
    return AveragedRegression(
        row_weights, weights, n_effective / degrees_of_freedom, regressions, slopes
    )


def _compute_candidate_weights(
    candidates: Array,
    regressions: NestedRegressions,
    y: Array,
    n_effective: float,
    selection: Selection,
    horizon: int,
) -> Array:
    """Return the indicator of the best candidate or, for ``"average"``, tempered Akaike weights."""
    if len(candidates) == 1:
        return np.ones(1)
    n_terms = regressions.ranks + 1
    deviance = n_effective * np.log(regressions.residual_variances)
    # A candidate with nearly as many terms as rows interpolates, and would always be selected.
    deviance[n_terms > max(n_effective / 2, n_terms.min())] = np.inf
    if selection != "average":
        criteria = deviance + n_terms * (2.0 if selection == "aic" else np.log(n_effective))
        return (np.arange(len(n_terms)) == criteria.argmin()).astype(float)
    aic = deviance / np.sqrt(horizon) + 2 * n_terms  # overlapping outcomes carry less information
    # The same bound applies to the number of changes in y, but a level needs one AR term.
    n_changes = np.count_nonzero(np.diff(y))
    aic[n_terms > max(n_changes / 2, n_terms.min() + 1)] = np.inf
    # The prior grows with the AR order, and is balanced between models with and without factors.
    has_factors = np.sign(candidates[:, 0])
    prior = (candidates[:, 2] + 1) / np.bincount(has_factors)[has_factors]
    weights = prior * np.exp((aic.min() - aic) / (2 * _TEMPERATURE))
    weights[weights < _MIN_RELATIVE_WEIGHT * weights.max()] = 0.0
    return weights / weights.sum()
