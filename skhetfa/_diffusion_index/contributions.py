"""Decompose forecasts into the contributions of the series, AR terms and controls."""

from collections.abc import Callable, Hashable, Mapping
from itertools import takewhile
from typing import TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin

from skhetfa._diffusion_index.estimation import FittedDiffusionIndex
from skhetfa._diffusion_index.lagged_panel import LaggedPanel
from skhetfa._linalg.arrays import Array, iter_row_blocks, iter_row_patterns
from skhetfa._utils.limits import MAX_PROBED_CELLS, check_limit
from skhetfa._utils.panel import describe_names
from skhetfa._utils.pipelines import list_steps
from skhetfa._utils.typing import ColumnName, Estimator, PanelLike

Groups: TypeAlias = Mapping[ColumnName, Hashable] | pd.Series

_LINEARITY_TOLERANCE = 1e-4  # relative to a factor's size; single precision is well within it


def compute_contributions(
    model: FittedDiffusionIndex, panel: LaggedPanel, series_means: Array, groups: Groups | None
) -> pd.DataFrame:
    """Return each row's contributions, with the remainder of its forecast as the constant."""
    regression, layout = model.regression, panel.layout
    scores = model.compute_scores(panel)
    design = model.build_design(panel, scores)
    n_factors, n_lags, n_ar_terms = regression.grid.largest
    n_factor_columns, factor_shape = n_factors * n_lags, (len(design), n_lags, n_factors)
    slopes = regression.compute_row_slopes(design)
    terms = regression.compute_deviations(design)[0] * slopes
    if model.builder.transformer is None:
        by_series = np.zeros((len(design), len(layout.series_names)))
        by_series[:, :n_factors] = terms[:, :n_factor_columns].reshape(factor_shape).sum(axis=1)
    else:
        factor_slopes = slopes[:, :n_factor_columns].reshape(factor_shape)
        by_series = _split_by_series(
            model.builder.transformer, scores.panel, series_means, factor_slopes
        )
    contributions = np.hstack([by_series, terms[:, n_factor_columns:]])
    constant = regression.predict(design) - contributions.sum(axis=1)

    series_names = layout.series_names.tolist()
    ar_names = panel.columns[layout.ar_terms[:n_ar_terms]].tolist()
    if groups is not None:
        series_names, ar_names = _map_to_groups(series_names, groups), ["AR terms"] * n_ar_terms
    names = [*series_names, *ar_names, *panel.columns[layout.controls]]
    if (seasonal_means := model.target_seasonality.outcome) is not None:
        contributions = np.column_stack([contributions, seasonal_means.lookup(panel.index)])
        names.append("seasonal")
    columns = pd.Index([*names, "const"], dtype=object, tupleize_cols=False)
    table = pd.DataFrame(np.column_stack([contributions, constant]), panel.index, columns)
    return table if groups is None else table.T.groupby(level=0, sort=False).sum().T


def _split_by_series(
    transformer: Estimator, panel: LaggedPanel, series_means: Array, slopes: Array
) -> Array:
    """Split ``factors @ slopes`` among the series, for rows x lags x factors `slopes`.

    Leading steps that treat each series separately, such as masking, are applied first. The rest
    is affine for a given pattern of missing values, so finite differences give its weights.
    """
    n_rows, n_lags, n_factors = slopes.shape
    steps = list_steps(transformer)
    columnwise_steps = list(takewhile(lambda step: isinstance(step, OneToOneFeatureMixin), steps))
    joint_steps = steps[len(columnwise_steps) :]

    stacked = np.vstack([series_means, *(panel.get_series(lag) for lag in range(n_lags))])
    if panel.has_names:
        stacked = pd.DataFrame(stacked, columns=panel.layout.series_names)
    preprocessed = _apply_steps(columnwise_steps, stacked)
    names = getattr(preprocessed, "columns", None)
    values = np.asarray(preprocessed, dtype=float)
    fitted_means = getattr(joint_steps[0], "mean_", None) if joint_steps else None
    center = np.nan_to_num(values[0] if fitted_means is None else fitted_means)
    values = values[1:]

    def transform_jointly(X: Array) -> Array:
        copied = X.copy() if names is None else pd.DataFrame(X, columns=names, copy=True)
        return np.asarray(_apply_steps(joint_steps, copied), dtype=float)[:, :n_factors]

    patterns = list(iter_row_patterns(np.isnan(values)))
    quantity = "patterns of missing values times the series squared"
    check_limit(len(patterns) * len(center) ** 2, MAX_PROBED_CELLS, quantity, "Pass fewer rows.")
    slopes = slopes.transpose(1, 0, 2).reshape(len(values), n_factors)
    factors, deviations = transform_jointly(values), np.nan_to_num(values - center)
    step_sizes, contributions = np.abs(deviations).max(axis=0), np.zeros(values.shape)
    for missing_mask, rows in patterns:
        point = np.where(missing_mask, np.nan, center)
        intercept, weights = _estimate_affine_map(transform_jointly, point, step_sizes)
        errors = np.abs(intercept + deviations[rows] @ weights - factors[rows])
        magnitudes = np.abs(intercept) + step_sizes @ np.abs(weights)
        if (errors > _LINEARITY_TOLERANCE * magnitudes).any():
            raise ValueError(
                f"The factors of {describe_names([type(step).__name__ for step in joint_steps])} "
                "are not linear in the series, so a forecast cannot be split among them."
            )
        contributions[rows] = deviations[rows] * (slopes[rows] @ weights.T)
    return contributions.reshape(n_lags, n_rows, -1).sum(axis=0)


def _estimate_affine_map(
    transform: Callable[[Array], Array], point: Array, step_sizes: Array
) -> tuple[Array, Array]:
    """Return an affine map's value at `point`, and its weights by forward differences."""
    intercept, positions = transform(point[None]), np.arange(len(point))
    perturbed = [
        transform(point + step_sizes * (positions[block, None] == positions))
        for block in iter_row_blocks(len(point), len(point))
    ]
    differences = np.nan_to_num(np.vstack(perturbed) - intercept)
    return intercept, differences / np.where(step_sizes, step_sizes, np.inf)[:, None]


def _apply_steps(steps: list[Estimator], X: PanelLike) -> PanelLike:
    for step in steps:
        X = step.transform(X)
    return X


def _map_to_groups(series_names: list[ColumnName], groups: Groups) -> list[Hashable]:
    """Return each series' group, or its own name if it has none."""
    mapping = dict(groups) if isinstance(groups, Mapping | pd.Series) else {}
    if not all(map(pd.api.types.is_scalar, mapping.values())):
        mapping = {}
    by_name = {str(name): group for name, group in mapping.items() if not pd.isna(group)}
    if not any(str(name) in by_name for name in series_names):
        raise ValueError(
            f"groups must map names of series, such as {describe_names(series_names[:3])}, to one "
            "group each. Pass a dict or a Series, such as FredData.groups."
        )
    return [by_name.get(str(name), name) for name in series_names]
