"""The validated parameters of `DynamicFactorModel`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from skhetfa._timeseries.seasonality import Seasonal
from skhetfa._utils.limits import MAX_DYNAMIC_ORDER, check_limit
from skhetfa._utils.parameters import check_count, check_flags, check_option, check_positive
from skhetfa._utils.typing import ColumnName, Estimator

_ROBUST_TOL, _GAUSSIAN_TOL = 1e-4, 1e-5


@dataclass(frozen=True)
class FitOptions:
    """The estimator's parameters. The first three are validated later, against the panel."""

    n_components: int | Literal["auto"] | Estimator
    quarterly: Sequence[ColumnName] | None
    blocks: Mapping[Hashable, Sequence[ColumnName]] | None
    order: int
    noise_ar: bool
    robust: bool
    seasonal: Seasonal
    max_iter: int
    tol: float


def check_fit_options(model: Estimator) -> FitOptions:
    """Validate the parameters of `model` that do not depend on the panel."""
    check_flags(model, "noise_ar", "robust", "warm_start")
    order, max_iter = check_count(model.order, "order"), check_count(model.max_iter, "max_iter")
    check_limit(order, MAX_DYNAMIC_ORDER, "lags in the factors' VAR", "Lower order.")
    default_tol = _ROBUST_TOL if model.robust else _GAUSSIAN_TOL
    tol = default_tol if model.tol == "auto" else check_positive(model.tol, "tol")
    check_option(model.seasonal, "seasonal", ("auto", True, False))
    return FitOptions(
        n_components=model.n_components,
        quarterly=model.quarterly,
        blocks=model.blocks,
        order=order,
        noise_ar=model.noise_ar,
        robust=model.robust,
        seasonal=model.seasonal,
        max_iter=max_iter,
        tol=tol,
    )
