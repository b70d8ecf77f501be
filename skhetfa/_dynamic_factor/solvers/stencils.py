"""Weighted sums of an array's rows at fixed offsets, as one sparse matrix product."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skhetfa._linalg.arrays import Array


@dataclass(frozen=True)
class Stencil:
    """At each origin, entry i adds ``weights[i] * x[origin + offsets[i]]`` to ``terms[i]``."""

    origins: Array
    terms: Array
    offsets: Array
    weights: Array


class StencilMap:
    """The linear map from an array of `n_rows` rows to the terms of several stencils.

    They share one matrix, because a product has a fixed cost above that of a small stencil.
    """

    def __init__(self, stencils: list[Stencil], n_rows: int) -> None:
        self._outputs: list[tuple[slice, int]] = []
        entries, start = [np.empty((3, 0))], 0
        for stencil in stencils:
            n_origins, n_terms = len(stencil.origins), int(stencil.terms.max()) + 1
            rows = start + n_terms * np.arange(n_origins)[:, None] + stencil.terms
            columns = stencil.origins[:, None] + stencil.offsets
            entries.append(np.reshape(np.broadcast_arrays(rows, columns, stencil.weights), (3, -1)))
            self._outputs.append((slice(start, start + n_origins * n_terms), n_origins))
            start += n_origins * n_terms
        rows, columns, weights = np.hstack(entries)
        self._matrix = sparse.csr_array(
            (weights, (rows.astype(int), columns.astype(int))), shape=(start, n_rows)
        )
        self._transpose = self._matrix.T

    def apply(self, x: Array) -> list[Array]:
        """Return an array for each stencil, with each origin's terms concatenated in a row."""
        terms = self._matrix @ x
        return [terms[rows].reshape(n_origins, -1) for rows, n_origins in self._outputs]

    def apply_transpose(self, terms: list[Array], n_columns: int) -> Array:
        """Apply the adjoint of `apply`, for an `x` of `n_columns` columns."""
        stacked = np.concatenate([np.empty(0), *terms], axis=None)
        return self._transpose @ stacked.reshape(-1, n_columns)
