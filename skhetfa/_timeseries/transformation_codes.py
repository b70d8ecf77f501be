"""McCracken and Ng's transformation codes."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from skhetfa._linalg.arrays import Array
from skhetfa._stats.moments import is_varying
from skhetfa._timeseries.calendar import check_time_index, infer_month_step, is_dated
from skhetfa._utils.panel import convert_to_panel, describe_names, describe_row
from skhetfa._utils.typing import PanelLike

TcodesLike: TypeAlias = pd.Series | Mapping[Hashable, int] | Sequence[int] | int


def apply_tcodes(levels: PanelLike, tcodes: TcodesLike) -> pd.DataFrame | pd.Series:
    """Transform series in levels by the codes of FRED-MD.

    ====  =========================
    1     x
    2     Δx
    3     Δ²x
    4     ln x
    5     Δ ln x
    6     Δ² ln x
    7     Δ(x[t] / x[t-1] - 1)
    ====  =========================

    Parameters
    ----------
    levels : DataFrame, Series or array-like of shape (n_samples, n_features)
        One row for each period, oldest first. A column of a lower frequency, such as a quarterly
        one among monthly rows, is differenced between its own consecutive periods.
    tcodes : Series, dict, sequence or int
        Codes by name, in the columns' order, or one for all. A name that differs only in
        letter case matches, and names that `levels` lacks are ignored.

    Returns
    -------
    DataFrame, or Series for a Series
        Every row of `levels`, with NaN wherever a value that the code needs is missing.

    Raises
    ------
    ValueError
        For a missing or unknown code, an index that is unsorted or skips periods, or a value
        that its code cannot take, such as the logarithm of zero.

    Examples
    --------
    >>> import pandas as pd
    >>> levels = pd.DataFrame({"rate": [4.0, 4.5, 4.25], "price": [100.0, 110.0, 132.0]})
    >>> apply_tcodes(levels, {"rate": 2, "price": 7})
       rate  price
    0   NaN    NaN
    1  0.50    NaN
    2 -0.25    0.1
    """
    if isinstance(levels, pd.Series):
        return apply_tcodes(levels.to_frame(), tcodes).iloc[:, 0].rename(levels.name)
    panel = convert_to_panel(levels, name="levels")
    check_time_index(panel.index, "levels")
    frame = pd.DataFrame(panel.values, panel.index, panel.columns, dtype=float)
    data, domain_error = transform_levels(frame, check_tcodes(tcodes, panel.columns))
    if domain_error:
        raise ValueError(f"{domain_error} Choose another code, or set the value to NaN.")
    return data


def check_tcodes(tcodes: TcodesLike, names: pd.Index) -> pd.Series:
    """Return one integer code for each of `names`."""
    if isinstance(tcodes, pd.Series | Mapping):
        tcodes = _lookup_tcodes(tcodes, names)
    elif np.shape(tcodes) not in ((), (len(names),)):
        raise ValueError(
            f"tcodes has shape {np.shape(tcodes)} for {len(names)} series. "
            "Give one code for each, as a Series by name or a list."
        )
    raw_codes = pd.Series(tcodes, names, dtype=object)
    codes = pd.to_numeric(raw_codes, errors="coerce")
    unknown = raw_codes[~codes.isin(range(1, 8))]
    if len(unknown):
        raise ValueError(
            f"Column {describe_names(unknown.index[:1])} has the transformation code "
            f"{unknown.iloc[0]!r}. Give it a code from 1 to 7."
        )
    return codes.astype("int64").rename("tcode")


def transform_levels(levels: pd.DataFrame, tcodes: pd.Series) -> tuple[pd.DataFrame, str]:
    """Apply validated codes, with NaN for levels outside a code's domain.

    The message describes the first such level, and is empty if there is none.
    """
    codes, values = tcodes.to_numpy(), levels.to_numpy()
    transformed, undefined = _transform_values(values, codes)
    for column, rows, positions in _find_low_frequency_columns(levels):
        compact = np.full((positions[-1] + 1, 1), np.nan)
        compact[positions, 0] = values[rows, column]
        compact, compact_undefined = _transform_values(compact, codes[[column]])
        transformed[rows, column] = compact[positions, 0]
        undefined[rows, column] = compact_undefined[positions, 0]
    message = ""
    if undefined.any():
        row, column = np.argwhere(undefined)[0]
        message = (
            f"Column {describe_names(levels.columns[[column]])} is {values[row, column]} at "
            f"{describe_row(levels.index[row])}, but its code {codes[column]} "
            f"{'divides by it' if codes[column] == 7 else 'takes the logarithm'}."
        )
    return pd.DataFrame(transformed, levels.index, levels.columns, copy=False), message


def _find_low_frequency_columns(levels: pd.DataFrame) -> Iterator[tuple[int, Array, Array]]:
    """Yield each column that is observed less often than the rows, such as a quarterly one.

    With the column's index come its observed rows, and their positions at its own frequency.
    """
    observed = levels.notna().to_numpy()
    has_adjacent_rows = (observed[1:] & observed[:-1]).any(axis=0)
    for column in np.flatnonzero(~has_adjacent_rows & (observed.sum(axis=0) > 1)):
        rows = np.flatnonzero(observed[:, column])
        distances = np.diff(rows)
        # Missing values lengthen distances, and holidays shorten a few.
        period = np.quantile(distances, 0.25, method="lower")
        row_months = infer_month_step(levels.index) if is_dated(levels.index) else 1
        if row_months and (period * row_months not in (3, 6, 12) or (distances % period).any()):
            continue  # scattered monthly values, not a lower frequency
        steps = np.maximum(np.rint(distances / period), 1).astype(int)
        yield int(column), rows, np.append(0, steps.cumsum())


def _transform_values(levels: Array, codes: Array) -> tuple[Array, Array]:
    """Return the transformed rows, and the mask of levels outside their code's domain."""
    logged, is_growth_rate = np.isin(codes, (4, 5, 6)), codes == 7
    undefined = (levels <= 0) & logged
    divisors = levels[:, is_growth_rate]
    undefined[:-1, is_growth_rate] = (divisors[:-1] == 0) & ~np.isnan(divisors[1:])
    values = levels.copy(order="F")
    np.copyto(values, np.nan, where=undefined)
    with np.errstate(over="ignore", invalid="ignore"):
        np.log(values, out=values, where=logged)
        values[1:, is_growth_rate] = values[1:, is_growth_rate] / values[:-1, is_growth_rate] - 1
        is_differenced = np.isin(codes, (2, 3, 5, 6))
        np.subtract(values[1:], values[:-1], out=values[1:], where=is_differenced)
        values[:1, is_differenced | is_growth_rate] = np.nan
        second_order = np.isin(codes, (3, 6, 7))
        changes = values[:, second_order]
        # The change in a constant rate is 0, not its rounding error, which would look like data.
        values[:, second_order] = (
            np.diff(changes, axis=0, prepend=np.nan) * is_varying(changes) + 0.0
        )
    return values, undefined


def _lookup_tcodes(tcodes: pd.Series | Mapping[Hashable, int], names: pd.Index) -> list[int]:
    """Return the code of each name, by an exact match or else a case-insensitive one."""
    by_name: dict[Hashable, set[int]] = {}
    by_upper_case: dict[str, set[int]] = {}
    for name, code in tcodes.items():
        by_name.setdefault(name, set()).add(code)
        by_upper_case.setdefault(str(name).upper(), set()).add(code)
    matches = [by_name.get(name) or by_upper_case.get(str(name).upper(), set()) for name in names]
    unresolved = names[[len(codes) != 1 for codes in matches]]
    if len(unresolved):
        raise ValueError(
            f"tcodes has no code, or more than one, for {describe_names(unresolved)}. "
            "Give each series one, or drop it from levels."
        )
    return [next(iter(codes)) for codes in matches]
