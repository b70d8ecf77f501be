"""Factor analysis whose rotation is identified by heteroskedasticity."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Literal, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skhetfa._covariance.factor_covariance import FactorCovariance, check_dense
from skhetfa._covariance.forecaster import (
    MIN_OBSERVATIONS,
    CovarianceForecaster,
    HalfLives,
    InitialFactorModel,
)
from skhetfa._covariance.validation import detect_scale_mismatch
from skhetfa._decomposition.base import FactorTransformer
from skhetfa._decomposition.factor_analysis import fit_warnings
from skhetfa._decomposition.factor_analysis.component_input import (
    is_fitted_on_components,
    report_undefined_score,
)
from skhetfa._decomposition.factor_analysis.estimation import EstimationSpec, fit_stages
from skhetfa._decomposition.factor_analysis.filter_result import FilterResult, label_filter_result
from skhetfa._decomposition.factor_analysis.periods import (
    build_regime_windows,
    build_rolling_windows,
    check_period,
    warn_if_unsorted,
)
from skhetfa._decomposition.factor_analysis.solvers.local_covariances import Windows
from skhetfa._decomposition.factor_analysis.solvers.options import SolverOptions
from skhetfa._decomposition.factor_analysis.solvers.rotations import ROTATIONS, RotationName
from skhetfa._decomposition.factor_analysis.solvers.screening import mask_outliers
from skhetfa._decomposition.factor_analysis.solvers.second_stage import (
    RotatedModel,
    estimate_rotation_bias,
    sort_factors,
)
from skhetfa._decomposition.gaussian import GaussianLikelihoodMixin
from skhetfa._decomposition.selection.automatic_count import resolve_n_components
from skhetfa._decomposition.warm_start import match_previous_order, reindex_by_name
from skhetfa._linalg.arrays import Array
from skhetfa._stats.moments import compute_column_moments
from skhetfa._timeseries.calendar import locate_span
from skhetfa._timeseries.ordering import check_oldest_first
from skhetfa._utils.atomic_fit import atomic_fit
from skhetfa._utils.names import make_factor_names
from skhetfa._utils.panel import Panel, check_panel, describe_row
from skhetfa._utils.parameters import (
    Seed,
    check_count,
    check_flags,
    check_generator,
    check_option,
    check_positive,
)
from skhetfa._utils.typing import DateLike, Estimator, PanelLike, SeriesLike

Method = Literal["gmm", "likelihood"]
FirstStage = Literal["ml", "pca"]
ScoreMethod = Literal["gls", "regression"]

_NEW_SERIES_UNIQUENESS = 0.5  # initializes a series that the previous fit lacks, in a warm start


class HeteroskedasticFactorAnalysis(GaussianLikelihoodMixin, FactorTransformer):
    """Factor analysis whose rotation is identified by heteroskedasticity.

    Ordinary factor analysis identifies only the span of the factors. If their conditional
    variances are not proportional over time, exactly one rotation leaves them uncorrelated at
    every date [1]_. The model is::

        x[t] = mean + C' f[t] + e[t],    Cov(f[t]) diagonal, and the identity on average

    The idiosyncratic errors e are assumed uncorrelated across series. Read more in the
    :doc:`user guide </methods/heteroskedastic-factors>`.

    Parameters
    ----------
    n_components : int, selector or "auto", default="auto"
        The number of factors, or an estimator that has `n_components_` after `fit`. ``"auto"``
        uses the :doc:`automatic count </methods/counts>`, which keeps all the components from an
        earlier pipeline step. With as many factors as columns there is no idiosyncratic
        variance: the fit whitens and rotates.
    rotation : {"volatility", "market", "varimax", "quartimax", None}, default="volatility"
        ``"volatility"`` is the rotation of [1]_. ``"market"`` fixes the dominant factor, and
        identifies the others conditional on their time-varying betas on it. Only these two test
        identification. ``"varimax"`` and ``"quartimax"`` rotate the standardized loadings, without
        Kaiser's normalization. Pass None if only the span or the covariance matters.
    method : {"gmm", "likelihood"}, default="gmm"
        ``"gmm"`` is the two-stage estimator of [1]_: extract factors, then minimize their squared
        correlations in rolling windows. ``"likelihood"`` is initialized there, and estimates the
        loadings and the volatility paths jointly under Student's t distributions. It downweights
        outliers, so its variances can be below the sample's. It requires
        ``rotation="volatility"``, and uses `first_stage`, `aggregate` and `bartlett_lags` only
        for its initialization.
    first_stage : {"ml", "pca"}, default="ml"
        The factors to rotate: maximum-likelihood factors [2]_, or the principal components of the
        standardized series.
    period : int, str or "auto", default="auto"
        The number of rows per volatility period, or a pandas period such as ``"M"`` for a dated
        index. ``"auto"`` is 21 from 2,520 rows up, and proportional to the square root of the
        number of rows below that.
    window : int or "auto", default="auto"
        The number of periods per local covariance. ``"auto"`` is 6, or 2 for
        ``rotation="market"``. Windows advance by one period.
    bartlett_lags : int, default=2
        The number of lags w in each local covariance, with weights ``1 - j / (w + 1)``.
    aggregate : bool, default=False
        Fit the first stage on each period's sum divided by the square root of its length, for
        example for monthly loadings with daily volatility. Attributes keep the units of one row.
    scores : {"gls", "regression"}, default="gls"
        The output of `transform`: generalized least-squares (Bartlett) scores, or the factors'
        conditional means, which are shrunk toward 0. With ``first_stage="pca"``, ``"gls"`` weights
        the standardized series equally, and so returns rotated principal components.
    keep_means : bool, default=False
        If True, `transform` returns the factor portfolios' returns, ``X @ weights_.T``, as alphas
        and risk premia require. By default the factors have mean 0.
    warm_start : bool, default=False
        Add the previous fit to the initializations, and keep its factors' order and signs. Series
        are matched by name, so they may enter and leave. With ``n_init=1`` it replaces the
        first stage's initialization.
    n_init : int or "auto", default="auto"
        The number of initializations per stage. ``"auto"`` uses up to 12, prunes those that are
        not competitive, and uses one in the first stage if the residuals show no structure.
    max_iter : int, default=500
        The maximum number of iterations per stage.
    tol : float, default=1e-6
        The convergence tolerance on the mean log-likelihood per row.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the subspace iteration on wide panels, and of the rotation's initializations.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_series)
        The loadings on factors of unit variance, in the series' units. Factors are sorted by
        descending `explained_variance_ratio_`, and their standardized loadings have a positive
        sum. A constant series, or one with too few observations, has zero loadings.
    noise_variance_, mean_ : ndarray of shape (n_series,)
        Each series' average idiosyncratic variance, and its mean.
    weights_ : ndarray of shape (n_components_, n_series)
        The factor portfolios: the factors of complete rows are ``(X - mean_) @ weights_.T``.
    rotation_ : ndarray of shape (n_components_, n_components_)
        The orthogonal matrix O of the second stage, whose factors are the first stage's times O.
        ``method="likelihood"`` is initialized with it.
    local_variances_ : ndarray of shape (n_windows, n_components_)
        The factors' variances in each window or regime. Under ``"gmm"``, an empty window has 0.
    window_ends_ : Index of length n_windows
        The last row of each window, or the regimes' labels.
    pair_statistics_ : ndarray of shape (n_components_, n_components_)
        For each pair of factors, the statistic of
        :func:`~skhetfa.diagnostics.identification_test`; NaN for pairs that are not tested.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each factor's share of the variance of the standardized series.
    discarded_variance_ratio_ : ndarray
        The shares of the principal components beyond `n_components_`, from the correlations of
        pairwise complete observations. It is empty for more than 512 series.
    n_components_ : int
        The number of factors.
    selector_ : estimator or None
        The fitted selector, if `n_components` is one.
    n_iter_ : int
        The largest number of iterations of any stage.
    converged_ : bool
        Whether every stage reached `tol`.
    series_names_ : Index
        The column labels seen in `fit`, of any type.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        The column names seen in `fit`, if all were strings.

    See Also
    --------
    PCAFactorModel : Principal components, for when only the span matters.
    skhetfa.diagnostics.align_factors : Match the factors of two fits.

    References
    ----------
    .. [1] Makarov, I. and Papanikolaou, D. (2008). Sources of Systematic Risk. Working paper.
       https://ssrn.com/abstract=968229
    .. [2] Jöreskog, K. G. (1967). Some contributions to maximum likelihood factor analysis.
       Psychometrika, 32(4), 443-482.

    Examples
    --------
    >>> from skhetfa import HeteroskedasticFactorAnalysis
    >>> from skhetfa.datasets import make_heteroskedastic_factors
    >>> returns = make_heteroskedastic_factors(5000, 29, 3).data
    >>> model = HeteroskedasticFactorAnalysis().fit(returns)
    >>> model.transform(returns).shape
    (5000, 3)
    >>> list(model.summary().columns)
    ['factor1', 'factor2', 'factor3', 'R2']
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] | Estimator = "auto",
        *,
        rotation: RotationName | None = "volatility",
        method: Method = "gmm",
        first_stage: FirstStage = "ml",
        period: int | str = "auto",
        window: int | Literal["auto"] = "auto",
        bartlett_lags: int = 2,
        aggregate: bool = False,
        scores: ScoreMethod = "gls",
        keep_means: bool = False,
        warm_start: bool = False,
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 500,
        tol: float = 1e-6,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.rotation = rotation
        self.method = method
        self.first_stage = first_stage
        self.period = period
        self.window = window
        self.bartlett_lags = bartlett_lags
        self.aggregate = aggregate
        self.scores = scores
        self.keep_means = keep_means
        self.warm_start = warm_start
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    @atomic_fit
    def fit(
        self, X: PanelLike, y: SeriesLike | None = None, regimes: SeriesLike | None = None
    ) -> Self:
        """Fit the model to a panel.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            The panel in time order, with NaN for missing values.
        y : array-like, optional
            Its values are ignored. A y from `make_forecast_data` indicates whether X holds lags.
        regimes : array-like of shape (n_dates,), optional
            Each row's known volatility regime. The regimes then replace the windows, and `window`
            and `bartlett_lags` are not used.

        Returns
        -------
        self
        """
        options = self._validate_parameters()
        window_size = ROTATIONS[self.rotation].default_window
        if self.window != "auto":
            window_size = check_count(self.window, "window")
        previous_names = getattr(self, "series_names_", None) if self.warm_start else None
        panel = self._validate_training_panel(X, y)
        periods = check_period(self.period, panel.index)
        windows, self.window_ends_ = self._build_windows(panel, periods, window_size, regimes)
        n_factors, self.selector_ = resolve_n_components(self.n_components, X, panel)

        previous_factors = None
        if previous_names is not None:
            previous_factors = self._scorer(reindex_by_name(panel, previous_names), complete=False)
            uniquenesses = self._reindex_uniquenesses(previous_names, panel.columns)
            options = replace(options, initial_uniquenesses=uniquenesses)
        spec = EstimationSpec(
            periods,
            windows,
            ROTATIONS[self.rotation],
            options,
            use_pca=self.first_stage == "pca",
            aggregate=self.aggregate,
            use_joint_likelihood=self.method == "likelihood",
        )
        rotated = sort_factors(fit_stages(panel, n_factors, spec, previous_factors))
        if previous_factors is not None:
            factors = rotated.model.build_scorer()(panel.values, complete=panel.complete)
            rotated = rotated.rotate(match_previous_order(previous_factors, factors))
        self._store_attributes(rotated)
        self._input_is_components = is_fitted_on_components(rotated.model, panel)

        model, moments = rotated.model, rotated.model.moments
        if self.aggregate or self.first_stage == "pca":  # their scales are not the sample's
            moments = compute_column_moments(panel.values, complete=panel.complete)
        fit_warnings.warn_about_count(model, n_factors)
        outlier_columns = fit_warnings.warn_about_solution(model, panel, moments, self.max_iter)
        self._screened_model = self._refit_screened(panel, outlier_columns)
        if self.rotation == "market":
            fit_warnings.warn_about_market(model)
        fit_warnings.warn_about_rotation(rotated.pair_statistics, windows, window_size)
        return self

    def transform(self, X: PanelLike) -> Array:
        """Return the factor scores of each row, from its observed values.

        Factors that a row's observed series barely identify are shrunk toward their means. An
        empty row gives the means.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Observations of the series seen in `fit`, with NaN for missing values.

        Returns
        -------
        ndarray of shape (n_dates, n_components_)
        """
        panel = check_panel(self, X, reset=False)
        return self._scorer(panel.values, complete=panel.complete) + self._factor_means

    def inverse_transform(self, X: PanelLike) -> Array:
        """Return the mean plus the common component of each series, in the series' units.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_components_)
            Factors, as returned by `transform`.

        Returns
        -------
        ndarray of shape (n_dates, n_series)
        """
        return (self._validate_factors(X) - self._factor_means) @ self.components_ + self.mean_

    def score(
        self, X: PanelLike, y: SeriesLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean log-likelihood of the rows, as ``FactorAnalysis.score`` does.

        It is in the units of X, with missing values marginalized. It depends on the number of
        factors, but not on their rotation, so a search cannot tune `period` or `window` with it.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Observations of the series seen in `fit`, with NaN for missing values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_dates,), optional
            The rows' weights in the mean.

        Returns
        -------
        float
            NaN, with a warning, if the model was fitted on the components of an earlier pipeline
            step. A search then raises a TypeError, since it would compare densities of different
            dimensions. Use :func:`~skhetfa.diagnostics.score_leave_one_out` for such a pipeline.
        """
        check_is_fitted(self)
        if self._input_is_components:
            return report_undefined_score()
        return super().score(X, y, sample_weight)

    def summary(self) -> pd.DataFrame:
        """Return each series' correlation with each factor, and its R².

        The correlations are with the scores from `transform`, at the frequency of the first stage.
        R² is the communality: the share of the series' variance that is not idiosyncratic.

        Returns
        -------
        DataFrame of shape (n_series, n_components_ + 1)
        """
        check_is_fitted(self)
        model = self._model
        common_variances = np.sum(model.loadings**2, axis=0)
        variances = np.where(model.active, common_variances + model.uniquenesses, 1.0)
        weights = self.weights_ * model.moments.scale
        covariances = weights @ model.loadings.T @ model.loadings
        if not model.is_pca:  # principal components are uncorrelated with their residuals
            covariances += weights * model.uniquenesses
        score_variances = np.sum(covariances * weights, axis=1)
        correlations = covariances / np.sqrt(np.outer(score_variances, variances))
        return self._build_summary(correlations, common_variances / variances)

    def filter(self, X: PanelLike) -> FilterResult:
        """Estimate time-varying factors and variances, from the earlier rows only.

        The covariance filter (:doc:`/methods/risk`) starts from the fitted model, and updates the
        factor covariance, the loadings and the idiosyncratic covariance from X alone. Include
        the history before the rows of interest. Trading halts and price errors are treated as
        missing, with a warning.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in time order, of the frequency that `fit` saw. Missing values are NaN.

        Returns
        -------
        FilterResult
            `factors`, `factor_variances`, `noise_variances` and `log_likelihood`.

        Examples
        --------
        >>> from skhetfa import HeteroskedasticFactorAnalysis
        >>> from skhetfa.datasets import make_heteroskedastic_factors
        >>> X = make_heteroskedastic_factors().data
        >>> model = HeteroskedasticFactorAnalysis(4).fit(X[:2000])
        >>> bool(model.filter(X).log_likelihood[2000:].mean() > model.score(X[2000:]))
        True
        """
        panel, forecaster = self._prepare_forecaster(X, min_rows=1)
        result = FilterResult(*forecaster.compute_paths(panel))
        return label_filter_result(result, panel) if hasattr(X, "columns") else result

    def forecast_covariance(
        self, X: PanelLike, horizon: int = 1, *, cumulative: bool = False, factored: bool = False
    ) -> pd.DataFrame | Array | FactorCovariance:
        """Forecast the covariance of a row that comes after X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The history, as in `filter`. With no rows the forecast is the fitted covariance.
        horizon : int, default=1
            The single row to forecast, counted from the last row of X. As it grows, variances
            revert to their long-run levels; loadings are constant.
        cumulative : bool, default=False
            Forecast the covariance of the sum of the next `horizon` rows instead, as for a
            holding period. It includes the lagged covariances of asynchronous markets, and
            excludes regularly closed days.
        factored : bool, default=False
            Return loadings and variances, and form no N x N matrix.

        Returns
        -------
        DataFrame or array of shape (n_features, n_features), or FactorCovariance
            In the input's units, and labelled if X is a frame.

        Examples
        --------
        >>> from skhetfa import HeteroskedasticFactorAnalysis
        >>> from skhetfa.datasets import make_heteroskedastic_factors
        >>> X = make_heteroskedastic_factors().data
        >>> model = HeteroskedasticFactorAnalysis(4).fit(X)
        >>> model.forecast_covariance(X).shape
        (29, 29)
        >>> month = model.forecast_covariance(X, 21, cumulative=True, factored=True)
        >>> month.solve([1] * 29).shape
        (29,)
        """
        check_option(factored, "factored", (False, True))
        panel, forecaster = self._prepare_forecaster(X, min_rows=0)
        if not factored:
            check_dense(len(panel.columns))
        names = make_factor_names(len(self.components_))
        series = panel.columns if hasattr(X, "columns") else None
        forecast = forecaster.update(panel).forecast(horizon, cumulative, names, series)
        return forecast if factored else forecast.to_dense()

    def iter_covariances(
        self,
        X: PanelLike,
        horizon: int = 1,
        *,
        start: DateLike | None = None,
        cumulative: bool = False,
    ) -> Iterator[tuple[Hashable, FactorCovariance]]:
        """Iterate over the forecasts made before each row of X, in one pass.

        Row t gets ``forecast_covariance(X[:t], horizon, factored=True)``, so a portfolio built
        from it can be held over row t. Use this in a backtest, in place of a call for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `filter`.
        horizon, cumulative
            As in `forecast_covariance`.
        start : date or label, optional
            The first row to forecast. Earlier rows only update the filter.

        Returns
        -------
        iterator of (label, FactorCovariance)
            Each row's index label and forecast.

        Examples
        --------
        >>> from skhetfa import HeteroskedasticFactorAnalysis
        >>> from skhetfa.datasets import make_heteroskedastic_factors
        >>> X = make_heteroskedastic_factors().data
        >>> model = HeteroskedasticFactorAnalysis(4).fit(X[:"2008"])
        >>> import numpy as np
        >>> date, covariance = next(model.iter_covariances(X, start="2009"))
        >>> np.allclose(covariance.to_dense(), model.forecast_covariance(X[:"2008"]))
        True
        """
        panel, forecaster = self._prepare_forecaster(X, min_rows=1)
        first = locate_span(panel.index, start, None).start
        if first == len(panel.index):
            raise ValueError(
                f"start={start!r} is after X's last row, {describe_row(panel.index[-1])}. For the "
                "rows after X, use forecast_covariance."
            )
        names = make_factor_names(len(self.components_))
        series = panel.columns if hasattr(X, "columns") else None
        return forecaster.iter_forecasts(panel, first, horizon, cumulative, names, series)

    @property
    def components_bias_(self) -> Array:
        """The estimated bias of `components_`; 0 except for ``"gmm"`` with ``"volatility"``."""
        if not self._has_rotation_bias:
            return np.zeros_like(self.components_)
        return estimate_rotation_bias(self._rotated) * self._model.moments.scale

    @property
    def discarded_variance_ratio_(self) -> Array:
        """The variance shares of the principal components beyond `n_components_`."""
        check_is_fitted(self)
        if self._model.correlation is None:
            return np.empty(0)
        eigenvalues = np.linalg.eigvalsh(self._model.correlation.astype(float))[::-1]
        return np.maximum(eigenvalues[self.n_components_ :], 0.0) / len(eigenvalues)

    def _build_initial_model(self) -> InitialFactorModel:
        counts = self._model.moments.counts
        return InitialFactorModel(self.mean_, self.components_, self.noise_variance_, counts)

    def _refit_screened(self, panel: Panel, columns: list[int]) -> InitialFactorModel | None:
        """Return the filter's initial model, with `columns` refitted without their outliers."""
        if not columns:
            return None
        returns = mask_outliers(panel.values, columns)
        # A regression on posterior means is consistent; one on GLS scores is attenuated.
        factors = self._model.build_scorer(posterior=True)(returns, complete=False)
        return self._build_initial_model().refit_series(columns, returns, factors)

    def _prepare_forecaster(
        self, X: PanelLike, min_rows: int
    ) -> tuple[Panel, CovarianceForecaster]:
        panel = check_panel(self, X, reset=False, min_rows=min_rows, squared=True)
        check_oldest_first(panel.index, "X")
        model = self._screened_model or self._build_initial_model()
        is_short = len(panel.values) < MIN_OBSERVATIONS  # too few rows to set their own scale
        if is_short and (message := detect_scale_mismatch(panel.values, model.mean, model.scale)):
            raise ValueError(message)
        return panel, CovarianceForecaster(model, HalfLives())

    def _validate_parameters(self) -> SolverOptions:
        check_option(self.method, "method", get_args(Method))
        check_option(self.first_stage, "first_stage", get_args(FirstStage))
        check_option(self.scores, "scores", get_args(ScoreMethod))
        check_flags(self, "aggregate", "keep_means", "warm_start")
        check_option(self.rotation, "rotation", ROTATIONS)
        if self.method == "likelihood" and self.rotation != "volatility":
            raise ValueError(
                "method='likelihood' estimates the volatility rotation, so "
                f"rotation={self.rotation!r} requires method='gmm'."
            )
        check_count(self.bartlett_lags, "bartlett_lags", min_value=0)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = int(check_generator(seed).integers(2**31 - 1))
        return SolverOptions(
            n_init=None if self.n_init == "auto" else check_count(self.n_init, "n_init"),
            max_iter=check_count(self.max_iter, "max_iter"),
            tol=check_positive(self.tol, "tol"),
            seed=check_count(seed, "random_state", min_value=0),
        )

    def _build_windows(
        self, panel: Panel, periods: Windows, window_size: int, regimes: SeriesLike | None
    ) -> tuple[Windows, pd.Index]:
        """Return the windows of the second stage, and their labels."""
        if regimes is not None:
            return build_regime_windows(regimes, panel.index)
        if periods.order is None and ROTATIONS[self.rotation].uses_volatility:
            warn_if_unsorted(panel.index)
        return build_rolling_windows(periods, window_size, self.bartlett_lags, panel.index)

    def _reindex_uniquenesses(self, previous_names: pd.Index, names: pd.Index) -> Array:
        """Return the previous fit's uniquenesses for the series in `names`."""
        previous = pd.Series(self._model.uniquenesses, previous_names).where(self._model.active)
        return previous.reindex(names).fillna(_NEW_SERIES_UNIQUENESS).to_numpy()

    def _store_attributes(self, rotated: RotatedModel) -> None:
        """Set the fitted attributes, in the series' units."""
        model = rotated.model
        self._rotated, self._model = rotated, model
        self._scorer = model.build_scorer(posterior=self.scores == "regression")
        self._has_rotation_bias = (self.method, self.rotation) == ("gmm", "volatility")
        self.n_components_ = len(model.loadings)
        self.mean_ = model.moments.mean
        self.components_ = model.loadings * model.moments.scale
        self.noise_variance_ = model.uniquenesses * model.moments.scale**2
        self.weights_ = self._scorer.weights
        self._factor_means = self.keep_means * (self.weights_ @ self.mean_)
        variances = np.sum(model.loadings**2, axis=1)
        self.explained_variance_ratio_ = variances / (variances.sum() + model.uniquenesses.sum())
        self.rotation_ = rotated.rotation
        self.local_variances_ = np.maximum(rotated.covariances.diagonal(), 0.0)
        self.pair_statistics_ = rotated.pair_statistics
        self.n_iter_, self.converged_ = model.n_iter, model.converged
