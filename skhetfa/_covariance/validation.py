"""Validate the arguments of a covariance forecast, and the units of new returns."""

import numpy as np

from skhetfa._covariance.solvers.constants import MIN_OBSERVATIONS, SCALE_ERROR_THRESHOLD
from skhetfa._linalg.arrays import Array, invert_or_zero
from skhetfa._utils.limits import MAX_SUMMED_ROWS, check_limit
from skhetfa._utils.parameters import check_count, check_option


def check_horizon(horizon: int, cumulative: bool) -> int:
    """Return `horizon` as a positive integer, within the limit for sums if `cumulative`."""
    horizon = check_count(horizon, "horizon")
    check_option(cumulative, "cumulative", (False, True))
    if cumulative:
        check_limit(horizon, MAX_SUMMED_ROWS, "summed rows", "Use a shorter horizon.")
    return horizon


def detect_scale_mismatch(X: Array, mean: Array, scale: Array) -> str | None:
    """Return a message if the median value of `X` is far larger or smaller than `scale`."""
    ratios = np.minimum(np.abs(X), np.abs(X - mean)) * invert_or_zero(scale)
    ratios = np.sort(ratios[ratios > 0])
    if len(ratios) < MIN_OBSERVATIONS:
        return None
    median = (ratios[(len(ratios) - 1) // 2] + ratios[len(ratios) // 2]) / 2  # np.median is slower
    if 1 / SCALE_ERROR_THRESHOLD < median < SCALE_ERROR_THRESHOLD:
        return None
    return (
        f"The values of X are typically {median:.2g} times the size of the earlier returns. Pass "
        "them in the same units, percent or fractions, or call fit again."
    )
