"""Principal components of a panel that may have missing values, and criteria for their number."""

from dataclasses import replace

import numpy as np

from skhetfa._decomposition.pca.solvers.imputation import AlternatingImputer, Standardize
from skhetfa._decomposition.pca.solvers.ragged import RaggedPanel, has_long_missing_runs
from skhetfa._decomposition.pca.solvers.spectrum import Spectrum, compute_spectrum, flip_signs
from skhetfa._decomposition.selection.solvers.criteria import (
    DEFAULT_MAX_COMPONENTS,
    Criteria,
    count_required_eigenvalues,
    evaluate_criteria,
)
from skhetfa._linalg.arrays import Array
from skhetfa._linalg.fixed_point import FixedPointResult
from skhetfa._stats.moments import Moments

MAX_ITER = 1000
TOL = 1e-6

# From this fraction of observed values, the criteria need no correction for imputation.
_NEARLY_COMPLETE_FRACTION = 0.95
# The criteria depend on few digits of the eigenvalues.
_CRITERIA_MAX_ITER = 25
_CRITERIA_TOL = 1e-2
_INITIALIZATION_MAX_ITER = 2
_STAGE_EIGENVALUE_RATIO = 2.0  # of successive eigenvalues; see _select_imputation_rank
_MAX_PARAMETERS_PER_OBSERVATION = 0.75  # with more, the imputed values would be noise


class CompleteDecomposition:
    """The components of a complete panel, for any count up to `max_components`."""

    def __init__(
        self, X: Array, max_components: int, *, n_eigenvalues: int, standardize: bool
    ) -> None:
        self._spectrum = compute_spectrum(
            X, max_components, standardize=standardize, n_eigenvalues=n_eigenvalues
        )
        self.n_columns = self._spectrum.n_columns

    def extract_components(self, count: int) -> Spectrum:
        """Return the first `count` components."""
        return replace(self._spectrum, components=self._spectrum.components[:count].copy())

    def evaluate_criteria(self, max_components: int) -> Criteria:
        """Evaluate the criteria on the panel's eigenvalues."""
        return _evaluate_spectrum(self._spectrum, max_components)

    def extract_variance_fraction(self, fraction: float) -> Spectrum:
        """Return the fewest components that explain more than `fraction` of the variance."""
        return self.extract_components(_count_components(self._spectrum, fraction))


class RaggedDecomposition:
    """The components of a panel with missing values, for any count up to `max_components`.

    Spectra are in the standardized units of `RaggedPanel` until `extract_components` returns them.
    """

    def __init__(
        self,
        X: Array,
        max_components: int,
        *,
        n_eigenvalues: int,
        standardize: Standardize,
        regularize: bool,
        max_iter: int,
        tol: float,
    ) -> None:
        panel = self._panel = RaggedPanel(X, workspace_per_row=max_components**2 // 4)
        self._imputer = AlternatingImputer(panel, standardize=standardize, regularize=regularize)
        self._max_iter, self._tol = max_iter, tol
        self.n_columns = len(panel.varying_columns)
        if self.n_columns:
            n_cells = panel.n_rows * self.n_columns
            self._observed_fraction = panel.observation_counts.sum() / n_cells
            self._nearly_complete = self._observed_fraction >= _NEARLY_COMPLETE_FRACTION
            self._mean_imputed = self._decompose_imputed(None, max_components, n_eigenvalues)
            self._has_long_runs = not self._nearly_complete and has_long_missing_runs(X)

    def extract_components(self, count: int) -> Spectrum:
        """Return the first `count` components, with missing values imputed by that many."""
        spectrum = self._mean_imputed
        if rank := self._clip_imputation_rank(count):
            solution = self._solve_imputation(rank, self._max_iter, self._tol)
            if rank == count:
                spectrum = self._convert_to_spectrum(solution)
            else:
                spectrum = self._decompose_imputed(solution, count)
        return self._restore_input_units(spectrum, count)

    def evaluate_criteria(self, max_components: int) -> Criteria:
        """Alternate between selecting a count and imputing with it, until a count repeats."""
        n_eigenvalues = count_required_eigenvalues(max_components)
        criteria = _evaluate_spectrum(self._mean_imputed, max_components)
        rank, visited_ranks = 0, {0}
        while (rank := self._select_imputation_rank(criteria, rank)) not in visited_ranks:
            visited_ranks.add(rank)
            solution = self._imputer.solve(
                self._mean_imputed, rank, max_iter=_CRITERIA_MAX_ITER, tol=_CRITERIA_TOL
            )
            spectrum = self._decompose_imputed(solution, 0, n_eigenvalues)
            criteria = _evaluate_spectrum(self._deflate_eigenvalues(spectrum, rank), max_components)
        return criteria

    def extract_variance_fraction(self, fraction: float) -> Spectrum:
        """Return the fewest components that explain more than `fraction` of the variance.

        Missing values are imputed with as many components as the criteria select. A large
        fraction includes noise components, which would overfit and converge slowly.
        """
        criteria = self.evaluate_criteria(DEFAULT_MAX_COMPONENTS)
        spectrum = self._mean_imputed
        if rank := self._clip_imputation_rank(criteria.select_count(criteria.default_criterion)):
            solution = self._solve_imputation(rank, self._max_iter, self._tol)
            spectrum = self._decompose_imputed(solution, len(spectrum.components))
        return self._restore_input_units(spectrum, _count_components(spectrum, fraction))

    def _select_imputation_rank(self, criteria: Criteria, current_rank: int) -> int:
        """Return the next rank, given the criteria after imputation with `current_rank`.

        A block of missing values imputed without some factor duplicates that factor. So unless
        the panel is nearly complete, the rank increases only to the next large eigenvalue ratio.
        """
        rank = self._clip_imputation_rank(criteria.select_count(criteria.default_criterion))
        if rank <= current_rank or self._nearly_complete:
            return rank
        ratios = criteria.eigenvalue_ratios[current_rank + 1 : rank + 1]
        return current_rank + 1 + int(np.minimum(ratios, _STAGE_EIGENVALUE_RATIO).argmax())

    def _deflate_eigenvalues(self, spectrum: Spectrum, rank: int) -> Spectrum:
        """Undo the inflation of the first `rank` eigenvalues by imputed values, which lack noise.

        With a fraction p of the values observed, imputation multiplies an eigenvalue by about
        1 / p² relative to the rest, which can make a noise component count as a factor. The
        eigenvalues before the largest ratio belong to factors in any case, and are unchanged.
        """
        eigenvalues, total_variance = spectrum.eigenvalues.copy(), spectrum.total_variance
        inverse_ratios = eigenvalues[1 : rank + 1] / (eigenvalues[:rank] + 1e-13 * total_variance)
        n_dominant = 1 + np.argmin(inverse_ratios)
        deflation = min(self._observed_fraction / _NEARLY_COMPLETE_FRACTION, 1.0) ** 2
        eigenvalues[n_dominant:rank] *= deflation
        deflated_total = total_variance - np.sum(spectrum.eigenvalues - eigenvalues)
        rescaled = np.sort(eigenvalues)[::-1] * (total_variance / deflated_total)
        return replace(spectrum, eigenvalues=rescaled)

    def _clip_imputation_rank(self, count: int) -> int:
        """Return the largest rank up to `count` that the observed values identify."""
        panel, spectrum = self._panel, self._mean_imputed
        if not len(panel.incomplete_columns):
            return 0
        ranks = np.arange(1, min(count, len(spectrum.components)) + 1)
        n_parameters = ranks * (panel.n_rows + self.n_columns - ranks)
        max_parameters = _MAX_PARAMETERS_PER_OBSERVATION * panel.observation_counts.sum()
        has_variance = spectrum.eigenvalues[: len(ranks)] > 1e-10 * spectrum.total_variance
        return int(np.count_nonzero((n_parameters <= max_parameters) & has_variance))

    def _solve_imputation(self, rank: int, max_iter: int, tol: float) -> FixedPointResult:
        """Impute with `rank` components. Long missing runs are initialized with fewer."""
        initial = self._mean_imputed
        if rank > 1 and self._has_long_runs:
            lower_rank = self._solve_imputation(2 * rank // 3, _INITIALIZATION_MAX_ITER, 0.0)
            initial = self._decompose_imputed(lower_rank, rank)
        return self._imputer.solve(initial, rank, max_iter=max_iter, tol=tol)

    def _decompose_imputed(
        self, solution: FixedPointResult | None, count: int, n_eigenvalues: int = 0
    ) -> Spectrum:
        """Decompose the panel as imputed by `solution`, or by the means for None."""
        imputed = self._imputer.impute(None if solution is None else solution.point)
        # Restandardizing amplifies the noise of sparse series, which the criteria (count=0)
        # would mistake for factors.
        weights = self._imputer.fixed_weights
        restandardize = weights is None and (count > 0 or self._nearly_complete)
        spectrum = compute_spectrum(
            imputed, count, standardize=restandardize, weights=weights, n_eigenvalues=n_eigenvalues
        )
        if solution is None:
            return spectrum
        return replace(spectrum, n_iter=solution.n_iter, converged=solution.converged)

    def _convert_to_spectrum(self, solution: FixedPointResult) -> Spectrum:
        """Return the solution's own components, which are those of the imputed panel."""
        axes = self._imputer.compute_axes(solution.point)
        total_variance = float(np.sum((axes.scale * axes.weights) ** 2))
        eigenvalues = axes.variances
        if self._nearly_complete:  # then the imputation barely changes the remaining eigenvalues
            remaining = self._mean_imputed.eigenvalues[len(eigenvalues) :]
            eigenvalues = np.append(eigenvalues, np.minimum(remaining, eigenvalues[-1]))
        return Spectrum(
            moments=Moments(axes.mean, axes.scale, self._panel.observation_counts),
            multipliers=axes.weights,
            eigenvalues=eigenvalues,
            components=flip_signs(axes.components),
            total_variance=total_variance,
            n_rows=self._panel.n_rows,
            n_iter=solution.n_iter,
            converged=solution.converged,
        )

    def _restore_input_units(self, spectrum: Spectrum, count: int) -> Spectrum:
        """Undo the standardization of `RaggedPanel`, and reinsert the constant columns."""
        observed, varying = self._panel.moments, self._panel.varying_columns
        observed_scale = observed.scale[varying]
        mean = observed.mean.copy()
        mean[varying] += observed_scale * spectrum.moments.mean
        scale, multipliers = np.zeros((2, len(mean)))
        scale[varying] = observed_scale * spectrum.moments.scale
        multipliers[varying] = spectrum.multipliers / observed_scale

        n_available = min(count, len(spectrum.components))
        components = np.zeros((count, len(mean)))
        components[:n_available, varying] = spectrum.components[:n_available]
        return replace(
            spectrum,
            moments=Moments(mean, scale, observed.counts),
            multipliers=multipliers,
            eigenvalues=np.append(spectrum.eigenvalues, np.zeros(count - n_available)),
            components=components,
        )


Decomposition = CompleteDecomposition | RaggedDecomposition


def decompose(
    X: Array,
    max_components: int,
    *,
    complete: bool,
    with_criteria: bool = False,
    standardize: Standardize = True,
    regularize: bool = True,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Decomposition:
    """Prepare X for `extract_components` up to `max_components`.

    `with_criteria` also prepares it for `evaluate_criteria`. Both methods require the result's
    `n_columns`, the number of nonconstant columns, to be at least 1.
    """
    n_eigenvalues = count_required_eigenvalues(max_components) if with_criteria else 0
    if complete:
        return CompleteDecomposition(
            X, max_components, n_eigenvalues=n_eigenvalues, standardize=bool(standardize)
        )
    return RaggedDecomposition(
        X,
        max_components,
        n_eigenvalues=n_eigenvalues,
        standardize=standardize,
        regularize=regularize,
        max_iter=max_iter,
        tol=tol,
    )


def _count_components(spectrum: Spectrum, variance_fraction: float) -> int:
    cumulative_fractions = spectrum.eigenvalues.cumsum() / spectrum.total_variance
    count = int(cumulative_fractions.searchsorted(variance_fraction, side="right")) + 1
    return min(count, len(spectrum.components))


def _evaluate_spectrum(spectrum: Spectrum, max_components: int) -> Criteria:
    return evaluate_criteria(
        spectrum.eigenvalues,
        spectrum.n_rows,
        spectrum.n_columns,
        max_components,
        total_variance=spectrum.total_variance,
    )
