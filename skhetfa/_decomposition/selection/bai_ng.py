"""The number of factors, by the criteria of Bai and Ng (2002) and their successors."""

from typing import Literal

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skhetfa._decomposition.pca.base import ComponentTransformer, warn_unless_converged
from skhetfa._decomposition.selection.automatic_count import (
    evaluate_panel,
    select_automatic_count,
    warn_if_limit_binds,
    warn_if_noise_free,
)
from skhetfa._decomposition.selection.solvers.abc_criterion import (
    PENALTY_MULTIPLIERS,
    evaluate_abc_criterion,
)
from skhetfa._decomposition.selection.solvers.criteria import (
    CRITERIA,
    DEFAULT_MAX_COMPONENTS,
    CriterionName,
)
from skhetfa._decomposition.validation import check_component_count
from skhetfa._linalg.arrays import Array
from skhetfa._utils.panel import Panel
from skhetfa._utils.parameters import check_count, check_flags, check_option
from skhetfa._utils.typing import PanelLike

_CRITERION_INDEX = pd.Index(CRITERIA, name="criterion")


class BaiNgSelector(ComponentTransformer):
    """Select the number of factors, and return that many principal components.

    Twelve criteria are computed from one spectrum. Use the selector as a step of a pipeline,
    or as the `n_components` of a factor model. Its `score` is that of `PCAFactorModel` with the
    selected count, so a search can compare the criteria without a target.

    Read more in the :doc:`user guide </howto/choosing-the-count>`.

    Parameters
    ----------
    criterion : str, default="IC2"
        The criterion that sets `n_components_`:

        - ``"PC1"``, ``"PC2"``, ``"PC3"``, ``"IC1"``, ``"IC2"``, ``"IC3"``, ``"AIC3"`` and
          ``"BIC3"`` minimize a penalized residual variance (Bai and Ng, 2002).
        - ``"Onatski"`` counts the eigenvalues above the edge of the noise spectrum (Onatski, 2006).
        - ``"ED"`` finds the last significant difference between eigenvalues (Onatski, 2010).
        - ``"ER"`` and ``"GR"`` maximize the ratio of successive eigenvalues, or of their
          growth rates (Ahn and Horenstein, 2013).
        - ``"ABC"`` scales the penalty until subsets of the series agree on a count (Alessi,
          Barigozzi and Capasso, 2010). It decomposes each subset, so it is computed only if chosen.
        - ``"auto"`` is the factor models' default, and ignores extreme rows. On up to 50 series it
          is the count of factor analysis by a penalized likelihood. On more it is IC2, with
          `max_components` doubled for as long as it binds.
    max_components : int, default=8
        The largest count considered. `fit` warns if the criterion selects it, or if the
        eigenvalues drop sharply beyond it. If this many components would leave no residual, half
        the panel's rank is used instead.
    min_components : int, default=1
        The lower bound of `n_components_`, so that a pipeline still runs on pure noise.
    standardize : bool, default=True
        Divide each series by its standard deviation. Series are always centered.

    Attributes
    ----------
    n_components_ : int
        The count of `criterion`, or `min_components` if that is larger.
    selections_ : Series
        The count that each criterion selects, which may be 0.
    criteria_ : DataFrame
        Each criterion's value at each count from 0 to `max_components_`.
    stability_ : DataFrame or None
        For ``"ABC"``, the full panel's ``count`` at each multiple of the penalty, and the
        ``variance`` of the subsets' counts.
    eigenvalues_ : ndarray
        The eigenvalues of X'X/(NT) in decreasing order, for the centered or standardized X.
        Beyond 2,000 rows and series, only the leading ones that the criteria read.
    noise_variance_ : float or ndarray of shape (n_series,)
        The idiosyncratic variance of probabilistic PCA, in the series' units. It is one float, as
        in ``PCA``, if ``standardize=False``, and otherwise proportional to each series' variance.
    mean_ : ndarray of shape (n_series,)
        Each series' mean, including its imputed values.
    max_components_ : int
        The largest count that was considered.
    n_features_in_ : int
        The number of series seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they were all strings.

    See Also
    --------
    PCAFactorModel : The same components, with their loadings and weights.
    FactorCountCV : The count by cross-validation.

    Notes
    -----
    Missing values are imputed by EM with as many components as IC2 selects, as in McCracken and
    Ng (2016), or as Onatski's criterion selects under 20 series. So `selections_` is the same for
    each `criterion`. N and T exclude constant columns and empty rows.

    References
    ----------
    Bai, J. and Ng, S. (2002). Determining the number of factors in approximate factor models.
    *Econometrica*, 70(1), 191-221.

    Alessi, L., Barigozzi, M. and Capasso, M. (2010). Improved penalization for determining the
    number of factors in approximate factor models. *Statistics & Probability Letters*, 80,
    1806-1813.

    Onatski, A. (2006). Determining the number of factors from empirical distribution of
    eigenvalues. Working paper, Columbia University.

    Onatski, A. (2010). Determining the number of factors from empirical distribution of
    eigenvalues. *The Review of Economics and Statistics*, 92(4), 1004-1016.

    Ahn, S. C. and Horenstein, A. R. (2013). Eigenvalue ratio test for the number of factors.
    *Econometrica*, 81(3), 1203-1227.

    Examples
    --------
    >>> import numpy as np
    >>> from skhetfa import BaiNgSelector
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 60)) + rng.normal(size=(200, 60))
    >>> selector = BaiNgSelector("IC2", standardize=False).fit(X)
    >>> selector.n_components_
    3
    >>> selector.selections_[["BIC3", "Onatski", "ER"]].tolist()
    [3, 3, 3]
    >>> selector.transform(X).shape
    (200, 3)
    """

    standardize: bool

    def __init__(
        self,
        criterion: CriterionName | Literal["ABC", "auto"] = "IC2",
        *,
        max_components: int = DEFAULT_MAX_COMPONENTS,
        min_components: int = 1,
        standardize: bool = True,
    ) -> None:
        self.criterion = criterion
        self.max_components = max_components
        self.min_components = min_components
        self.standardize = standardize

    # The two tables are built lazily, as a backtest refits hundreds of times and reads neither.
    @property
    def selections_(self) -> pd.Series:
        """The count that each criterion selects."""
        check_is_fitted(self)
        counts: dict[str, int] = {name: self._criteria.select_count(name) for name in CRITERIA}
        if self._abc_values is not None:
            counts["ABC"] = int(self._abc_values.argmin())
        return pd.Series(counts, name="n_components").rename_axis("criterion")

    @property
    def criteria_(self) -> pd.DataFrame:
        """Each criterion's value at each count."""
        check_is_fitted(self)
        counts = pd.RangeIndex(self.max_components_ + 1, name="n_components")
        table = pd.DataFrame(self._criteria.values.T, counts, _CRITERION_INDEX.view(), copy=False)
        if self._abc_values is not None:
            table["ABC"] = pd.Series(self._abc_values)
        return table

    def _fit_panel(self, X: PanelLike, panel: Panel) -> None:
        check_option(self.criterion, "criterion", (*CRITERIA, "ABC", "auto"))
        check_flags(self, "standardize")
        max_count = check_count(self.max_components, "max_components")
        min_count = check_count(
            self.min_components, "min_components", min_value=0, max_value=max_count
        )
        check_component_count(min_count, panel, "min_components")

        count, evaluated = 0, None
        if self.criterion == "auto":
            count, evaluated = select_automatic_count(
                panel, "IC2", max_count, standardize=self.standardize
            )
        decomposition, criteria = evaluated or evaluate_panel(
            panel, max(max_count, count), standardize=self.standardize
        )
        self.stability_: pd.DataFrame | None = None
        self._abc_values: Array | None = None
        if self.criterion != "auto":
            if self.criterion == "ABC":
                count = self._fit_abc_criterion(panel, criteria.max_components)
            else:
                count = criteria.select_count(self.criterion)
            warn_if_limit_binds(criteria, self.criterion, count, max_count)
        elif self.standardize:
            warn_if_noise_free(criteria, count)
        self._criteria, self.max_components_ = criteria, criteria.max_components
        self.eigenvalues_ = criteria.eigenvalues[1:].copy()
        self._store_spectrum(decomposition.extract_components(max(count, min_count)))
        warn_unless_converged(
            self._spectrum, "Lower max_components, or drop the series with the fewest observations."
        )

    def _fit_abc_criterion(self, panel: Panel, max_count: int) -> int:
        """Store the tables of the ABC criterion, and return its count."""
        result = evaluate_abc_criterion(
            panel.values, max_count, complete=panel.complete, standardize=self.standardize
        )
        self._abc_values = result.values[: max_count + 1]
        self.stability_ = pd.DataFrame(
            {"count": result.counts[-1], "variance": result.counts.var(axis=0)},
            index=pd.Index(PENALTY_MULTIPLIERS, name="multiple", copy=True),
        )
        return int(self._abc_values.argmin())
