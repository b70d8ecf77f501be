"""Decide whether a refit may start from the previous estimate.

The likelihood has several local maxima. EM stays at the one where it starts, which after a
substantial change of the data can be far worse than that of a cold start. A refit is therefore
warm only while the panel is nearly that of the last cold start.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skhetfa._dynamic_factor.options import FitOptions
from skhetfa._dynamic_factor.solvers.posterior import Parameters
from skhetfa._dynamic_factor.validation import has_majority_overlap
from skhetfa._linalg.arrays import Array

# The rows that may be added or dropped: this count or this fraction, whichever is larger.
_MAX_CHANGED_ROWS, _MAX_CHANGED_FRACTION = 3, 0.02
_MAX_MOMENT_CHANGE = 0.1  # of a mean or a standard deviation, in standard deviations


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """The dates of a training panel, and the ``mean`` and ``scale`` of its varying series."""

    index: pd.Index
    moments: pd.DataFrame

    def is_close(self, other: "TrainingSummary") -> bool:
        """Return whether `other` has the same series, and nearly the same rows and moments."""
        is_comparable = self.index.dtype == other.index.dtype
        if not is_comparable or set(self.moments.index) != set(other.moments.index):
            return False
        n_changed = len(self.index) + len(other.index) - 2 * self.index.isin(other.index).sum()
        if n_changed > max(_MAX_CHANGED_ROWS, _MAX_CHANGED_FRACTION * len(self.index)):
            return False
        changes = (other.moments - self.moments).abs().max(axis=1) / self.moments["scale"]
        return bool(changes.max() <= _MAX_MOMENT_CHANGE)


@dataclass(frozen=True, eq=False)
class WarmStart:
    """What a refit can reuse. `mean_offsets` is indexed by the names of the modeled series."""

    parameters: Parameters
    mean_offsets: pd.Series
    row_weights: pd.Series
    automatic_count: int | None
    cold_start_summary: TrainingSummary

    def match_parameters(
        self, names: pd.Index, loading_mask: Array, options: FitOptions
    ) -> Parameters | None:
        """Return the parameters of the series `names`.

        Return None if most of those are new, or if `loading_mask` or `options` change the model.
        """
        if not has_majority_overlap(names, self.mean_offsets.index):
            return None
        indices = self.mean_offsets.index.get_indexer(names)
        is_known = indices >= 0
        parameters = replace(
            self.parameters,
            loadings=self.parameters.loadings[indices] * is_known[:, None],
            variances=np.where(is_known, self.parameters.variances[indices], 1.0),
            autocorrelations=self.parameters.autocorrelations[indices] * is_known,
        )
        has_same_structure = (
            parameters.loadings.shape == loading_mask.shape
            and not parameters.loadings[~loading_mask].any()
            and parameters.var.order == options.order
            and parameters.autocorrelations.any() == options.noise_ar
            and (parameters.degrees_of_freedom is not None) == options.robust
        )
        return parameters if has_same_structure else None
