"""Fit the model to a validated panel: choose its structure and a starting point, and run EM."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from skhetfa._decomposition.validation import (
    check_selector,
    check_series_overlap,
    make_constant_input_error,
)
from skhetfa._dynamic_factor.fit_warnings import (
    warn_if_frequency_mismatch,
    warn_if_nonstationary,
    warn_if_not_quarterly_growth,
    warn_if_seasonal,
    warn_if_unmodeled,
)
from skhetfa._dynamic_factor.options import FitOptions
from skhetfa._dynamic_factor.preparation import (
    build_loading_mask,
    select_automatic_count,
    select_count,
)
from skhetfa._dynamic_factor.solvers.em import estimate_mean_offsets, run_em
from skhetfa._dynamic_factor.solvers.initialization import initialize_parameters
from skhetfa._dynamic_factor.solvers.normalization import normalize_factors
from skhetfa._dynamic_factor.solvers.posterior import Parameters, Posterior
from skhetfa._dynamic_factor.solvers.summary import compute_factor_correlations
from skhetfa._dynamic_factor.standardization import Standardizer, fit_standardizer
from skhetfa._dynamic_factor.validation import (
    build_dated_frame,
    check_blocks,
    check_model_size,
    select_series,
)
from skhetfa._dynamic_factor.warm_start import TrainingSummary, WarmStart
from skhetfa._linalg.arrays import Array
from skhetfa._utils.panel import Panel, convert_to_panel
from skhetfa._utils.warn import warn


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted model. `parameters` and `factor_correlations` are of the modeled series only."""

    standardizer: Standardizer
    parameters: Parameters
    block_names: list[str]
    factor_correlations: Array
    log_likelihood_path: Array
    n_iter: int
    converged: bool
    warm_start: WarmStart


def fit_model(panel: Panel, options: FitOptions, previous: WarmStart | None) -> FitResult:
    """Estimate the model. `previous` is the last fit, if the estimator has ``warm_start=True``."""
    quarterly = select_series(options.quarterly, panel.columns, "quarterly")
    blocks = check_blocks(options.blocks, panel.columns)
    frame = build_dated_frame(panel, panel.columns, quarterly)
    standardizer, adjusted = fit_standardizer(
        frame, quarterly, seasonal=options.seasonal, robust=options.robust
    )
    is_varying = standardizer.scale > 0
    if not is_varying.any():
        raise make_constant_input_error(panel)

    moments = pd.DataFrame({"mean": standardizer.mean, "scale": standardizer.scale}, frame.columns)
    summary = TrainingSummary(frame.index, moments[is_varying])
    warm_start = previous if previous and previous.cold_start_summary.is_close(summary) else None
    n_global, automatic_count = _resolve_n_global(
        adjusted, standardizer, options, len(blocks), warm_start
    )
    check_model_size(frame.shape, n_global + len(blocks), options.order)
    loading_mask = build_loading_mask(frame, is_varying, n_global, blocks, options.order)
    is_modeled = loading_mask.sum(axis=1) > 0
    # A series without loadings shares no factor, so it need not overlap with any other.
    check_series_overlap(convert_to_panel(frame.loc[:, is_modeled]))
    standardizer = replace(standardizer, is_modeled=is_modeled)
    _warn_if_misspecified(adjusted, standardizer)

    names, loading_mask = frame.columns[is_modeled], loading_mask[is_modeled]
    reference = previous.match_parameters(names, loading_mask, options) if previous else None
    if warm_start and reference:
        initial, summary = reference, warm_start.cold_start_summary
        offsets = warm_start.mean_offsets.reindex(names, fill_value=0.0).to_numpy()
        row_weights = warm_start.row_weights.reindex(frame.index, fill_value=1.0).to_numpy()
    else:
        initial, offsets = _start_cold(frame, adjusted, standardizer, loading_mask, options)
        row_weights = None
    standardizer.mean[is_modeled] += offsets * standardizer.scale[is_modeled]

    equations = standardizer.build_equations(frame, order=options.order, noise_ar=options.noise_ar)
    result = run_em(
        equations,
        initial,
        loading_mask,
        row_weights=row_weights,
        max_iter=options.max_iter,
        tol=options.tol,
    )
    if not result.converged:
        warn(
            f"EM did not converge in max_iter={options.max_iter} iterations. Raise max_iter, or "
            "lower n_components.",
            ConvergenceWarning,
        )
    reference_loadings = reference.loadings if reference else None
    parameters = normalize_factors(result.parameters, n_global, reference_loadings)
    posterior = Posterior(
        equations, parameters, result.weights.compute_precision_weights(equations)
    )
    likelihood_offset = standardizer.compute_likelihood_offset(frame, weighted=True)
    return FitResult(
        standardizer=standardizer,
        parameters=parameters,
        block_names=list(map(str, blocks)),
        factor_correlations=compute_factor_correlations(posterior),
        log_likelihood_path=result.objective_path + likelihood_offset,
        n_iter=result.n_iter,
        converged=result.converged,
        warm_start=WarmStart(
            parameters=parameters,
            mean_offsets=pd.Series(offsets, names),
            row_weights=pd.Series(result.weights.get_panel_rows(equations), frame.index),
            automatic_count=automatic_count,
            cold_start_summary=summary,
        ),
    )


def _resolve_n_global(
    adjusted: pd.DataFrame,
    standardizer: Standardizer,
    options: FitOptions,
    n_blocks: int,
    warm_start: WarmStart | None,
) -> tuple[int, int | None]:
    """Return the number of global factors, and any automatic count, which a warm start keeps."""
    n_components, quarterly = options.n_components, standardizer.quarterly
    if (n_blocks and n_components == 0) or not check_selector(n_components):
        return int(n_components), None
    is_varying = standardizer.scale > 0
    if not isinstance(n_components, str):
        return select_count(n_components, adjusted.loc[:, ~quarterly & is_varying]), None
    count = warm_start.automatic_count if warm_start else None
    if count is None:
        is_distinct = standardizer.redundancy.representatives == np.arange(adjusted.shape[1])
        count = select_automatic_count(adjusted, quarterly, is_distinct & is_varying, options.order)
    return max(count - n_blocks, 1), count


def _warn_if_misspecified(adjusted: pd.DataFrame, standardizer: Standardizer) -> None:
    quarterly, is_modeled = standardizer.quarterly, standardizer.is_modeled
    warn_if_frequency_mismatch(adjusted, quarterly)
    warn_if_nonstationary(adjusted)
    warn_if_not_quarterly_growth(adjusted.loc[:, quarterly])
    warn_if_seasonal(adjusted.loc[:, is_modeled & ~quarterly])
    warn_if_unmodeled(adjusted.columns[quarterly & ~is_modeled])


def _start_cold(
    frame: pd.DataFrame,
    adjusted: pd.DataFrame,
    standardizer: Standardizer,
    loading_mask: Array,
    options: FitOptions,
) -> tuple[Parameters, Array]:
    """Return EM's initial parameters, and each standardized mean's correction for outliers."""
    is_modeled = standardizer.is_modeled
    deviations = adjusted.to_numpy()[:, is_modeled] - standardizer.mean[is_modeled]
    initial = initialize_parameters(
        deviations / standardizer.scale[is_modeled],
        standardizer.quarterly[is_modeled],
        standardizer.redundancy.weights[is_modeled],
        loading_mask,
        options.order,
        robust=options.robust,
    )
    if not options.robust:
        return initial, np.zeros(len(loading_mask))
    equations = standardizer.build_equations(frame, order=options.order, noise_ar=False)
    return initial, estimate_mean_offsets(equations, initial)
