"""Plots of the eigenvalues, criteria and held-out scores that select the number of factors."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skhetfa._decomposition.base import FactorTransformer
from skhetfa._decomposition.selection.automatic_count import evaluate_panel
from skhetfa._decomposition.selection.bai_ng import BaiNgSelector
from skhetfa._decomposition.selection.cross_validation import FactorCountCV
from skhetfa._decomposition.selection.solvers.criteria import DEFAULT_MAX_COMPONENTS
from skhetfa._linalg.arrays import Array
from skhetfa._utils.panel import convert_to_panel
from skhetfa._utils.parameters import check_count
from skhetfa._utils.pipelines import get_final_step, transform_to_final_step
from skhetfa._utils.typing import Estimator, PanelLike
from skhetfa.plot._axes import GRAY, add_legend, offset_columns, resolve_axes, set_integer_ticks
from skhetfa.plot._inputs import Names, find_fitted_estimator, iter_fitted_estimators, select_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_BARS, _N_DISCARDED_BARS = 20, 10  # of a scree plot, by default


def scree(
    model: Estimator,
    X: PanelLike | None = None,
    *,
    max_components: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the leading eigenvalues, with the retained ones in color.

    Parameters
    ----------
    model : fitted estimator
        A `BaiNgSelector`, a factor model, or a pipeline with one.
    X : array-like of shape (n_dates, n_series), optional
        The panel whose eigenvalues to draw. Without it, a factor model shows its
        ``explained_variance_ratio_`` and ``discarded_variance_ratio_``. Pass X if the latter is
        absent or empty, as for scikit-learn's ``PCA``, or a `PCAFactorModel` of a large panel or
        one with many missing values: otherwise only the mean discarded eigenvalue is drawn.
    max_components : int, optional
        The maximum number of bars. By default 10 more than the retained count, and at least 20.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes with the plot.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skhetfa import BaiNgSelector, datasets, plot
    >>> selector = BaiNgSelector().fit(datasets.make_macro_panel().data)
    >>> plot.scree(selector, ax=Figure().subplots()).get_legend().get_texts()[0].get_text()
    'Kept by IC2: 3'
    """
    attributes = ("eigenvalues_", "explained_variance_ratio_")
    estimator = find_fitted_estimator(model, attributes, "a fitted BaiNgSelector or factor model")
    is_selector, count = isinstance(estimator, BaiNgSelector), estimator.n_components_
    if max_components is None:
        max_components = max(count + _N_DISCARDED_BARS, _MIN_BARS)
    check_count(max_components, "max_components")
    standardize = getattr(estimator, "standardize", isinstance(estimator, FactorTransformer))
    if X is not None:
        values = _compute_eigenvalues(
            transform_to_final_step(_find_pipeline_ending_in(model, estimator), X),
            standardize=standardize,
        )
    else:
        values = estimator.eigenvalues_ if is_selector else estimator.explained_variance_ratio_

    ax = resolve_axes(ax, 5.5)
    from matplotlib.patches import Patch  # after resolve_axes, which explains a missing matplotlib

    positions = np.arange(1, max_components + 1)
    values = values[:max_components]
    ax.bar(positions[: len(values)], values, color=["C0"] * count + [GRAY] * max_components)
    label = f"Kept by {estimator.criterion}: {count}" if is_selector else f"Kept: {count}"
    handles = [Patch(color="C0", label=label)]
    has_spectrum = is_selector or X is not None
    if not has_spectrum and count < max_components:
        discarded, label = _get_discarded_variance_ratios(estimator)
        discarded = discarded[: max_components - count]
        if len(discarded):
            ax.bar(positions[count : count + len(discarded)], discarded, color=GRAY)
            handles.append(Patch(color=GRAY, label=label))
    add_legend(ax, handles)

    if has_spectrum and not standardize:
        ax.set_ylabel("Eigenvalue of X′X / (NT)")
    else:  # standardized series have unit variance, so the eigenvalues sum to 1
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        ax.set_ylabel("Share of variance")
    ax.set_xlim(0.3, sum(map(len, ax.containers)) + 0.7)
    ax.set_xlabel("Component" if has_spectrum else "Factor")
    set_integer_ticks(ax.xaxis)
    return ax


def _find_pipeline_ending_in(model: Estimator, estimator: Estimator) -> Estimator:
    """Return `model` if its last step is `estimator` or has it as a selector, else `estimator`."""
    final_step = get_final_step(model)
    return model if estimator in (final_step, getattr(final_step, "selector_", None)) else estimator


def _compute_eigenvalues(X: PanelLike, *, standardize: bool) -> Array:
    panel = convert_to_panel(X, min_rows=2)
    evaluated = evaluate_panel(panel, DEFAULT_MAX_COMPONENTS, standardize=standardize)
    return evaluated.criteria.eigenvalues[1:]


def _get_discarded_variance_ratios(estimator: Estimator) -> tuple[Array, str]:
    """Return the variance fractions beyond a model's factors, and their legend label."""
    stored = np.asarray(getattr(estimator, "discarded_variance_ratio_", ()))
    if len(stored):
        return stored, "Discarded"
    n_discarded = max(estimator.n_features_in_ - estimator.n_components_, 0)
    mean_ratio = (1 - estimator.explained_variance_ratio_.sum()) / max(n_discarded, 1)
    return np.full(n_discarded, mean_ratio), "Mean discarded; pass X for each"


def cv_scores(selector: Estimator, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the held-out score against the number of factors, and mark the selected count.

    The error bars are one standard error of the paired differences from the best count, as
    ``rule="one_se"`` uses them. Counts with a NaN score are not drawn.

    Parameters
    ----------
    selector : fitted estimator
        A `FactorCountCV`, or a model or pipeline that holds one.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes with the plot.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skhetfa import FactorCountCV, datasets, plot
    >>> returns = datasets.make_heteroskedastic_factors(2520, 29, 3).data
    >>> ax = plot.cv_scores(FactorCountCV(max_components=5).fit(returns), ax=Figure().subplots())
    >>> ax.get_legend().get_texts()[1].get_text()
    'Selected: 3'
    """
    candidates = (
        each for each in iter_fitted_estimators(selector) if isinstance(each, FactorCountCV)
    )
    if (search := next(candidates, None)) is None:
        raise TypeError(
            "This plot takes a fitted FactorCountCV, or a model with one; "
            f"got {type(selector).__name__}."
        )
    check_is_fitted(search)
    results = pd.DataFrame(search.cv_results_).set_index("param_n_components")
    fold_scores, mean_scores = results.filter(like="split"), results["mean_test_score"]
    best_count = results["rank_test_score"].idxmin()
    standard_errors = (fold_scores - fold_scores.loc[best_count]).sem(axis=1).fillna(0.0)

    ax = resolve_axes(ax, 5.5)
    label = "Mean ± paired standard error"
    curve, _, _ = ax.errorbar(results.index, mean_scores, standard_errors, marker=".")
    curve.set_label(label)
    count = search.n_components_
    (marker,) = ax.plot(
        count, mean_scores[count], "o", color="C1", label=f"Selected: {count}", zorder=3
    )
    ax.margins(y=0.2)  # room for the legend, whose placement ignores the error bars
    add_legend(ax, [curve, marker])
    ax.set_xlabel("Number of factors")
    is_likelihood = search.scoring == "log_likelihood"
    ax.set_ylabel("Held-out log-likelihood" if is_likelihood else "Held-out leave-one-out R²")
    set_integer_ticks(ax.xaxis)
    return ax


def criteria(
    selector: Estimator, names: Names | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw the criteria against the number of factors, and mark the count that each selects.

    Parameters
    ----------
    selector : fitted estimator
        A `BaiNgSelector`, or a model or pipeline that holds one.
    names : str or list of str, optional
        Criteria to draw on one scale, such as ``["IC1", "IC2", "IC3"]``. By default all twelve
        are drawn, each rescaled and offset vertically, with the selector's own in color.
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default, that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes with the plot.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from skhetfa import BaiNgSelector, datasets, plot
    >>> selector = BaiNgSelector().fit(datasets.make_macro_panel().data)
    >>> len(plot.criteria(selector, ax=Figure().subplots()).get_yticklabels())
    12
    """
    expected = "a fitted BaiNgSelector, or a model with one"
    selector = find_fitted_estimator(selector, ("criteria_",), expected)
    table = selector.criteria_.replace([np.inf, -np.inf], np.nan)
    if names is None:
        ax = resolve_axes(ax, 5.5, 5.5)
        table = offset_columns(ax, table, 0.7)
        colors = dict.fromkeys(table.columns, "0.35") | {selector.criterion: "C0"}
    else:
        table = table[select_names(names, table.columns, "criterion")]
        ax, colors = resolve_axes(ax, 5.5), {}
    lines = []
    for name, curve in table.items():
        count = selector.selections_[name]
        (line,) = ax.plot(curve, color=colors.get(name), linewidth=1.1, label=f"{name}: {count}")
        value_at_count = curve.interpolate(limit_direction="both")[count]
        ax.plot(count, value_at_count, "o", color=line.get_color(), markersize=5.5)
        lines.append(line)
    if names is not None:
        add_legend(ax, lines)
        ax.set_ylabel("Criterion")
    ax.set_xlabel("Number of factors (dots mark the selected counts)")
    ax.grid(axis="x", color="0.9")
    set_integer_ticks(ax.xaxis)
    return ax
