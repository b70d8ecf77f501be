"""Validation and labeling shared by the simulators."""

from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skhetfa._linalg.arrays import Array
from skhetfa._utils.parameters import Seed, check_generator


def create_generators(random_state: Seed) -> list[np.random.Generator]:
    """Return independent generators for the loadings, the factors and the idiosyncratic terms."""
    return check_generator(random_state).spawn(3)


def resolve_noise_variance(
    rng: np.random.Generator,
    noise_variance: ArrayLike | None,
    n_features: int,
    default_range: tuple[float, float],
) -> Array:
    """Validate `noise_variance` or, if it is None, draw it uniformly from `default_range`."""
    if noise_variance is None:
        return rng.uniform(*default_range, n_features)
    variance = np.asarray(noise_variance, dtype=float)
    if variance.shape not in ((), (n_features,)):
        raise ValueError(
            f"noise_variance has shape {variance.shape}. Give one number, or one for each of the "
            f"{n_features} series (the columns of loadings)."
        )
    if not np.all(np.isfinite(variance) & (variance >= 0)):
        raise ValueError(f"noise_variance must be finite and not negative; got {noise_variance!r}.")
    return np.full(n_features, variance)


def check_between(value: float, name: str, low: float, high: float, closed: bool = False) -> None:
    """Reject a `value` outside the interval from `low` to `high`, which is open by default."""
    check_scalar(value, name, Real)
    if not (low < value < high or (closed and value in (low, high))):
        raise ValueError(f"{name} must lie between {low} and {high}; got {value!r}.")


def build_date_index(days: Array, freq: str | None = None) -> pd.DatetimeIndex:
    """Return the index of a simulated panel."""
    # Nanoseconds would overflow in the year 2262, after about 68,000 business days.
    return pd.DatetimeIndex(days.astype("datetime64[us]"), freq=freq, name="date")


def build_frame(values: Array, dates: pd.Index, prefix: str) -> pd.DataFrame:
    """Return a frame whose columns are named by `prefix` and their number from 1."""
    names = [f"{prefix}{column + 1}" for column in range(values.shape[1])]
    return pd.DataFrame(values, dates, names, copy=False)
