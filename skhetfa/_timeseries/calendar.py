"""Validation, frequency inference, extrapolation and slicing of a time index."""

import re
from datetime import date
from numbers import Integral
from typing import Literal

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from skhetfa._linalg.arrays import Array
from skhetfa._timeseries.monthly_schedule import extrapolate_days
from skhetfa._utils.panel import describe_row
from skhetfa._utils.typing import DateLike

_MIN_WEEKLY_STEP_DAYS = 5  # rows closer than this are daily
_MAX_WEEKEND_SHIFT_DAYS = 3  # by which a long weekend moves a trading day
_N_RECENT_ROWS = 40  # from which a schedule is inferred, because markets change theirs
_MAX_CLOSURE_DAYS = 21  # US markets closed for 12 days in 1933; a missing month is longer
_MAX_HOLIDAY_ROWS = 5
_TRADING_FRACTION_OF_WEEKDAYS = 0.95
_QUARTER_LABEL = re.compile(r"\d{4}-?Q[1-4]", re.IGNORECASE)


def is_dated(index: pd.Index) -> bool:
    """Return whether `index` holds dates or periods."""
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def to_local_times(index: pd.Index) -> Array:
    """Return naive local times. A period is represented by its end, when its value is known."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp(how="end").to_numpy()
    return (index if index.tz is None else index.tz_localize(None)).values


def compute_month_ordinals(index: pd.Index) -> Array:
    """Return each row's month, counted from January 1970."""
    return to_local_times(index).astype("M8[M]").astype(int)


def describe_span(index: pd.Index) -> str:
    """Format the first and last labels of `index` for a message."""
    return f"{describe_row(index[0])} to {describe_row(index[-1])}"


def infer_month_step(index: pd.Index) -> int:
    """Return 1 for monthly dates, 3 for quarterly and so on, and 0 for a higher frequency."""
    if _infer_day_step(index) <= 25:
        return 0
    steps = np.diff(compute_month_ordinals(index))
    return int(_estimate_typical_step(steps)) if steps.all() else 0


def infer_frequency(index: pd.Index) -> str:
    """Return the frequency of a validated index: "numbered", "daily", "monthly" and so on."""
    if not is_dated(index):
        return "numbered"
    if months := infer_month_step(index):
        return {1: "monthly", 3: "quarterly", 12: "yearly"}.get(months, f"{months}-monthly")
    days = _infer_day_step(index)
    if days < 0.9:
        return "intraday"
    return "daily" if days < _MIN_WEEKLY_STEP_DAYS else "weekly"


def check_time_index(index: pd.Index, name: str, *, allow_gaps: bool = False) -> pd.Index:
    """Return `index` as dates or numbers, if its rows are consecutive periods in order.

    Weekends and holidays in daily data are not gaps.
    """
    index = parse_time_index(index, name)
    if index.hasnans:
        raise ValueError(f"Row {index.isna().argmax()} of {name} has no date. Drop that row.")
    if not index.is_unique:
        raise ValueError(
            f"{name} has duplicate dates, such as {describe_row(index[index.duplicated()][0])}. "
            "Keep one row for each date: frame[~frame.index.duplicated()]."
        )
    if not index.is_monotonic_increasing:
        row = np.argmax(index[1:] < index[:-1])
        raise ValueError(
            f"{name} is not in time order: {describe_row(index[row])} comes before "
            f"{describe_row(index[row + 1])}. Put the oldest date first with sort_index()."
        )
    if allow_gaps:
        return index
    if (skipped := _count_skipped_periods(index)).any():
        row = np.flatnonzero(skipped)[0]
        raise ValueError(
            f"{name} has a gap: dates are missing between {describe_row(index[row])} and "
            f"{describe_row(index[row + 1])}, so shifting rows would pair the wrong periods. "
            "Add the missing rows as NaN, with reindex or asfreq."
        )
    check_regular_spacing(index, name)
    return index


def parse_time_index(index: pd.Index, name: str) -> pd.Index:
    """Convert ISO strings, date objects and integers such as 196301 or 19630102 to dates."""
    if is_dated(index) or isinstance(index, pd.RangeIndex):
        return index
    if index.dtype.kind in "iu":
        for date_format, scale in (("%Y%m", 1), ("%Y%m%d", 100)):
            if 170001 * scale <= index.min() and index.max() <= 220013 * scale:
                dates = pd.to_datetime(index.astype(str), format=date_format, errors="coerce")
                return index if dates.hasnans else dates
    if index.dtype.kind in "iuf":
        return index
    try:
        return pd.DatetimeIndex(pd.to_datetime(index.astype(object), format="ISO8601"))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The index of {name} holds labels such as {index[0]!r}, so its time order cannot be "
            "checked. Convert it with pandas.to_datetime, or number the rows with reset_index."
        ) from error


def check_regular_spacing(index: pd.Index, name: str) -> None:
    """Reject an extra row between two weeks, months or quarters, or an incomplete last period."""
    steps = _compute_day_steps(index) if is_dated(index) else np.empty(0)
    typical_step = _estimate_typical_step(steps)
    if typical_step < _MIN_WEEKLY_STEP_DAYS or len(steps) < 4:
        return
    # An extra row splits one period in two, whereas a long step follows a week that closed early.
    shorter_neighbor = np.minimum(np.append(0, steps[:-1]), np.append(steps[1:], 0))
    is_irregular = (steps < 0.7 * typical_step) & (steps + shorter_neighbor < 1.3 * typical_step)
    if typical_step >= 30 and np.ptp(steps) > 0:
        is_irregular |= np.diff(compute_month_ordinals(index)) == 0
    is_last_step_unusual = np.abs(steps[:-1] - steps[-1]).min() > _MAX_WEEKEND_SHIFT_DAYS
    is_irregular[-1] |= is_last_step_unusual and steps[-1] < 1.7 * typical_step
    if is_irregular.any():
        row = is_irregular.argmax()
        raise ValueError(
            f"{name} has rows about {typical_step:.0f} days apart, but "
            f"{describe_row(index[row + 1])} comes {steps[row]:.0f} days after "
            f"{describe_row(index[row])}. Drop the extra row, or date it as the others are."
        )


def find_holidays(index: pd.Index, is_empty: Array) -> Array:
    """Return the mask of the empty rows of daily data that are non-trading days."""
    if not is_empty.any() or infer_frequency(index) != "daily":
        return np.zeros_like(is_empty)
    weekmask = _infer_weekmask(index[~is_empty])
    is_weekend = is_empty & ~weekmask[index.day_of_week]
    run_ids = np.cumsum(~is_empty)
    is_short_run = np.bincount(run_ids, is_empty & ~is_weekend)[run_ids] <= _MAX_HOLIDAY_ROWS
    is_interior = run_ids < run_ids[-1]  # trailing empty rows may be unpublished
    return is_weekend | (is_empty & is_short_run & is_interior & ~weekmask.all())


def compute_skipped_fraction(index: pd.Index) -> float:
    """Return the fraction of the periods in a sorted index's span that have no row."""
    if len(index) < 3 or not (is_dated(index) or index.dtype.kind in "iu"):
        return 0.0
    if is_dated(index) and _infer_day_step(index) < _MIN_WEEKLY_STEP_DAYS:
        days = np.unique(to_local_times(index).astype("M8[D]"))
        n_expected = _TRADING_FRACTION_OF_WEEKDAYS * np.busday_count(days[0], days[-1])
        return 1 - len(days) / max(n_expected, 1)
    n_skipped = _count_skipped_periods(index).sum()
    return n_skipped / (n_skipped + len(index))


def shift_dates(index: pd.Index, steps: int) -> pd.Index:
    """Return the date `steps` rows after each row, extrapolating the calendar past its end."""
    last = index[-1]
    if isinstance(index, pd.PeriodIndex):
        if index.freqstr == "D":
            return shift_dates(index.to_timestamp(), steps).to_period("D")
        step = int(np.diff(index.asi8).min())
    elif isinstance(index, pd.DatetimeIndex):
        if index.freq is None and (infer_month_step(index) or _is_semi_monthly(index)):
            return index.append(_extrapolate_monthly_dates(index, steps))[steps:]
        step = _infer_offset(index)
        if infer_frequency(index) == "weekly" and _infer_day_step(index) % 7 == 0:
            modal_weekday = np.bincount(index.day_of_week).argmax()  # a holiday may move `last`
            last += pd.DateOffset(days=int((modal_weekday - last.day_of_week + 3) % 7 - 3))
    else:
        step = last - index[-2]
    future = [last + step * count for count in range(1, steps + 1)]
    return index.append(pd.Index(future, dtype=index.dtype))[steps:]


def locate_span(index: pd.Index, start: DateLike | None, end: DateLike | None) -> range:
    """Return the positions from `start` to `end`, which may be partial dates such as "1990"."""
    try:
        bounds = _resolve_bound(index, start, "start"), _resolve_bound(index, end, "end")
        return range(*index.slice_locs(*bounds))
    except (TypeError, KeyError, ValueError) as error:
        requested = " to ".join(repr(bound) for bound in (start, end) if bound is not None)
        raise ValueError(
            f"Cannot find {requested} among origins from {describe_span(index)}."
        ) from error


def _resolve_bound(
    index: pd.Index, bound: DateLike | None, side: Literal["start", "end"]
) -> DateLike | None:
    """Return a label that slices `index` at the start or the end of the period `bound`."""
    if not is_dated(index):
        if isinstance(bound, str):
            raise TypeError("the rows are numbered, not dated")
        return bound
    if isinstance(bound, Integral):
        digits = str(bound)
        return "-".join(filter(None, (digits[:4], digits[4:6], digits[6:])))
    # pandas would parse a quarter as fiscal if the index has a freq such as QS-OCT.
    is_quarter = isinstance(bound, str) and _QUARTER_LABEL.fullmatch(bound)
    if is_quarter and isinstance(index, pd.DatetimeIndex):
        bound = pd.Period(bound, "Q")
    elif type(bound) is date:
        bound = pd.Period(bound, "D")
    if isinstance(bound, pd.Period):
        bound = bound.to_timestamp(how=side)
    zone = getattr(index, "tz", None)
    if zone is not None and isinstance(bound, date | np.datetime64) and not pd.Timestamp(bound).tz:
        return pd.Timestamp(bound).tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return bound


def _infer_offset(index: pd.DatetimeIndex) -> pd.offsets.BaseOffset:
    """Return ``index.freq``, or else the offset between intraday, daily or weekly rows."""
    if index.freq is not None:
        return index.freq
    days, frequency = _infer_day_step(index), infer_frequency(index)
    if frequency == "intraday":
        return to_offset(pd.Timedelta(days=days).round("s"))
    weekmask = _infer_weekmask(index[-_N_RECENT_ROWS:])
    if frequency == "daily" and not weekmask.all():
        return pd.offsets.CustomBusinessDay(weekmask=weekmask.tolist())
    return pd.DateOffset(days=round(days))


def _is_semi_monthly(index: pd.DatetimeIndex) -> bool:
    """Return whether the recent rows are two per month, as opposed to one every 14 days."""
    recent = index[-_N_RECENT_ROWS:]
    months = compute_month_ordinals(recent)
    if len(recent) < 4 or (months[2:] - months[:-2] != 1).any():
        return False
    return bool(_compute_day_steps(recent).mean() > 14.5)


def _extrapolate_monthly_dates(index: pd.DatetimeIndex, steps: int) -> pd.DatetimeIndex:
    """Return the next `steps` dates of rows that are whole months apart, or two per month."""
    times = to_local_times(index)[-_N_RECENT_ROWS:]
    days = times.astype("M8[D]")
    if month_step := infer_month_step(index):
        future = extrapolate_days(days, month_step, steps)
    else:  # two interleaved monthly schedules, of which the second has the last row
        schedules = days[len(days) % 2 :].reshape(-1, 2).T
        future = np.column_stack([extrapolate_days(each, 1, steps) for each in schedules]).ravel()
    time_of_day = times[-1] - days[-1]
    dates = pd.DatetimeIndex(future[:steps] + time_of_day)
    return dates.tz_localize(index.tz, ambiguous=True, nonexistent="shift_forward")


def _infer_weekmask(index: pd.Index) -> Array:
    """Return the mask of trading weekdays, from Monday. An occasional session does not count."""
    counts = np.bincount(index.day_of_week, minlength=7)
    return 3 * counts > counts.max() if len(index) >= 5 else np.arange(7) < 5


def _count_skipped_periods(index: pd.Index) -> Array:
    """Count the periods that are missing after each row."""
    if not is_dated(index):
        steps = np.diff(index.to_numpy(dtype=float))
    elif infer_month_step(index):
        steps = np.diff(compute_month_ordinals(index))
    else:
        steps = _compute_day_steps(index)
        if _estimate_typical_step(steps) < _MIN_WEEKLY_STEP_DAYS:
            return steps > _MAX_CLOSURE_DAYS
    return np.maximum(np.floor(steps / (_estimate_typical_step(steps) or 1) + 0.3) - 1, 0)


def _infer_day_step(index: pd.Index) -> float:
    return _estimate_typical_step(_compute_day_steps(index))


def _compute_day_steps(index: pd.Index) -> Array:
    return np.diff(to_local_times(index)) / np.timedelta64(1, "D")


def _estimate_typical_step(steps: Array) -> float:
    """Return the 60th percentile: above the median, because an extra row makes two short steps."""
    return float(np.sort(steps)[(len(steps) - 1) * 3 // 5]) if len(steps) else 0.0
