"""The validated rows of a forecast frame, as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from skhetfa._forecast_data.layout import Layout
from skhetfa._linalg.arrays import Array
from skhetfa._timeseries.calendar import (
    compute_month_ordinals,
    infer_month_step,
    is_dated,
    parse_time_index,
)


@dataclass(frozen=True, eq=False)
class LaggedPanel:
    """The values of X with their layout. `values` may be the user's memory, so it is read-only.

    Transformers receive DataFrames if X had column names, and otherwise arrays.
    """

    values: Array
    layout: Layout
    columns: pd.Index
    index: pd.Index
    has_names: bool

    @property
    def n_lags(self) -> int:
        """The dates of the series in each row, counting the origin."""
        return len(self.layout.series)

    @cached_property
    def has_overlapping_lags(self) -> bool:
        """Whether there are lags, each of which equals the previous one shifted by one row."""
        blocks = map(self.get_series, range(self.n_lags))
        return self.n_lags > 1 and all(_is_identical(a[:-1], b[1:]) for a, b in pairwise(blocks))

    @cached_property
    def mean_series_count(self) -> float:
        """The average number of series that are observed in a row."""
        series = self.get_series(0)
        return (series.size - np.count_nonzero(np.isnan(series))) / len(series)

    @cached_property
    def month_step(self) -> int:
        """The months between origins, in any row order; 0 unless they are whole months apart."""
        if (dates := self._dates) is None:
            return 0
        is_sorted = (np.diff(dates.asi8) > 0).all()
        return infer_month_step(dates if is_sorted else dates.unique().sort_values())

    @cached_property
    def calendar_months(self) -> Array:
        """Each origin's month from 0 to 11, if `month_step` is positive."""
        return compute_month_ordinals(self._dates) % 12

    @cached_property
    def last_row(self) -> Self:
        """The panel of the last row alone."""
        return replace(self, values=self.values[-1:], index=self.index[-1:])

    def get_series(self, lag: int) -> Array:
        """Return the series at a lag, as a view if their columns are adjacent."""
        return self.values[:, self._series_columns[lag]]

    def copy_series(self, lag: int) -> pd.DataFrame | Array:
        """Return the series at a lag for a transformer, which may modify its input."""
        return self.attach_names(self.get_series(lag).copy(order="K"), self.index)

    def stack_history(self) -> Array:
        """Return each date of overlapping lags once, from the first row's longest lag onward."""
        presample = [self.get_series(lag)[:1] for lag in range(self.n_lags - 1, 0, -1)]
        history = np.empty(
            (len(presample) + len(self.values), self.layout.series.shape[1]), self.values.dtype, "F"
        )
        return np.concatenate([*presample, self.get_series(0)], out=history)

    def split_history(self, history: Array) -> dict[int, Array]:
        """Return the rows of each lag, from an array with the rows of `stack_history`."""
        n_rows = len(self.values)
        starts = range(len(history) - n_rows, -1, -1)
        return {lag: history[start : start + n_rows] for lag, start in enumerate(starts)}

    def attach_names(self, values: Array, index: pd.Index | None = None) -> pd.DataFrame | Array:
        """Return `values` of the series as a transformer expects them."""
        if not self.has_names:
            return values
        return pd.DataFrame(values, index, self.layout.series_names, copy=False)

    def has_same_series(self, other: "LaggedPanel") -> bool:
        """Return whether both panels give a transformer the same input at every lag."""
        return self is other or (
            self.n_lags == other.n_lags
            and self.index.equals(other.index)
            and self.layout.series_names.equals(other.layout.series_names)
            and all(
                _is_identical(self.get_series(lag), other.get_series(lag))
                for lag in range(self.n_lags)
            )
        )

    @cached_property
    def _dates(self) -> pd.Index | None:
        try:
            dates = parse_time_index(self.index, "X")
        except ValueError:  # a regressor's rows may have any labels
            return None
        return dates if is_dated(dates) and not dates.hasnans else None

    @cached_property
    def _series_columns(self) -> list[Array | slice]:
        return [convert_to_slice(positions) for positions in self.layout.series]


def convert_to_slice(positions: Array) -> Array | slice:
    """Return consecutive positions as a slice, which indexes without a copy."""
    is_consecutive = len(positions) and (positions[1:] - positions[:-1] == 1).all()
    return slice(positions[0], positions[-1] + 1) if is_consecutive else positions


def _is_identical(first: Array, second: Array) -> bool:
    """Compare floats bitwise, which equates NaNs several times faster than `array_equal`."""
    if first.__array_interface__ == second.__array_interface__:  # views of the same memory
        return True
    return np.array_equal(first.view(f"u{first.itemsize}"), second.view(f"u{second.itemsize}"))
