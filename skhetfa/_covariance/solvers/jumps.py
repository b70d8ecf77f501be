"""Classify unusually large returns as jumps, regime breaks, price errors or scale errors.

Returns are compared with a robust exponential smoother of their magnitude (Gelper, Fried and
Croux, 2010). A price error is recognized only when the price reverses, so the variance due to
jumps is kept in separate EWMAs, from which it can be withdrawn.
"""

from dataclasses import dataclass

import numpy as np

from skhetfa._covariance.solvers.constants import (
    JUMP_THRESHOLD,
    LOW_RISK_RATIO,
    MAGNITUDE_HALF_LIFE,
    MIN_OBSERVATIONS,
    REGIME_BREAK_THRESHOLD,
    REVERSAL_TOLERANCE,
    SCALE_ERROR_THRESHOLD,
)
from skhetfa._covariance.solvers.ewma import HalfLives, compute_decay
from skhetfa._covariance.solvers.state import FilterStage, RowArrays, select_columns
from skhetfa._linalg.arrays import Array, invert_or_zero

MEAN_ABSOLUTE_NORMAL = np.sqrt(2 / np.pi)

_RETURN_UNITS = np.array([[1.0], [100.0]])  # fractions and percentages
_MAX_CLOSED_ROWS = 3  # a long weekend does not interrupt a run of scale errors
# The fields of the record of each series' last jump.
_JUMP_RECORD = np.dtype(
    [("value", float), ("row", int), ("square", float), ("provisional_square", float)]
)


@dataclass(frozen=True)
class JumpFlags(RowArrays):
    """The classification of each value, and the variance that earlier jumps add."""

    is_outlier: Array  # a jump, its reversal or a scale error: excluded from the other stages
    is_extreme: Array  # an outlier over SCALE_ERROR_THRESHOLD
    is_price_error: Array  # an extreme reversal, or a jump over REGIME_BREAK_THRESHOLD
    is_scale_error: Array  # one flag for each row
    variances: Array  # n_rows x n_half_lives x n_series


class JumpDetector(FilterStage):
    """Each series' mean absolute returns, its last jump, and EWMAs of squared jumps."""

    def __init__(self, half_lives: HalfLives, n_series: int) -> None:
        self.decay = compute_decay(half_lives.variances)[:, None]
        self.magnitude_rates = (
            1 - compute_decay((MAGNITUDE_HALF_LIFE, half_lives.long_run))[:, None]
        )
        self.magnitudes = np.zeros((2, n_series))  # recent and long-run
        self.last_jumps = np.zeros(n_series, _JUMP_RECORD)
        self.variances = np.zeros((len(self.decay), n_series))
        self.n_rows = self.n_consecutive_scale_errors = self.last_scale_error_row = 0

    def advance(self, values: Array, initial_scale: Array) -> JumpFlags:
        """Classify rows that have 0 for missing values.

        A series' magnitude starts from `initial_scale`, the first time that is positive.
        """
        n_rows = len(values)
        decays = self.decay ** np.arange(n_rows + 1)[:, None, None]
        variances = decays * self.variances
        flags = JumpFlags(
            is_outlier=np.zeros(values.shape, bool),
            is_extreme=np.zeros(values.shape, bool),
            is_price_error=np.zeros(values.shape, bool),
            is_scale_error=np.zeros(n_rows, bool),
            variances=variances[:-1],
        )
        self.last_jumps = self.last_jumps.copy()
        magnitudes = np.where(
            self.magnitudes, self.magnitudes, MEAN_ABSOLUTE_NORMAL * initial_scale
        )
        recent_magnitude, absolute = magnitudes[0], np.abs(values)
        rates = self.magnitude_rates * (absolute > 0)[:, None]
        provisional_columns = self.last_jumps["provisional_square"].nonzero()[0]

        steps = zip(absolute / JUMP_THRESHOLD, 1 - rates, rates * absolute[:, None], strict=True)
        for row, (critical_magnitude, retained, increment) in enumerate(steps):
            # A provisional jump waits for its series' next return, which a delisting never brings.
            is_resolved = len(provisional_columns) and critical_magnitude[provisional_columns].any()
            if is_resolved or np.count_nonzero(critical_magnitude > recent_magnitude):
                columns, changes, updated = self._process_row(values[row], magnitudes, flags, row)
                variances[row + 1 :, :, columns] += decays[: n_rows - row] * changes
                retained[:, columns], increment[:, columns] = 0.0, updated
                provisional_columns = self.last_jumps["provisional_square"].nonzero()[0]
            magnitudes *= retained
            magnitudes += increment

        np.maximum(variances, 0.0, out=variances)  # a withdrawal leaves rounding error
        self.magnitudes, self.variances = magnitudes, variances[-1].copy()
        self.n_rows += n_rows
        return flags

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`."""
        self.magnitudes = select_columns(self.magnitudes, indices)
        self.variances = select_columns(self.variances, indices)
        self.last_jumps = self.last_jumps[indices]
        self.last_jumps[indices < 0] = 0

    def _process_row(
        self, values: Array, magnitudes: Array, flags: JumpFlags, row: int
    ) -> tuple[Array, Array, Array]:
        """Classify one row's candidates, set its `flags`, and record its jumps.

        Return the candidates' columns, the changes in their EWMAs of squared jumps, and their
        updated magnitudes.
        """
        row_ratios = np.abs(values) * invert_or_zero(magnitudes[0])
        awaits_confirmation = (self.last_jumps["provisional_square"] > 0) & (row_ratios > 0)
        columns = ((row_ratios > JUMP_THRESHOLD) | awaits_confirmation).nonzero()[0]
        values, ratios, magnitudes = values[columns], row_ratios[columns], magnitudes[:, columns]
        last, sizes = self.last_jumps[columns], np.abs(values)
        ages, last_sizes = self.n_rows + row - last["row"], np.abs(last["value"])

        # A price error can be recognized until ordinary returns have moved it by the tolerance.
        is_reversible = magnitudes[0] * np.sqrt(ages) < REVERSAL_TOLERANCE * last_sizes
        is_reversal = is_reversible & (ratios > JUMP_THRESHOLD) & (values * last["value"] < 0)
        if is_reversal.any():
            is_reversal &= detect_reversals(last["value"], values)
            row_ratios[columns[is_reversal]] = 0.0
        threshold, cap, is_scale_error = self._compute_row_limits(row_ratios, row)
        is_jump = (ratios > threshold) & ~is_reversal
        is_counted = is_jump & (not is_scale_error)
        is_confirmed = is_counted & ((ages == 1) | (last["provisional_square"] > 0))
        counted, provisional = _cap_jumps(sizes, magnitudes, cap, last_sizes * is_confirmed)
        squares = is_counted * provisional**2
        withdrawn = np.where(is_reversal, last["square"], last["provisional_square"] * ~is_jump)
        changes = (1 - self.decay) * (squares - withdrawn * self.decay**ages)

        # A much smaller jump does not replace the record of one that may still be reversed.
        is_recorded = is_jump & ~(is_reversible & (sizes < REVERSAL_TOLERANCE * last_sizes))
        last["value"] = np.where(is_recorded, values, last["value"] * ~is_reversal)
        last["row"][is_recorded] = self.n_rows + row
        last["square"] = np.where(is_recorded, squares, last["square"] - withdrawn)
        last["provisional_square"] = is_recorded * (squares - is_counted * counted**2)
        self.last_jumps[columns] = last

        is_outlier, largest = is_jump | is_reversal, np.maximum(sizes, last_sizes * is_reversal)
        is_extreme = is_outlier & (largest > SCALE_ERROR_THRESHOLD * magnitudes[0])
        # A single series has no cross-section to reveal a scale error, so more jumps are reported.
        limit = REGIME_BREAK_THRESHOLD if len(row_ratios) > 1 else SCALE_ERROR_THRESHOLD
        flags.is_outlier[row, columns], flags.is_extreme[row, columns] = is_outlier, is_extreme
        flags.is_price_error[row, columns] = (is_counted & (ratios > limit)) | (
            is_reversal & is_extreme
        )
        if is_scale_error:
            flags.is_outlier[row] = flags.is_extreme[row] = flags.is_scale_error[row] = True
            flags.is_price_error[row] = False

        magnitudes += self.magnitude_rates * (sizes - magnitudes) * ~is_outlier
        # A confirmed jump raises the magnitude until it is no longer a jump, by a bounded factor.
        confirmed_magnitudes = is_confirmed * counted / JUMP_THRESHOLD
        magnitudes[0] = confirmed_magnitudes.clip(magnitudes[0], JUMP_THRESHOLD * magnitudes[0])
        return columns, changes, magnitudes

    def _compute_row_limits(self, ratios: Array, row: int) -> tuple[float, float, bool]:
        """Return a row's jump threshold, the cap on its jumps, and whether it is a scale error.

        Both limits rise with the median ratio, so that a market crash counts in full.
        """
        ratios = np.sort(ratios[ratios > 0])
        n_moves = len(ratios)
        # The lower median prevents an outlier from raising its own threshold.
        median = max(ratios[(n_moves - 1) // 2], 1.0) if n_moves > 1 else 1.0
        if median > SCALE_ERROR_THRESHOLD:
            if self.n_rows + row > self.last_scale_error_row + _MAX_CLOSED_ROWS + 1:
                self.n_consecutive_scale_errors = 0
            self.last_scale_error_row = self.n_rows + row
            self.n_consecutive_scale_errors += 1
            if self.n_consecutive_scale_errors <= MIN_OBSERVATIONS:  # else it is a new regime
                return JUMP_THRESHOLD, JUMP_THRESHOLD, True
            median = 1.0
        # The fewer series there are, the more probably a jump is a crash of their market.
        cap = JUMP_THRESHOLD + (SCALE_ERROR_THRESHOLD - JUMP_THRESHOLD) / max(n_moves, 1)
        return JUMP_THRESHOLD * median, max(cap, JUMP_THRESHOLD * median), False


def _cap_jumps(
    sizes: Array, magnitudes: Array, cap: float, preceding_sizes: Array
) -> tuple[Array, Array]:
    """Return the size at which each jump counts: permanently, and until the series' next return.

    The two differ for a regime break: a jump in a pegged series, or one over
    `REGIME_BREAK_THRESHOLD`. A jump right after another counts up to that one's size.
    """
    recent, long_run = magnitudes
    break_sizes = REGIME_BREAK_THRESHOLD * recent
    counted = np.minimum(sizes, np.maximum(cap * recent, np.minimum(preceding_sizes, break_sizes)))
    is_break = (sizes > break_sizes) | (recent < LOW_RISK_RATIO * long_run)
    return counted, np.maximum(counted, is_break * np.minimum(sizes, break_sizes))


def detect_reversals(first: Array, second: Array) -> Array:
    """Return whether two returns cancel, as log returns, as fractions or as percentages."""
    with np.errstate(invalid="ignore", divide="ignore"):
        first = np.vstack([first, np.log1p(first / _RETURN_UNITS)])
        second = np.vstack([second, np.log1p(second / _RETURN_UNITS)])
        return (np.abs(first + second) < REVERSAL_TOLERANCE * np.abs(first)).any(axis=0)
