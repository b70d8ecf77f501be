"""Exponentially weighted moving averages (EWMAs), and variance forecasts that combine them.

A variance forecast is the mean of four EWMAs of squares with geometrically spaced half-lives:
the long-memory ARCH process of Zumbach (2004), with equal weights.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from skhetfa._covariance.solvers.constants import HALF_LIFE_RATIO, KERNEL_ROWS, MIN_OBSERVATIONS
from skhetfa._covariance.solvers.state import FilterStage, select_columns
from skhetfa._linalg.arrays import Array

_CONVERGED_HALF_LIVES = np.finfo(float).nmant  # each halves the distance to the limit


@dataclass(frozen=True)
class HalfLives:
    """The filter's memory, in rows."""

    volatility: float = 12.0
    loadings: float = 75.0
    correlation: float = 250.0

    @property
    def variances(self) -> tuple[float, ...]:
        """The half-lives of the EWMAs in a variance forecast, shortest first."""
        return tuple(self.volatility * HALF_LIFE_RATIO**power for power in range(-1, 3))

    @property
    def long_run(self) -> float:
        """The longest of `variances`."""
        return self.variances[-1]


class DiscountedSum(FilterStage):
    """The recursion ``total = decay * total + (1 - decay) * row``, for several half-lives."""

    def __init__(self, half_lives: tuple[float, ...], *shape: int) -> None:
        self.half_lives = half_lives
        self.total = np.zeros((len(half_lives), *shape))

    def advance(self, rows: Array) -> Array:
        """Return the totals before each row, of shape (n_rows, n_half_lives, *shape)."""
        n_rows, n_half_lives = len(rows), len(self.half_lives)
        rows = rows.reshape(n_rows, -1)
        totals = np.empty((n_rows + 1, n_half_lives, rows.shape[1]))
        totals[0] = self.total.reshape(n_half_lives, -1)
        for start in range(0, n_rows, KERNEL_ROWS):
            block = rows[start : start + KERNEL_ROWS]
            output = totals[start + 1 : start + 1 + len(block)].reshape(-1, rows.shape[1])
            kernel = _build_kernel(self.half_lives, len(block))
            np.matmul(kernel, np.concatenate([totals[start], block]), out=output)
        totals = totals.reshape(n_rows + 1, *self.total.shape)
        self.total = totals[-1].copy()
        return totals[:-1]

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices` of the last axis."""
        self.total = select_columns(self.total, indices)


@dataclass(frozen=True)
class Normalizer:
    """The weights before each row, of shape (n_rows, n_half_lives, n_columns)."""

    prior_weights: Array
    total_weights: Array  # of the prior and the rows

    def normalize(self, totals: Array, prior: Array | float) -> Array:
        """Convert the discounted `totals` of weighted rows to averages, in place.

        `prior` is that of the longest half-life, whose average is the prior of the others.
        """
        for index in reversed(range(totals.shape[1])):
            averages = totals[:, index]
            averages += self.prior_weights[:, index] * prior
            averages /= self.total_weights[:, index]
            prior = totals[:, -1]
        return totals


class EWMAWeights(FilterStage):
    """The discounted weights of `n_columns` columns, with a prior for the rows that are missing."""

    def __init__(self, half_lives: tuple[float, ...], n_columns: int) -> None:
        self.sums = DiscountedSum(half_lives, n_columns)
        prior_weights = MIN_OBSERVATIONS * np.log(2) / np.array(half_lives)[:, None]
        self.initial_prior_weights = np.minimum(prior_weights, 1.0)

    def advance(self, weights: Array) -> Normalizer:
        """Add `weights` from 0 to 1, and return the normalizer of every EWMA that has them."""
        total_weights = self.sums.advance(weights)
        prior_weights = 1 - total_weights
        prior_weights *= self.initial_prior_weights
        total_weights += prior_weights
        return Normalizer(prior_weights, total_weights)

    def select_series(self, indices: Array) -> None:
        """Keep the columns at `indices`."""
        self.sums.select_series(indices)


class EWMA(FilterStage):
    """Weighted EWMAs of `n_columns` columns."""

    def __init__(self, half_lives: tuple[float, ...], n_columns: int) -> None:
        self.values = DiscountedSum(half_lives, n_columns)
        self.weights = EWMAWeights(half_lives, n_columns)

    def advance(self, rows: Array, weights: Array, prior: Array | float) -> Array:
        """Return the averages before each row, of shape (n_rows, n_half_lives, n_columns)."""
        weights = np.full(rows.shape, weights, float)
        return self.weights.advance(weights).normalize(self.values.advance(rows * weights), prior)

    def select_series(self, indices: Array) -> None:
        """Keep the columns at `indices`."""
        self.values.select_series(indices)
        self.weights.select_series(indices)


def compute_decay(half_lives: tuple[float, ...] | float) -> Array:
    """Return the factor by which a weight falls in one row."""
    return 0.5 ** (1 / np.asarray(half_lives))


@lru_cache(maxsize=512)
def _build_kernel(half_lives: tuple[float, ...], n_rows: int) -> Array:
    """Return the matrix that maps the initial totals and the rows to the totals after each row.

    One matrix product serves every half-life, and is faster than a `scipy.signal.lfilter` call
    for each.
    """
    decay = compute_decay(half_lives)[:, None]
    elapsed = np.arange(1, n_rows + 1)[:, None, None]
    ages = elapsed - 1 - np.arange(n_rows)
    row_weights = np.where(ages >= 0, (1 - decay) * decay ** np.abs(ages), 0.0)
    total_weights = decay**elapsed * np.eye(len(half_lives))
    return np.concatenate([total_weights, row_weights], axis=2).reshape(-1, len(decay) + n_rows)


@dataclass(frozen=True)
class HorizonWeights:
    """The weights on today's EWMAs that forecast the sum of the variances at some horizons."""

    horizons: range
    linear: Array  # for one set of EWMAs
    bilinear: Array  # for the product of two independent forecasts


@lru_cache(maxsize=64)
def compute_horizon_weights(half_lives: HalfLives, horizons: range = range(1, 2)) -> HorizonWeights:
    """Iterate the EWMAs forward, with each future square replaced by its forecast."""
    decay = compute_decay(half_lives.variances)
    weights = np.full((1, len(decay)), 1 / len(decay))
    transition = np.diag(decay) + np.outer(1 - decay, weights)
    # Further powers only accumulate rounding error in the eigenvalue of 1.
    n_steps = min(horizons.start - 1, int(_CONVERGED_HALF_LIVES * half_lives.long_run))
    weights = weights @ np.linalg.matrix_power(transition, n_steps)
    while len(weights) < len(horizons):
        weights = np.concatenate([weights, weights @ transition])
        transition = transition @ transition
    weights = weights[: len(horizons)]
    return HorizonWeights(horizons, weights.sum(axis=0), weights.T @ weights)
