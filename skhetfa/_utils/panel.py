"""Convert panel input to floats, with errors that name the column, the row and the value."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from skhetfa._linalg.arrays import Array
from skhetfa._utils.limits import MAX_SQUARED_VALUE
from skhetfa._utils.typing import PanelLike, SeriesLike

_FLOAT_DTYPES = (np.dtype("float64"), np.dtype("float32"))
_MAX_LISTED_NAMES = 6
_DATE_PATTERN = re.compile(r"\s*(\d{1,4}[-/]\d{1,2}([-/]\d|\s*$)|\d\d?\.\d\d?\.\d{4})")
_MIN_YYYYMM, _MAX_YYYYMM = 170001, 220012
_MIN_NUMERIC_DATES = 12


@dataclass(frozen=True)
class Panel:
    """Validated input.

    `values` is float32 or float64 with NaN for missing values. It may share memory with the
    input, so it must not be modified. An array's `index` and `columns` are ranges.
    """

    values: Array
    complete: bool
    index: pd.Index
    columns: pd.Index

    @cached_property
    def names(self) -> Array | None:
        """The column names, if they are all strings."""
        are_strings = self.columns.inferred_type == "string" and not self.columns.hasnans
        return np.array(self.columns, dtype=object) if are_strings else None


def check_panel(
    estimator: BaseEstimator, X: PanelLike, *, reset: bool, min_rows: int = 1, squared: bool = False
) -> Panel:
    """Validate an estimator's input, and record its columns (`reset`) or compare them.

    Values that will be `squared`, as in every fit, must not exceed `MAX_SQUARED_VALUE`.
    """
    if not reset:
        check_is_fitted(estimator)
    # Converted first, since older scikit-learn does not read the names of newer polars.
    frame = _convert_to_pandas(X) if hasattr(X, "columns") else None
    # Mismatched names are reported before invalid values. validate_data is slow, so it runs
    # only where it may raise or warn.
    if frame is not None and not reset and not frame.columns.equals(estimator.series_names_):
        validate_data(estimator, frame, reset=False, skip_check_array=True)
        _check_non_string_names(estimator.series_names_, frame.columns)
    max_abs_value = MAX_SQUARED_VALUE if reset or squared else np.inf
    table = X if frame is None else frame
    panel = convert_to_panel(table, min_rows=min_rows, max_abs_value=max_abs_value)
    if reset and panel.names is not None:
        estimator.feature_names_in_, estimator.n_features_in_ = panel.names.copy(), len(panel.names)
    elif reset or (frame is None and not _matches_array_fit(estimator, panel)):
        data = panel.values if frame is None else frame
        validate_data(estimator, data, reset=reset, skip_check_array=True)
    if reset:
        estimator.series_names_ = panel.columns
    return panel


def convert_to_panel(
    X: PanelLike, *, name: str = "X", min_rows: int = 1, max_abs_value: float = np.inf
) -> Panel:
    """Validate an array, or a pandas, polars or Arrow table. Errors refer to it as `name`."""
    frame = _convert_to_pandas(X)
    values = _convert_array(X if frame is None else _convert_frame(frame, name), name, min_rows)
    index, columns = map(pd.RangeIndex, values.shape) if frame is None else frame.axes
    complete = _check_values(values, index, columns, name, max_abs_value)
    return Panel(values, complete, index, columns)


def convert_to_series(
    y: SeriesLike, *, name: str = "y", max_abs_value: float = np.inf
) -> pd.Series:
    """Validate one series and return it as float64, with its index and name if it has them."""
    series: pd.Series = y
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        series = series.iloc[:, 0] if isinstance(series, pd.DataFrame) else np.asarray(y)[:, 0]
    if np.ndim(series) != 1:
        raise ValueError(f"{name} should be one series, but its shape is {np.shape(y)}.")
    if not isinstance(series, pd.Series):
        series = pd.Series(np.asarray(series), name=getattr(series, "name", None) or None)
    frame = series.to_frame(name if series.name is None else series.name)
    values = convert_to_panel(frame, name=name, max_abs_value=max_abs_value).values[:, 0]
    return pd.Series(values, series.index, dtype=float, name=series.name)


def describe_row(label: Hashable) -> str:
    """Format a row label for a message, omitting a time of midnight."""
    if isinstance(label, pd.Timestamp) and label == label.normalize():
        return str(label.date())
    return f"row {label}" if isinstance(label, int | np.integer) else str(label)


def describe_names(names: Sequence[Hashable] | pd.Index) -> str:
    """Format series names for a message, truncated after the first few."""
    listed = ", ".join(map(repr, pd.Index(names)[:_MAX_LISTED_NAMES].tolist()))
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed


def _matches_array_fit(estimator: BaseEstimator, panel: Panel) -> bool:
    """Return whether the estimator was fitted without names on as many columns as `panel` has."""
    has_names = hasattr(estimator, "feature_names_in_")
    return not has_names and len(panel.columns) == estimator.n_features_in_


def _convert_to_pandas(X: PanelLike) -> pd.DataFrame | None:
    """Return a frame for any input whose columns may have different types, and otherwise None."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "columns"):
        table: pd.DataFrame = X  # polars and Arrow select columns as pandas does
        names = getattr(table, "column_names", table.columns)
        return pd.DataFrame({name: table[name].to_numpy() for name in names})
    has_mixed_types = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUM"
    return pd.DataFrame(X) if has_mixed_types else None


def _convert_array(values: PanelLike, name: str, min_rows: int) -> Array:
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    # check_array costs more than a small fit's arithmetic, so valid arrays skip it.
    if (
        type(values) is np.ndarray
        and values.dtype in _FLOAT_DTYPES
        and values.ndim == 2
        and len(values) >= min_rows
        and values.size
    ):
        return values
    return check_array(
        values,
        dtype=list(_FLOAT_DTYPES),
        ensure_all_finite=False,
        ensure_min_samples=min_rows,
        input_name=name,
    )


def _convert_frame(frame: pd.DataFrame, name: str) -> Array:
    if not frame.columns.is_unique:
        duplicates = describe_names(frame.columns[frame.columns.duplicated()].unique())
        raise ValueError(
            f"{name} has more than one column named {duplicates}. Rename or drop them."
        )
    values = frame.to_numpy()
    if values.dtype not in _FLOAT_DTYPES:
        values = np.empty(frame.shape, order="F")
        for index, (_, column) in enumerate(frame.items()):
            values[:, index] = _convert_column(column, name)
    if len(values):
        for index in np.flatnonzero(values[0] >= _MIN_YYYYMM).tolist():
            if _is_numeric_date_column(values[:, index]):
                raise _make_date_column_error(frame.columns[index], int(values[0, index]), name)
    return values


def _convert_column(column: pd.Series, name: str) -> Array:
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {column.name!r} of {name}.")
    if column.dtype.kind not in "fiub":
        cells = column.astype(object)
        column = pd.to_numeric(cells, errors="coerce")
        invalid_cells = cells[column.isna().to_numpy() & cells.notna().to_numpy()]
        if len(invalid_cells):
            raise _make_cell_error(invalid_cells, name)
    return column.to_numpy(dtype=float, na_value=np.nan)


def _make_cell_error(cells: pd.Series, name: str) -> Exception:
    """Return the error for the non-numeric `cells` of a column."""
    cell, row = cells.iloc[0], describe_row(cells.index[0])
    if isinstance(cell, date | np.datetime64 | pd.Period) or _DATE_PATTERN.match(str(cell)):
        return _make_date_column_error(cells.name, describe_row(cell), name)
    if not isinstance(cell, str):
        return TypeError(
            f"Column {cells.name!r} of {name} holds {cell!r} at {row}, but each cell of the "
            "argument must be a string or a real number. Convert the column, or drop it."
        )
    return ValueError(
        f"Column {cells.name!r} of {name} holds text, such as {cell!r} at {row}. Convert it to "
        "numbers, with NaN for missing values (see read_csv's na_values, decimal and thousands), "
        "or drop it."
    )


def _make_date_column_error(column: Hashable, example: object, name: str) -> ValueError:
    return ValueError(
        f"Column {describe_names([column])} of {name} holds dates, such as {example}. Make it "
        "the index (pandas: set_index) or drop it."
    )


def _is_numeric_date_column(values: Array) -> bool:
    """Detect sorted dates such as 196301 or 19630102, which read_csv parses as numbers."""
    values = values[~np.isnan(values)]  # blank rows make read_csv parse such dates as floats
    if len(values) < _MIN_NUMERIC_DATES or not np.isfinite(values).all():
        return False
    is_sorted = (values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all()
    if not is_sorted or (values % 1 != 0).any():
        return False
    yyyymm = values // 100 if values[0] > 10**7 else values
    is_in_range = (yyyymm >= _MIN_YYYYMM) & (yyyymm <= _MAX_YYYYMM)
    return bool(np.all(is_in_range & ((yyyymm - 1) % 100 < 12)))


def _check_values(
    values: Array, index: pd.Index, columns: pd.Index, name: str, max_abs_value: float
) -> bool:
    """Reject infinity and values past `max_abs_value`, and return whether none is missing."""
    dtype_max = float(np.finfo(values.dtype).max)
    max_abs_value = min(max_abs_value, dtype_max)
    # One product detects NaN, infinity and large values, much faster than isfinite.
    with np.errstate(over="ignore", invalid="ignore"):
        probe = np.full(values.shape[1], dtype_max / max_abs_value, values.dtype)
        if np.isfinite(values @ probe).all():
            return True
    if max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)) > max_abs_value:
        row, column = np.argwhere(np.abs(values) > max_abs_value)[0]
        raise ValueError(
            f"Column {describe_names(columns[[column]])} of {name} is {values[row, column]} "
            f"at {describe_row(index[row])}, which is too large for floating-point "
            "arithmetic. Correct it, or set it to NaN. The logarithm of 0 gives infinity."
        )
    return not np.isnan(values.max())


def _check_non_string_names(expected: pd.Index, actual: pd.Index) -> None:
    """Compare column names that are not strings, which scikit-learn matches by position."""
    if expected.inferred_type == "string" or actual.inferred_type == "string":
        return
    positions = pd.RangeIndex(len(expected))
    was_fitted_on_array = expected.equals(positions) and set(actual) != set(positions)
    if not (actual.equals(expected) or was_fitted_on_array):
        raise ValueError(
            f"X has the columns {describe_names(actual)}, but fit saw {describe_names(expected)}. "
            "Pass the same columns in the same order."
        )
