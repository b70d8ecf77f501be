"""Validation of a dynamic factor model's panel, quarterly series, blocks and size."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from skhetfa._dynamic_factor.solvers.prediction import MAX_COVARIANCE_LAG
from skhetfa._linalg.arrays import Array
from skhetfa._timeseries.calendar import check_time_index, compute_month_ordinals, infer_frequency
from skhetfa._utils.limits import MAX_BAND_CELLS, MAX_DYNAMIC_FACTORS, check_limit
from skhetfa._utils.panel import Panel, describe_names, describe_row
from skhetfa._utils.typing import ColumnName, PanelLike
from skhetfa._utils.warn import warn
from skhetfa.exceptions import SpecificationWarning


def select_series(
    names: Iterable[ColumnName] | ColumnName | None,
    columns: pd.Index,
    parameter: str,
    *,
    allow_missing: bool = False,
) -> Array:
    """Return the mask of the columns in `names`: one name or several, or positions in an array.

    With `allow_missing`, unknown names only cause a warning, provided that one name is known.
    """
    if isinstance(names, Iterable) and not isinstance(names, str):
        name_list = list(names)
    else:
        name_list = [] if names is None else [names]
    labels = pd.Index([str(column) for column in columns])  # a backtest converts names to str
    mask = labels.isin([str(name) for name in name_list])
    if unknown := [name for name in name_list if str(name) not in labels]:
        message = (
            f"{parameter} names {describe_names(unknown)}, but the columns of X are "
            f"{describe_names(columns)}."
        )
        if not (allow_missing and mask.any()):
            raise ValueError(f"{message} Name columns of a DataFrame, or positions in an array.")
        warn(f"{message} It keeps its other series.", SpecificationWarning)
    return mask


def check_blocks(
    blocks: Mapping[Hashable, Sequence[ColumnName]] | None, columns: pd.Index
) -> dict[Hashable, Array]:
    """Return the mask of each block's series."""
    if blocks is not None and not isinstance(blocks, Mapping):
        raise TypeError(
            "blocks must map each block's name to its series, such as "
            f"{{'prices': ['CPI', 'PPI']}}; got {type(blocks).__name__}."
        )
    for name in blocks or {}:
        if re.fullmatch(r"factor\d+", str(name)):
            raise ValueError(
                f"blocks has the key {name!r}, which is reserved for a global factor. Give the "
                "block another name."
            )
    return {
        name: select_series(series, columns, f"Block {name!r}", allow_missing=True)
        for name, series in (blocks or {}).items()
    }


def has_majority_overlap(names: pd.Index, other_names: pd.Index) -> bool:
    """Return whether over half of `names` are in `other_names`."""
    return 2 * len(set(names) & set(other_names)) > len(names)


def reindex_to_fitted_columns(X: PanelLike, fitted_columns: pd.Index, name: str) -> PanelLike:
    """Match a DataFrame's columns by name, because vintages add and drop series."""
    if not isinstance(X, pd.DataFrame):
        return X
    frame: pd.DataFrame = X
    if not (frame.columns.is_unique and has_majority_overlap(fitted_columns, frame.columns)):
        return frame  # check_panel reports the mismatch
    if len(unseen := frame.columns.difference(fitted_columns, sort=False)):
        warn(
            f"{name} has {describe_names(unseen)}, which fit did not see and which is ignored. "
            "Refit to use it.",
            SpecificationWarning,
        )
    return frame.reindex(columns=fitted_columns)


def build_dated_frame(
    panel: Panel, columns: pd.Index, quarterly: Array, name: str = "X"
) -> pd.DataFrame:
    """Return a panel as a float frame, after validating its dates and its quarterly rows."""
    frame = pd.DataFrame(panel.values, check_time_index(panel.index, name), columns, dtype=float)
    check_quarterly_rows(frame, quarterly, name)
    return frame


def check_quarterly_rows(frame: pd.DataFrame, quarterly: Array, name: str) -> None:
    """Raise if a quarterly series has a value outside the last month of a quarter."""
    rows, series = np.nonzero(~np.isnan(frame.to_numpy()[:, quarterly]))
    if not len(rows):
        return
    if (frequency := infer_frequency(frame.index)) == "numbered":
        is_misdated = rows % 3 != np.bincount(rows % 3).argmax()
    elif frequency == "monthly" or len(frame) == 1:
        is_misdated = compute_month_ordinals(frame.index)[rows] % 3 != 2
    else:
        raise ValueError(
            f"Quarterly series need a monthly panel, but {name} is {frequency}. If every series "
            "is quarterly, leave quarterly=None."
        )
    if is_misdated.any():
        first = is_misdated.argmax()
        raise ValueError(
            f"In {name}, the quarterly series "
            f"{describe_names(frame.columns[quarterly][[series[first]]])} has a value at "
            f"{describe_row(frame.index[rows[first]])}, which is not a quarter's last month. Put "
            "each quarter's value in March, June, September or December, with NaN in the other "
            "months. If it is dated at the quarter's start, shift(2) does that."
        )


def check_model_size(shape: tuple[int, ...], n_factors: int, order: int) -> None:
    """Raise if the banded matrices for a panel of this `shape` would exceed the memory limit."""
    check_limit(n_factors, MAX_DYNAMIC_FACTORS, "dynamic factors", "Lower n_components.")
    n_entries = sum(shape) * n_factors**2 * max(MAX_COVARIANCE_LAG + 1, (order + 1) ** 2)
    remedy = "Lower n_components or order, or pass fewer rows."
    check_limit(n_entries, MAX_BAND_CELLS, "entries in the factors' covariances", remedy)
