"""Construction of one stationary monthly panel from raw series of several frequencies."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skhetfa._timeseries.transformation_codes import TcodesLike, check_tcodes, transform_levels
from skhetfa._utils.typing import DateLike
from skhetfa.datasets._raw_frames import LevelsLike, convert_to_monthly


@dataclass(frozen=True, eq=False)
class PreparedPanel:
    """The result of :func:`prepare_panel`.

    Attributes
    ----------
    data : DataFrame
        The series after their codes, with one row for each month, dated by its first day.
    levels : DataFrame
        The series before their codes, on the same rows. Daily and weekly ones are monthly means.
    tcodes : Series
        Each series' transformation code.
    quarterly : list
        The names of the quarterly series, whose values are in each quarter's last month.

    Examples
    --------
    >>> import pandas as pd
    >>> gdp = pd.Series([100, 101, 103], ["2019Q1", "2019Q2", "2019Q3"], name="gdp")
    >>> prepare_panel(gdp, 5).quarterly
    ['gdp']
    """

    data: pd.DataFrame
    levels: pd.DataFrame
    tcodes: pd.Series
    quarterly: list[Hashable]


def prepare_panel(
    levels: LevelsLike, tcodes: TcodesLike, *, as_of: DateLike | None = None
) -> PreparedPanel:
    """Combine daily, weekly, monthly and quarterly series in levels into one monthly panel.

    Each column's frequency is inferred from the dates of its own values, and its code is applied
    at that frequency. Daily and weekly series first become monthly means. A quarterly value goes
    in its quarter's last month, however it was dated. See :doc:`/howto/raw-data`.

    Parameters
    ----------
    levels : DataFrame or Series, or a list or dict of them
        Rows may be in any order. The dates are the index or, if the index only numbers the rows,
        the first column: dates, periods, or labels such as ``"2019-03-31"``, ``"3/1/2019"``,
        ``"2019Q1"`` and ``201903``.
    tcodes : int, Series, dict or sequence
        The codes of :func:`apply_tcodes`: one for all, by name, or in the columns' order.
        :func:`suggest_tcodes` proposes them.
    as_of : date, optional
        Ignore everything after this day. The last month of a daily or weekly series is then the
        mean of its observations so far. A monthly or quarterly value is kept only if its period
        has ended. Publication lags are not applied.

    Returns
    -------
    PreparedPanel
        `data`, `levels`, `tcodes` and `quarterly`, from the first to the last observed month.

    Raises
    ------
    ValueError
        For a text cell, a missing code, a level that its code cannot take, two values for one
        period, or an unsupported frequency, such as annual. The message names the column.

    Examples
    --------
    >>> import pandas as pd
    >>> fridays = pd.date_range("2020-01-03", "2020-07-31", freq="W-FRI")
    >>> claims = pd.Series(range(31), fridays, name="claims")
    >>> gdp = pd.Series([100.0, 90.0], ["2020-01-01", "2020-04-01"], name="gdp")
    >>> prepare_panel([claims, gdp], 2, as_of="2020-07-10").data.tail(3)
                claims   gdp
    date
    2020-05-01     4.5   NaN
    2020-06-01     4.5 -10.0
    2020-07-01     3.0   NaN
    """
    monthly = convert_to_monthly(levels, as_of)
    frame = monthly.frame
    is_empty = np.isnan(frame.to_numpy()).all(axis=0)
    if isinstance(tcodes, pd.Series | Mapping):  # an empty column needs no code
        codes = check_tcodes(tcodes, frame.columns[~is_empty]).reindex(frame.columns, fill_value=1)
    else:
        codes = check_tcodes(tcodes, frame.columns)
    values = np.full(frame.shape, np.nan, order="F")
    is_quarterly = frame.columns.isin(monthly.quarterly)
    for rows, columns in (
        (slice(None), ~is_quarterly),
        (slice(-frame.index[0].month % 3, None, 3), is_quarterly),
    ):
        if columns.any() and len(block := frame.iloc[rows, columns]):
            transformed, domain_error = transform_levels(block, codes[columns])
            if domain_error:
                raise ValueError(f"{domain_error} Choose another code, or set the value to NaN.")
            values[rows, columns] = transformed
    data = pd.DataFrame(values, frame.index, frame.columns, copy=False)
    return PreparedPanel(data, frame, codes, monthly.quarterly)
