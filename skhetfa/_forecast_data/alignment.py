"""Validate a panel, a target and controls, and align them on one time index."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skhetfa._timeseries.calendar import check_time_index, find_holidays
from skhetfa._timeseries.joins import align
from skhetfa._utils.limits import MAX_SQUARED_VALUE
from skhetfa._utils.panel import convert_to_panel, convert_to_series, describe_names
from skhetfa._utils.typing import ColumnName, PanelLike, SeriesLike


class AlignedInputs(NamedTuple):
    """The predictor series, the target and the controls, as floats on one validated index."""

    series: pd.DataFrame
    target: pd.Series
    controls: pd.DataFrame


def align_inputs(
    panel: PanelLike, target: SeriesLike | ColumnName, controls: PanelLike | ColumnName | None
) -> AlignedInputs:
    """Return the inputs on the panel's index, without the holidays on which all are missing."""
    series = _convert_to_frame(panel, "panel")
    has_index = isinstance(panel, pd.DataFrame | pd.Series)
    if not has_index and isinstance(target, pd.Series) and len(target) == len(series):
        series.index = target.index
    series.index = check_time_index(series.index, "The panel")
    aligned_target = _align_target(target, series)
    series, aligned_controls = _split_controls(controls, series)

    is_empty = aligned_target.isna().to_numpy(copy=True)
    for frame in (series, aligned_controls):
        is_empty[is_empty] = np.isnan(frame.to_numpy()[is_empty]).all(axis=1)
    is_open = ~find_holidays(series.index, is_empty)
    if is_open.all():
        return AlignedInputs(series, aligned_target, aligned_controls)
    return AlignedInputs(series[is_open], aligned_target[is_open], aligned_controls[is_open])


def _align_target(target: SeriesLike | ColumnName, series: pd.DataFrame) -> pd.Series:
    if np.isscalar(target) or (isinstance(target, tuple) and target in series.columns):
        return _select_columns(series, [target], "target").iloc[:, 0].astype(float)
    if isinstance(target, list) and target and isinstance(target[0], str):
        raise ValueError(f"target must be one series; got {target!r}. Make one call for each.")
    values = convert_to_series(target, name="target", max_abs_value=MAX_SQUARED_VALUE)
    description = "The target" if values.name is None else f"The target {values.name!r}"
    return _align_rows(values, target, series.index, description)


def _split_controls(
    controls: PanelLike | ColumnName | None, series: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the panel without the columns that `controls` names, and the controls."""
    if controls is None:
        return series, pd.DataFrame(np.empty((len(series), 0)), series.index)
    names = [controls] if np.isscalar(controls) else controls
    if isinstance(names, list | tuple | pd.Index) and len(names) != len(series):
        selected = _select_columns(series, list(names), "controls")
        return series.drop(columns=selected.columns), selected
    values = _convert_to_frame(controls, "controls")
    return series, _align_rows(values, controls, series.index, "controls")


def _align_rows(
    values: pd.DataFrame | pd.Series, original: object, index: pd.Index, description: str
) -> pd.DataFrame | pd.Series:
    """Align by period if the `original` argument had an index, and otherwise by position."""
    if isinstance(original, pd.Series | pd.DataFrame):
        return align(values, index, description, "the panel")
    if len(values) != len(index):
        raise ValueError(
            f"{description} has {len(values)} rows and no dates, but the panel has {len(index)}."
        )
    return values.set_axis(index)


def _convert_to_frame(values: PanelLike, parameter: str) -> pd.DataFrame:
    if np.ndim(values) == 1:
        values = convert_to_series(values, name=parameter).to_frame()
    panel = convert_to_panel(values, name=parameter, max_abs_value=MAX_SQUARED_VALUE)
    return pd.DataFrame(panel.values, panel.index, panel.columns, copy=False)


def _select_columns(series: pd.DataFrame, names: list[ColumnName], parameter: str) -> pd.DataFrame:
    for name in names:
        if name not in series.columns:
            raise ValueError(
                f"{parameter} names {name!r}, which is not a column of the panel "
                f"({describe_names(series.columns)})."
            )
    return series[names]
