"""The layout of a forecast frame: the series, role and lag of each column, and the horizon.

Column names encode it, as in ``INDPRO (lag 2; h=3)``. They contain no bracket or comma, which some
gradient boosting libraries reject. ``h=3+1`` adds the target's publication lag. The `attrs` of X
and y summarize the layout, to detect that the names have been lost.
"""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhetfa._linalg.arrays import Array
from skhetfa._utils.parameters import check_count
from skhetfa._utils.typing import PanelLike, SeriesLike

_ENCODED_NAME = re.compile(
    r"(.*) \((lag|ar|control|mean|sum|last|change)(?: (\d+))?; h=(-?\d+)(?:\+(\d+))?\)", re.S
)
_MANGLED_NAME = re.compile(r"((lag|ar)[\W_]*\d+|control)[\W_]*h[\W_\d]+$", re.I)
_ATTRS_KEY = "skhetfa_layout"


class ColumnSpec(NamedTuple):
    """The fields of an encoded column name. `role` is "lag", "ar", "control" or an outcome."""

    series: str
    role: str
    lag: int | None
    horizon: int
    delay: int = 0

    def __str__(self) -> str:
        lag = "" if self.lag is None else f" {self.lag}"
        delay = f"+{self.delay}" if self.delay else ""
        return f"{self.series} ({self.role}{lag}; h={self.horizon}{delay})"


class _FrameSummary(NamedTuple):
    """The record in the `attrs` of a forecast frame and of its outcomes."""

    horizon: int | None = None
    n_series: int = 0
    n_columns: int = 0
    last_column: str = ""


@dataclass(frozen=True, eq=False)
class Layout:
    """The positions of each kind of column in a forecast frame.

    Row j of `series` holds the positions of the panel's columns at lag j. `horizon` includes the
    target's publication lag, and is None if no column name states it.
    """

    series: Array
    ar_terms: Array
    controls: Array
    horizon: int | None
    series_names: pd.Index
    has_mangled_names: bool


def parse_column_name(name: Hashable) -> ColumnSpec | None:
    """Return the fields of an encoded name, or None for the name of a plain series."""
    match = _ENCODED_NAME.fullmatch(name) if isinstance(name, str) and "; h=" in name else None
    if match is None:
        return None
    series, role, lag, horizon, delay = match.groups()
    return ColumnSpec(
        series, role, None if lag is None else int(lag), int(horizon), int(delay or 0)
    )


def build_frame_attrs(columns: list[str], n_series: int, horizon: int) -> dict[str, object]:
    """Return the `attrs` of a forecast frame and its outcomes, in JSON-serializable types."""
    return {_ATTRS_KEY: tuple(_FrameSummary(horizon, n_series, len(columns), columns[-1]))}


def parse_layout(columns: pd.Index) -> Layout:
    """Return the layout that column names encode."""
    return _parse_names(tuple(columns.tolist()))


def resolve_horizon(parameter: int | None, layout: Layout, outcome_name: Hashable) -> int | None:
    """Return the horizon on which the regressor's `parameter`, X's names and y's name agree."""
    outcome = parse_column_name(outcome_name)
    if parameter is not None:
        if outcome and outcome.delay and parameter == outcome.horizon:
            parameter += outcome.delay
        parameter = check_count(parameter, "horizon")
    horizons = {
        "the regressor's setting": parameter,
        "y's name": outcome.horizon + outcome.delay if outcome else None,
        "X's names": layout.horizon,
    }
    stated = {source: horizon for source, horizon in horizons.items() if horizon}
    if len(set(stated.values())) > 1:
        conflict = " but ".join(f"{horizon} in {source}" for source, horizon in stated.items())
        raise ValueError(
            f"The horizon is {conflict}. Leave horizon=None, and take X and y from one call of "
            "make_forecast_data."
        )
    return next(iter(stated.values()), None)


def get_recorded_horizon(X: PanelLike, y: SeriesLike | None) -> int | None:
    """Return the horizon in `attrs`, for a frame that has no encoded column to state it."""
    return _get_summary(X, y).horizon


def check_not_renamed(X: PanelLike, y: SeriesLike | None, layout: Layout) -> None:
    """Raise if X was built with encoded column names that can no longer be parsed."""
    summary = _get_summary(X, y)
    is_renamed = layout.has_mangled_names or len(layout.series_names) == summary.n_columns
    if is_renamed and summary.n_series < summary.n_columns and hasattr(X, "columns"):
        raise ValueError(
            "X's columns were renamed, so lags, AR terms and controls such as "
            f"{summary.last_column!r} would be treated as series. Rename the panel's columns "
            "before make_forecast_data."
        )


def check_no_lagged_columns(columns: Iterable[Hashable], estimator: object) -> None:
    """Raise if a factor estimator would treat lags, AR terms or controls as series."""
    for column in filter(parse_column_name, columns):
        name = type(estimator).__name__
        raise ValueError(
            f"Column {column!r} is a lag, AR term or control from make_forecast_data, and {name} "
            f"would treat it as a series. Use DiffusionIndexRegressor(factors={name}(...))."
        )


def check_column_names_preserved(
    X: PanelLike | None, y: SeriesLike | None, n_columns: int, estimator: object
) -> None:
    """Raise if X has no column names, but y's `attrs` show that not all its columns are series."""
    summary = _get_summary(X, y)
    if summary.n_series < min(summary.n_columns, n_columns) and not hasattr(X, "columns"):
        raise ValueError(
            f"X has lost its column names, so {type(estimator).__name__} would treat lags, AR "
            f"terms and controls such as {summary.last_column!r} as series. Keep X a DataFrame (in "
            "a Pipeline, with set_output(transform='pandas')), or move the earlier steps into "
            "DiffusionIndexRegressor(factors=...). To treat every column as a series, pass y as "
            "an array."
        )


def _get_summary(X: PanelLike | None, y: SeriesLike | None) -> _FrameSummary:
    fields = getattr(y, "attrs", {}).get(_ATTRS_KEY) or getattr(X, "attrs", {}).get(_ATTRS_KEY, ())
    return _FrameSummary(*fields)


@lru_cache(maxsize=32)  # a search parses the same few hundred names at every fit
def _parse_names(columns: tuple[Hashable, ...]) -> Layout:
    specs = [parse_column_name(name) for name in columns]
    series_positions = [position for position, spec in enumerate(specs) if spec is None]
    positions = {spec: position for position, spec in enumerate(specs) if spec}
    horizons = sorted({spec.horizon + spec.delay for spec in positions})
    if len(horizons) > 1:
        raise ValueError(
            f"X mixes columns made for the horizons {horizons}. Take X from one call of "
            "make_forecast_data."
        )
    by_role: dict[str, dict[ColumnSpec, int]] = {"lag": {}, "ar": {}, "control": {}}
    for spec, position in positions.items():
        if spec.role not in by_role:
            raise ValueError(f"Column {str(spec)!r} of X is an outcome from the future. Drop it.")
        by_role[spec.role][spec] = position
    names = [columns[position] for position in series_positions]
    ar_specs = sorted(by_role["ar"], key=lambda spec: spec.lag or 0)
    return Layout(
        series=np.array([series_positions, *_locate_lags(names, by_role["lag"])], dtype=np.intp),
        ar_terms=np.array([positions[spec] for spec in ar_specs], dtype=np.intp),
        controls=np.array(list(by_role["control"].values()), dtype=np.intp),
        horizon=horizons[0] if horizons else None,
        series_names=pd.Index(names, dtype=object, tupleize_cols=False),
        has_mangled_names=any(_MANGLED_NAME.search(str(name)) for name in names),
    )


def _locate_lags(series: list[Hashable], lag_columns: dict[ColumnSpec, int]) -> list[list[int]]:
    """Return the position of each series at each lag from 1, or raise if one is missing."""
    positions = {(spec.series, spec.lag): position for spec, position in lag_columns.items()}
    series_names = set(series)
    remedy = "Choose the panel's columns before make_forecast_data; pass others as controls."
    for spec in lag_columns:
        if spec.series not in series_names:
            raise ValueError(f"X has {str(spec)!r} but not {spec.series!r}. {remedy}")
    max_lag = max((spec.lag or 0 for spec in lag_columns), default=0)
    try:
        return [[positions[str(name), lag] for name in series] for lag in range(1, max_lag + 1)]
    except KeyError as error:
        name, lag = error.args[0]
        raise ValueError(f"X has lags, but not lag {lag} of {name!r}. {remedy}") from None
