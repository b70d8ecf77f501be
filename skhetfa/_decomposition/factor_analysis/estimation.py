"""The sequence of stages that `HeteroskedasticFactorAnalysis.fit` runs on a validated panel."""

from dataclasses import dataclass, replace

import numpy as np

from skhetfa._decomposition.factor_analysis.solvers.factor_model import FactorModel
from skhetfa._decomposition.factor_analysis.solvers.first_stage import (
    fit_aggregated,
    fit_first_stage,
)
from skhetfa._decomposition.factor_analysis.solvers.joint_likelihood import fit_jointly
from skhetfa._decomposition.factor_analysis.solvers.local_covariances import Windows
from skhetfa._decomposition.factor_analysis.solvers.options import SolverOptions
from skhetfa._decomposition.factor_analysis.solvers.rotations import RotationSpec
from skhetfa._decomposition.factor_analysis.solvers.second_stage import (
    RotatedModel,
    fit_second_stage,
)
from skhetfa._decomposition.validation import make_constant_input_error
from skhetfa._linalg.arrays import Array
from skhetfa._utils.panel import Panel


@dataclass(frozen=True)
class EstimationSpec:
    """The estimator's parameters, resolved for one panel."""

    periods: Windows
    windows: Windows
    rotation: RotationSpec
    options: SolverOptions
    use_pca: bool
    aggregate: bool
    use_joint_likelihood: bool


def fit_stages(
    panel: Panel, n_factors: int, spec: EstimationSpec, previous_factors: Array | None
) -> RotatedModel:
    """Extract the factors, rotate them, and refine them if `spec` uses the joint likelihood."""
    X, complete, windows = panel.values, panel.complete, spec.windows
    model = _extract_factors(panel, n_factors, spec)
    rotated = fit_second_stage(
        X, model, windows, spec.options, spec.rotation, previous_factors, complete=complete
    )
    if not spec.use_joint_likelihood or windows.count < 2:
        return rotated
    model, variances = fit_jointly(X, rotated.model, windows, spec.options, complete=complete)
    # The loadings of a spurious factor can collapse to zero.
    rank = max(int(np.linalg.matrix_rank(model.loadings, rtol=1e-7)), 1)
    if rank < len(model.loadings):
        return fit_stages(panel, rank, spec, previous_factors)
    covariances = np.eye(len(variances))[:, :, None] * variances
    return replace(rotated, model=model, covariances=covariances)


def _extract_factors(panel: Panel, n_factors: int, spec: EstimationSpec) -> FactorModel:
    X, complete, n_periods = panel.values, panel.complete, len(spec.periods.starts)
    if not spec.aggregate:
        model = fit_first_stage(X, n_factors, spec.options, complete=complete, use_pca=spec.use_pca)
    elif n_periods > n_factors:
        model = fit_aggregated(
            X, spec.periods, n_factors, spec.options, complete=complete, use_pca=spec.use_pca
        )
    else:
        raise ValueError(
            f"aggregate=True leaves {n_periods} periods for {n_factors} factors. "
            "Shorten period, or set aggregate=False."
        )
    if model is None:
        raise make_constant_input_error(panel)
    return model
