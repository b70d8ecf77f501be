"""The number of factors for ``n_components="auto"``."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from skhetfa._decomposition.factor_analysis.solvers.first_stage import compute_ledermann_bound
from skhetfa._decomposition.pca.solvers.pca import Decomposition, decompose
from skhetfa._decomposition.selection.component_detection import is_component_panel
from skhetfa._decomposition.selection.solvers.criteria import (
    DEFAULT_MAX_COMPONENTS,
    Criteria,
    CriterionName,
)
from skhetfa._decomposition.selection.solvers.extreme_rows import (
    find_extreme_rows,
    prepare_trimmed_criteria,
)
from skhetfa._decomposition.selection.solvers.likelihood_count import select_count_by_likelihood
from skhetfa._decomposition.validation import (
    check_component_count,
    check_selector,
    fit_selector,
    make_constant_input_error,
)
from skhetfa._stats.moments import compute_column_moments, is_varying
from skhetfa._utils.limits import MAX_ROTATED_FACTORS, check_limit
from skhetfa._utils.panel import Panel
from skhetfa._utils.typing import Estimator, PanelLike
from skhetfa._utils.warn import warn
from skhetfa.exceptions import FactorCountWarning

_MAX_LIKELIHOOD_COLUMNS = 50  # so few series leave the criteria too few noise eigenvalues
_MAX_DOMINANT_FACTORS = 4  # up to this count, weaker factors often follow an eigenvalue gap
_NEGLIGIBLE_VARIANCE_FRACTION = 1e-3


class EvaluatedPanel(NamedTuple):
    """A panel's decomposition, and the criteria evaluated on it."""

    decomposition: Decomposition
    criteria: Criteria


def resolve_n_components(
    n_components: int | Literal["auto"] | Estimator, X: PanelLike, panel: Panel
) -> tuple[int, Estimator | None]:
    """Return the number of factors to rotate, and the fitted selector if one selected it."""
    count: Estimator = n_components
    selector = None
    if check_selector(n_components):
        if isinstance(n_components, str):
            count = _select_rotation_count(panel)
        else:
            selector = fit_selector(n_components, X)
            count = max(selector.n_components_, 1)
    check_component_count(count, panel, "n_components")
    check_limit(count, MAX_ROTATED_FACTORS, "factors in a rotation", "Lower n_components.")
    return int(count), selector


def _select_rotation_count(panel: Panel) -> int:
    if is_component_panel(panel.values, panel.columns):
        return max(int(is_varying(panel.values).sum()), 1)
    count, _ = select_automatic_count(panel, "Onatski", DEFAULT_MAX_COMPONENTS, standardize=True)
    return max(min(count, compute_ledermann_bound(len(panel.columns))), 1)


def select_automatic_count(
    panel: Panel,
    criterion: CriterionName,
    max_components: int,
    *,
    standardize: bool,
    sufficient_count: float = np.inf,
) -> tuple[int, EvaluatedPanel | None]:
    """Count factors without the extreme rows: by likelihood on few series, else by `criterion`.

    The second result is the evaluation of the whole `panel`, if the count required it. A caller
    that caps the count passes its cap as `sufficient_count`, which shortens the likelihood search.
    """
    moments = compute_column_moments(panel.values, complete=panel.complete)
    extreme_mask = find_extreme_rows(panel.values, moments, complete=panel.complete)
    is_narrow = np.count_nonzero(moments.scale) <= _MAX_LIKELIHOOD_COLUMNS
    if extreme_mask.any() and panel.complete and not is_narrow:
        evaluate = prepare_trimmed_criteria(
            panel.values, moments, extreme_mask, standardize=standardize
        )
        return _search_count(evaluate, criterion, max_components), None

    trimmed = replace(panel, values=panel.values[~extreme_mask]) if extreme_mask.any() else panel
    if is_narrow:
        count = select_count_by_likelihood(
            trimmed.values, complete=panel.complete, sufficient_count=sufficient_count
        )
        return count, None
    evaluated = None

    def evaluate_trimmed_panel(limit: int) -> Criteria:
        nonlocal evaluated
        evaluated = evaluate_panel(trimmed, limit, standardize=standardize)
        return evaluated.criteria

    count = _search_count(evaluate_trimmed_panel, criterion, max_components)
    return count, evaluated if trimmed is panel else None


def _search_count(
    evaluate: Callable[[int], Criteria], criterion: CriterionName, max_components: int
) -> int:
    """Return the count of `criterion`, doubling the limit passed to `evaluate` while it binds."""
    limit = max_components
    while True:
        criteria = evaluate(limit)
        # The criteria are unreliable near their limit, where a gap is the better evidence.
        has_late_gap = criteria.last_gap > _MAX_DOMINANT_FACTORS
        count = criteria.last_gap if has_late_gap else criteria.select_count(criterion)
        limit_binds = max(count, criteria.last_gap) >= limit
        if not limit_binds or limit >= criteria.max_searchable_count:
            break
        limit = min(max(2 * limit, criteria.last_gap + 1), criteria.max_searchable_count)
    warn_if_limit_binds(criteria, criterion, count, max_components)
    return count


def evaluate_panel(panel: Panel, max_components: int, *, standardize: bool) -> EvaluatedPanel:
    """Decompose a panel, and evaluate the criteria up to `max_components`."""
    decomposition = decompose(
        panel.values,
        max_components,
        complete=panel.complete,
        with_criteria=True,
        standardize=standardize,
    )
    if not decomposition.n_columns:
        raise make_constant_input_error(panel)
    return EvaluatedPanel(decomposition, decomposition.evaluate_criteria(max_components))


def warn_if_noise_free(criteria: Criteria, count: int) -> None:
    """Warn if the count includes negligible components of a standardized, noise-free panel."""
    if not _MAX_DOMINANT_FACTORS < count < len(criteria.residual_variances):
        return
    residual_fraction = criteria.residual_variances[count - 1] / criteria.residual_variances[0]
    if residual_fraction < _NEGLIGIBLE_VARIANCE_FRACTION:
        warn(
            "The series have almost no idiosyncratic variance, as on a yield curve, so the "
            f"automatic count of {count} includes negligible factors. Pass n_components as an int, "
            "or to PCAFactorModel as a fraction of the variance such as 0.98. See 'Factors of a "
            "yield curve' in the manual.",
            FactorCountWarning,
        )


def warn_if_limit_binds(
    criteria: Criteria, criterion: str, count: int, requested_max_components: int
) -> None:
    """Warn if the panel may have more factors than `criteria.max_components`."""
    limit = criteria.max_components
    if criteria.last_gap > limit:
        warn(
            f"The eigenvalues drop sharply after {criteria.last_gap} factors, which {criterion} "
            f"cannot select with max_components={limit}. Raise it above {criteria.last_gap}, or "
            "use criterion='auto'.",
            FactorCountWarning,
        )
    elif count == limit >= requested_max_components:
        warn(
            f"{criterion} selected max_components={limit}, so the limit binds. Raise it, or "
            "compare the other criteria in BaiNgSelector.selections_: those of Bai and Ng "
            "overestimate on panels of few series.",
            FactorCountWarning,
        )
