"""Screen raw returns for trading halts and outliers, and track each series' location and scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skhetfa._covariance.solvers.constants import (
    BLOCK_ROWS,
    JUMP_THRESHOLD,
    MAX_CHUNK_CELLS,
    MAX_CHUNK_ROWS,
    MIN_OBSERVATIONS,
    ROUNDING_TOLERANCE,
    STALE_RUN_PROBABILITY,
    WINSORIZATION_THRESHOLD,
)
from skhetfa._covariance.solvers.cross_section import compute_row_quantiles
from skhetfa._covariance.solvers.ewma import EWMA, DiscountedSum, EWMAWeights, HalfLives
from skhetfa._covariance.solvers.jumps import MEAN_ABSOLUTE_NORMAL, JumpDetector, JumpFlags
from skhetfa._covariance.solvers.state import FilterStage, RowArrays, select_columns
from skhetfa._linalg.arrays import Array, invert_or_zero


@dataclass(frozen=True)
class ScreenedReturns(RowArrays):
    """Rows after screening. `location`, `scale` and `n_observations` use only earlier rows."""

    values: Array  # as given
    centered: Array  # 0 where not `is_used`
    is_used: Array  # valid, past the initialization, and not an outlier
    is_valid: Array  # neither missing, stale nor extreme
    stale_run_lengths: Array  # 0 where the value is not stale
    jumps: JumpFlags
    location: Array
    scale: Array  # 0 for a series with no history
    n_observations: Array


class StaleRunDetector(FilterStage):
    """Detects runs of a repeated value that are improbably long for their series.

    Run lengths are modeled as geometric, so the frequent zeros of a peg are not stale.
    """

    def __init__(self, half_life: float, n_series: int) -> None:
        self.last_value, self.run_length = np.zeros((2, n_series))
        self.mean_run_length = EWMA((half_life,), n_series)

    def advance(self, rows: Array) -> Array:
        """Return the number of repeats so far where a value is stale, and 0 elsewhere."""
        extended = np.concatenate([self.last_value[None], rows])
        is_present = ~np.isnan(extended)
        last_present = np.maximum.accumulate(np.arange(len(extended))[:, None] * is_present)
        filled = extended[last_present, np.arange(rows.shape[1])]
        is_repeat = np.abs(rows - filled[:-1]) <= ROUNDING_TOLERANCE * np.abs(rows)
        is_change = is_present[1:] & ~is_repeat

        n_repeats = self.run_length + np.cumsum(is_repeat, axis=0)
        run_lengths = n_repeats - np.maximum.accumulate(n_repeats * is_change)
        previous_lengths = np.concatenate([self.run_length[None], run_lengths[:-1]])
        mean_lengths = self.mean_run_length.advance(previous_lengths, is_change, 0.0)[:, 0]
        self.last_value, self.run_length = filled[-1], run_lengths[-1]

        lengths, means = run_lengths[is_repeat], mean_lengths[is_repeat]
        stale_lengths = np.zeros(rows.shape)
        stale_lengths[is_repeat] = lengths * (
            (means / (1 + means)) ** lengths < STALE_RUN_PROBABILITY
        )
        return stale_lengths

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`."""
        self.last_value = select_columns(self.last_value, indices)
        self.run_length = select_columns(self.run_length, indices)
        self.mean_run_length.select_series(indices)


class ReturnScreener(FilterStage):
    """The first stage. A fitted `mean` and `scale` are priors, unless the data refute them."""

    def __init__(self, mean: Array, scale: Array, half_lives: HalfLives) -> None:
        n_series = len(mean)
        self.prior_mean, self.prior_scale = np.where(scale > 0, mean, 0.0), scale
        self.first_values = np.zeros((MIN_OBSERVATIONS, n_series))
        self.n_observations = np.zeros(n_series, int)
        self.stale_runs = StaleRunDetector(half_lives.long_run, n_series)
        self.jumps = JumpDetector(half_lives, n_series)
        self.weights = EWMAWeights((half_lives.long_run,), n_series)
        self.sums = DiscountedSum((half_lives.long_run,), n_series)
        self.absolute_sums = DiscountedSum((half_lives.long_run,), n_series)

    def advance(self, rows: Array) -> ScreenedReturns:
        """Screen rows that have NaN for missing values."""
        stale_run_lengths = self.stale_runs.advance(rows)
        is_observed = ~np.isnan(rows) & (stale_run_lengths == 0)
        n_observations = self.n_observations + np.cumsum(is_observed, axis=0) - is_observed
        self.n_observations = n_observations[-1] + is_observed[-1]
        is_initialized = n_observations >= MIN_OBSERVATIONS

        prior_mean, prior_scale = self.prior_mean, self.prior_scale
        if (is_initial := is_observed & ~is_initialized).any():
            self._initialize_series(rows, is_initial, n_observations)
            prior_mean = np.where(is_initialized, self.prior_mean, prior_mean)
            prior_scale = np.where(is_initialized, self.prior_scale, prior_scale)

        # Returns are measured from 0, so that the zeros of a peg do not count as small moves.
        origin = np.where(np.abs(prior_mean) < prior_scale, 0.0, prior_mean)
        is_eligible = is_observed & is_initialized
        values = np.where(is_eligible, rows - origin, 0.0)
        initial_scale = self.prior_scale * (self.n_observations >= MIN_OBSERVATIONS)
        jumps = self.jumps.advance(values, initial_scale)

        is_used = is_eligible & ~jumps.is_outlier
        weights = is_used.astype(float)
        normalizer = self.weights.advance(weights)
        mean = normalizer.normalize(self.sums.advance(values * weights), prior_mean - origin)[:, 0]
        centered = (values - mean) * weights
        absolute_sums = self.absolute_sums.advance(np.abs(centered) / MEAN_ABSOLUTE_NORMAL)
        scale = normalizer.normalize(absolute_sums, prior_scale)
        return ScreenedReturns(
            values=rows,
            centered=centered,
            is_used=is_used,
            is_valid=is_observed & ~jumps.is_extreme,
            stale_run_lengths=stale_run_lengths * is_initialized,
            jumps=jumps,
            location=origin + mean,
            scale=scale[:, 0],
            n_observations=n_observations,
        )

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`."""
        self.prior_mean = select_columns(self.prior_mean, indices)
        self.prior_scale = select_columns(self.prior_scale, indices)
        self.first_values = select_columns(self.first_values, indices)
        self.n_observations = select_columns(self.n_observations, indices)
        for stage in (self.stale_runs, self.jumps, self.weights, self.sums, self.absolute_sums):
            stage.select_series(indices)

    def _initialize_series(self, rows: Array, is_initial: Array, n_observations: Array) -> None:
        """Store each series' first values, and set its priors once it has enough of them."""
        self.first_values = self.first_values.copy()
        self.first_values[n_observations[is_initial], is_initial.nonzero()[1]] = rows[is_initial]
        is_complete = is_initial.any(axis=0) & (self.n_observations >= MIN_OBSERVATIONS)
        mean = estimate_initial_mean(self.first_values)
        scale = estimate_initial_scale(self.first_values - mean)
        scale_ratios = estimate_initial_scale(self.first_values - self.prior_mean)
        scale_ratios *= invert_or_zero(self.prior_scale)
        is_consistent = (scale_ratios > 1 / JUMP_THRESHOLD) & (scale_ratios < JUMP_THRESHOLD)
        self.prior_mean = np.where(is_complete & ~is_consistent, mean, self.prior_mean)
        self.prior_scale = np.where(is_complete & ~is_consistent, scale, self.prior_scale)


def iter_chunks(X: Array) -> Iterator[Array]:
    """Yield consecutive rows of `X` as float64, in chunks that fit in the CPU cache."""
    n_blocks = min(MAX_CHUNK_ROWS, MAX_CHUNK_CELLS // X.shape[1]) // BLOCK_ROWS
    step = max(n_blocks, 1) * BLOCK_ROWS
    return (np.array(X[row : row + step], float, order="C") for row in range(0, len(X), step))


def estimate_initial_mean(values: Array) -> Array:
    """Return 0 for each column, or its median if all its values are far from 0, as bills' are."""
    median = np.median(values, axis=0)
    max_distance = np.abs(values - median).max(axis=0)
    return median * (np.abs(median) > WINSORIZATION_THRESHOLD * max_distance)


def estimate_initial_scale(centered: Array) -> Array:
    """Return each column's standard deviation, from its winsorized mean absolute value."""
    distances = np.abs(centered).T
    cap = JUMP_THRESHOLD * compute_row_quantiles(distances, distances > 0, 0.5)
    return np.minimum(distances, cap).mean(axis=1) / MEAN_ABSOLUTE_NORMAL
