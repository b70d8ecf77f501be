"""Validation of raw frames of levels, and their conversion to a monthly calendar."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skhetfa._linalg.arrays import Array, iter_row_patterns
from skhetfa._timeseries.calendar import is_dated, parse_time_index, to_local_times
from skhetfa._timeseries.forward_fill import find_forward_filled_columns
from skhetfa._utils.panel import convert_to_panel, describe_names, describe_row
from skhetfa._utils.typing import DateLike
from skhetfa.datasets._dates import infer_dates

_Frame: TypeAlias = pd.DataFrame | pd.Series
LevelsLike: TypeAlias = _Frame | Sequence[_Frame] | Mapping[Hashable, _Frame]

_MAX_SUBMONTHLY_STEP_DAYS = 20  # daily, weekly, biweekly and semi-monthly series
_N_RECENT_STEPS = 12  # from which a frequency is inferred, because publishers change theirs
# The months in a period, and the position in it of the month that dates its value.
_FORWARD_FILL_PATTERNS = (1, 0), (3, 0), (3, 1), (3, 2)
_MIN_YEAR = 1700
_QUARTER_LABEL = re.compile(r"(\d{4})[- :]?Q([1-4])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class MonthlyLevels:
    """Levels dated at month starts. The `quarterly` columns use each quarter's last month."""

    frame: pd.DataFrame
    quarterly: list[Hashable]


class _ColumnGroup(NamedTuple):
    """The `values` of the output columns at `positions`, in the rows of the ordinals `months`."""

    positions: Array
    months: Array
    values: Array
    is_quarterly: bool


def convert_to_monthly(levels: LevelsLike, as_of: DateLike | None = None) -> MonthlyLevels:
    """Join `levels` on one monthly index, using only what had been observed by `as_of`."""
    last_day = _parse_as_of(as_of)
    names: list[Hashable] = []
    groups: list[_ColumnGroup] = []
    for source, raw_frame in _name_frames(levels).items():
        frame, days = _extract_dates(raw_frame, source)
        frame, days = frame[days <= last_day], days[days <= last_day]
        if len(frame):
            values = convert_to_panel(frame, name=source).values.astype(float, copy=False)
            groups += _iter_column_groups(values, days, last_day, frame.columns, len(names))
        names += frame.columns.tolist()
    columns = pd.Index(names)
    if not columns.is_unique:
        duplicates = describe_names(columns[columns.duplicated()])
        raise ValueError(f"levels has more than one column named {duplicates}. Rename them.")
    all_months = np.concatenate([np.empty(0, int), *(group.months for group in groups)])
    if not len(all_months):
        bound = "" if as_of is None else f" up to as_of={as_of!r}"
        raise ValueError(f"levels has no observations{bound}.")
    first_month = all_months.min()
    table = np.full((all_months.max() - first_month + 1, len(names)), np.nan, order="F")
    is_quarterly = np.zeros(len(names), bool)
    for group in groups:
        table[np.ix_(group.months - first_month, group.positions)] = group.values
        is_quarterly[group.positions] = group.is_quarterly
    start = str(np.datetime64(int(first_month), "M"))
    periods = pd.period_range(start, periods=len(table), freq="M")  # faster than date_range
    index = pd.DatetimeIndex(periods.to_timestamp(), freq="MS", name="date")
    return MonthlyLevels(
        pd.DataFrame(table, index, columns, copy=False), columns[is_quarterly].tolist()
    )


def _parse_as_of(as_of: DateLike | None) -> np.datetime64:
    """Return the last day of `as_of`, which may be a partial date such as "2020-03"."""
    if as_of is None:
        return np.datetime64(date.max)
    try:
        if isinstance(as_of, Integral):
            as_of = re.sub(r"^(\d{4})(\d\d)$", r"\1-\2", str(as_of))
        bound = pd.Period(as_of) if isinstance(as_of, str) else as_of
        time = bound.end_time if isinstance(bound, pd.Period) else pd.Timestamp(bound)
        if pd.isna(time) or isinstance(as_of, float):
            raise ValueError
    except (TypeError, ValueError):
        raise ValueError(f"as_of must be a date such as '2020-03-15'; got {as_of!r}.") from None
    return np.datetime64(time.date())


def _name_frames(levels: LevelsLike) -> dict[str, pd.DataFrame]:
    """Return the frames of `levels`, keyed by the names that error messages use."""
    items: dict[str, _Frame] = {"levels": levels}
    if isinstance(levels, Mapping):
        items = {
            f"levels[{key!r}]": item.to_frame(key) if isinstance(item, pd.Series) else item
            for key, item in levels.items()
        }
    elif isinstance(levels, list | tuple):
        items = {f"levels[{position}]": item for position, item in enumerate(levels)}
    frames = {}
    for source, item in items.items():
        if not (isinstance(item, pd.Series) or hasattr(item, "columns")):
            raise TypeError(f"{source} must be a DataFrame or Series; got {type(item).__name__}.")
        if isinstance(item, pd.Series | pd.DataFrame):
            frames[source] = item.to_frame() if isinstance(item, pd.Series) else item
        else:  # polars or Arrow
            names = getattr(item, "column_names", item.columns)
            frames[source] = pd.DataFrame({name: item[name].to_numpy() for name in names})
    return frames


def _extract_dates(frame: pd.DataFrame, source: str) -> tuple[pd.DataFrame, Array]:
    """Return the non-empty rows in time order, and their days. A period has its last day.

    The dates are the index or, if it only numbers the rows, the first column.
    """
    if (frame.dtypes == np.float64).all():  # read_csv leaves a block for each column to loop over
        frame = pd.DataFrame(frame.to_numpy(), frame.index, frame.columns, copy=False)
    frame = frame.loc[frame.notna().to_numpy().any(axis=1)]
    if frame.index.nlevels > 1:
        raise ValueError(f"{source} has a MultiIndex. Unstack it to one column for each series.")
    if _is_row_numbers(frame.index) and frame.shape[1] > 1:
        frame = frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0])).dropna(how="all")
    if frame.index.hasnans:
        row = frame[frame.index.isna()].iloc[0].dropna()
        raise ValueError(
            f"{source} has a row without a date, in which {row.index[0]!r} is {row.iloc[0]}. "
            "Drop that row."
        )
    days = _parse_days(frame.index, source) if len(frame) else np.empty(0, "M8[D]")
    _check_not_misparsed(days, source)
    order = np.argsort(days, kind="stable")
    return frame.iloc[order].set_axis(pd.DatetimeIndex(days[order])), days[order]


def _is_row_numbers(index: pd.Index) -> bool:
    """Return whether `index` holds integers that are not years, YYYYMM or YYYYMMDD."""
    if index.dtype.kind not in "iu" or is_dated(parse_time_index(index, "levels")):
        return False
    return index.name is None or index.min() < _MIN_YEAR


def _parse_days(labels: pd.Index, source: str) -> Array:
    is_quarterly = isinstance(labels, pd.PeriodIndex) and labels.freqstr[0] == "Q"
    if is_quarterly and labels[0].end_time.month % 3:
        raise ValueError(
            f"{source} has fiscal quarters ({labels.freqstr}), and only calendar quarters are "
            "supported. Convert its index with asfreq('Q')."
        )
    if is_dated(labels):
        return to_local_times(labels).astype("M8[D]")
    strings = [_QUARTER_LABEL.sub(_format_quarter_end, str(label)) for label in labels]
    return infer_dates(np.array(strings, object), source)


def _check_not_misparsed(days: Array, source: str) -> None:
    """Raise if several years have dates in their first months only, as misread labels give."""
    if (days.astype("M8[M]").astype(int) % 12 >= 4).any():  # a date after April
        return
    dates = pd.DatetimeIndex(days).unique()
    n_years = dates.year.nunique()
    if n_years < 2 or len(dates) <= 2 * n_years:
        return
    if (dates.month == 1).all() and (dates.day <= 12).all():
        raise ValueError(
            f"{source} has dates only from 1 to 12 January of each year, so their days and months "
            "were swapped. Read the file with dayfirst=True, or without parse_dates."
        )
    if len(dates.to_period("M").unique()) == len(dates):
        raise ValueError(
            f"{source} has dates only from January to April of each year. If its labels number "
            "the quarters, write them as '2019Q1'."
        )


def _format_quarter_end(match: re.Match[str]) -> str:
    return f"{match[1]}-{3 * int(match[2]):02d}"


def _iter_column_groups(
    values: Array, days: Array, last_day: np.datetime64, names: pd.Index, offset: int
) -> Iterator[_ColumnGroup]:
    """Yield the monthly values of groups of columns. Those with the same days share a frequency."""
    all_months = days.astype("M8[M]").astype(int)
    # A monthly or quarterly value describes its whole period, whichever day dates it.
    first_incomplete_month = (last_day + np.timedelta64(1, "D")).astype("M8[M]").astype(int)
    is_observed = ~(np.isnan(values) | _find_filled_values(values, all_months)).T
    is_submonthly = np.zeros(len(names), bool)
    for observed_mask, columns in iter_row_patterns(is_observed):
        rows, name = np.flatnonzero(observed_mask), names[columns[0]]
        frequency = _infer_series_frequency(days[rows], name)
        if frequency == "submonthly":
            is_submonthly[columns] = True
            continue
        block, months = values[:, columns][rows], all_months[rows]
        is_quarterly = frequency == "quarterly"
        period_ends = months // 3 * 3 + 2 if is_quarterly else months
        _check_unique(period_ends, days[rows], name, "quarter" if is_quarterly else "month")
        is_complete = period_ends < first_incomplete_month
        yield _ColumnGroup(
            offset + columns, period_ends[is_complete], block[is_complete], is_quarterly
        )
    if is_submonthly.any():
        is_observed[~is_submonthly] = False
        months, means = _average_by_month(values.T, is_observed, all_months)
        columns = np.flatnonzero(is_submonthly)
        yield _ColumnGroup(offset + columns, months, means[columns].T, is_quarterly=False)


def _average_by_month(series: Array, is_observed: Array, months: Array) -> tuple[Array, Array]:
    """Return the months that have an observation, and the mean of each row of `series` in them."""
    months, starts = np.unique(months, return_index=True)
    sums = np.add.reduceat(np.where(is_observed, series, 0.0), starts, axis=1)
    counts = np.add.reduceat(is_observed, starts, axis=1, dtype=np.int32)
    has_observations = counts.any(axis=0)
    return months[has_observations], (sums / np.where(counts, counts, np.nan))[:, has_observations]


def _infer_series_frequency(
    days: Array, name: Hashable
) -> Literal["submonthly", "monthly", "quarterly"]:
    """Return the frequency of the sorted `days` on which the series `name` is observed."""
    _check_unique(days, days, name, "day")
    recent = days[-_N_RECENT_STEPS - 1 :]
    if len(recent) < 2:
        return "monthly"
    median_position = (len(recent) - 2) // 2
    if np.sort(np.diff(recent).astype(int))[median_position] <= _MAX_SUBMONTHLY_STEP_DAYS:
        return "submonthly"
    month_step = np.sort(np.diff(recent.astype("M8[M]")).astype(int))[median_position]
    if month_step == 3:
        return "quarterly"
    if month_step > 1 and len(recent) > 2:
        raise ValueError(
            f"Column {describe_names([name])} has a value every {month_step} months, and only "
            "daily, weekly, monthly and quarterly series are supported. Drop it."
        )
    return "monthly"


def _check_unique(periods: Array, days: Array, name: Hashable, unit: str) -> None:
    if (is_repeated := periods[1:] == periods[:-1]).any():
        first, second = map(pd.Timestamp, days[is_repeated.argmax() :][:2])
        raise ValueError(
            f"Column {describe_names([name])} has two values for one {unit}, dated "
            f"{describe_row(first)} and {describe_row(second)}. Keep one."
        )


def _find_filled_values(values: Array, months: Array) -> Array:
    """Return a mask of the values that only repeat a monthly or quarterly observation.

    In a filled column, repeats after its last change are not observations: filling a joined frame
    extends a series into periods that are unpublished.
    """
    is_filled = np.zeros_like(values, bool)
    # Most columns are excluded at once: they never repeat a value, or they change within a month.
    previous, current = values[:-1], values[1:]
    is_change = (current > previous) | (current < previous)
    is_change &= (np.diff(months) == 0)[:, None]
    for column in np.flatnonzero((current == previous).any(axis=0) & ~is_change.any(axis=0)):
        rows = np.flatnonzero(~np.isnan(values[:, column]))
        series = values[rows, column]
        if 2 * np.count_nonzero(series[1:] == series[:-1]) < len(rows):
            continue  # filling makes at least half of the values repeats
        for period_length, first_month in _FORWARD_FILL_PATTERNS:
            periods = (months[rows] - first_month) // period_length
            starts_period = np.append(True, np.diff(periods) != 0)
            is_repeated = 2 * starts_period.sum() <= len(rows)
            if not (is_repeated and find_forward_filled_columns(series[:, None], periods)[0]):
                continue
            # The first rows may repeat the value of a quarter before the frame's start.
            starts_period[0] = periods[0] == months[rows[0]] // period_length
            starts_period[np.flatnonzero(np.diff(series))[-1] + 2 :] = False
            is_filled[rows, column] = ~starts_period
            break
    return is_filled
