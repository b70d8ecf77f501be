"""Decompose the revision of a forecast between two vintages (Bańbura and Modugno, 2014)."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from skhetfa._dynamic_factor.conditioning import ConditionedPanel
from skhetfa._dynamic_factor.dates import (
    describe_period,
    extend_frame,
    extend_index,
    find_row,
    find_target_row,
)
from skhetfa._timeseries.joins import align
from skhetfa._utils.typing import DateLike


def compute_news(
    condition: Callable[[pd.DataFrame], ConditionedPanel],
    before: pd.DataFrame,
    after: pd.DataFrame,
    column: int,
    date: DateLike | None,
    rows_per_period: int,
) -> pd.DataFrame:
    """Return the table of `DynamicFactorModel.news` for two validated vintages."""
    old_row = find_target_row(before.iloc[:, column], date, rows_per_period)
    aligned_before = align(before, after.index, "before", "after")
    if date is None:
        date = extend_index(before.index, old_row + 1 - len(before))[old_row]
    new_row = find_row(after.index, date, rows_per_period)
    if len(after) - new_row < len(before) - old_row:
        raise ValueError("after ends earlier than before. Pass the older vintage first.")
    before = extend_frame(before, old_row + 1 - len(before))
    after = extend_frame(after, new_row + 1 - len(after))

    aligned_before = aligned_before.reindex(after.index)
    was_observed = aligned_before.notna()
    revised = after.where(was_observed)
    revised_forecasts = condition(revised).compute_forecast().mean.to_numpy()
    if old_row == new_row and revised.equals(aligned_before):  # the same observations
        old_forecast = float(revised_forecasts[new_row, column])
    else:
        old_forecast = condition(before).compute_total(column, np.array([old_row])).mean
    new_total = condition(after).compute_total(column, np.array([new_row]))

    is_released = (after.notna() & ~was_observed).to_numpy()
    rows, columns = np.nonzero(is_released)
    actual, expected = after.to_numpy()[is_released], revised_forecasts[is_released]
    weights = new_total.gradient[is_released]
    # A series that was empty in fit has no expected value, and no impact.
    impacts = np.nan_to_num(actual - expected) * weights
    revisions = revised_forecasts[new_row, column] - old_forecast
    remainder = new_total.mean - revised_forecasts[new_row, column] - impacts.sum()

    releases = {
        "date": after.index[rows],
        "actual": actual,
        "expected": expected,
        "surprise": actual - expected,
        "weight": weights,
    }
    table = pd.DataFrame(releases).reindex(range(len(rows) + 2))
    table["impact"] = [*impacts, revisions, remainder]
    labels = [*after.columns[columns], "revisions", "remainder"]
    table.index = pd.Index(labels, name="series", tupleize_cols=False)
    table.attrs = {
        "series": after.columns[[column]].item(),
        "date": describe_period(after.index, new_row, rows_per_period),
        "before": old_forecast,
        "after": new_total.mean,
    }
    return table
