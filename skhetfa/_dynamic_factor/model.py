"""A dynamic factor model of monthly and quarterly series with missing values, for nowcasting."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skhetfa._decomposition.base import FactorTransformer
from skhetfa._dynamic_factor import impulse_responses
from skhetfa._dynamic_factor.estimation import fit_model
from skhetfa._dynamic_factor.impulse_responses import Identification, ImpulseResponses
from skhetfa._dynamic_factor.inference import FittedModel
from skhetfa._dynamic_factor.news import compute_news
from skhetfa._dynamic_factor.options import check_fit_options
from skhetfa._dynamic_factor.results import FactorEstimates, PanelForecast, label_factors
from skhetfa._dynamic_factor.simulation import simulate_rows
from skhetfa._dynamic_factor.solvers.autoregression import Autoregression
from skhetfa._dynamic_factor.solvers.posterior import Parameters
from skhetfa._dynamic_factor.tracking import Groups, compute_nowcast_history, sort_vintage_names
from skhetfa._dynamic_factor.validation import build_dated_frame, reindex_to_fitted_columns
from skhetfa._dynamic_factor.warm_start import WarmStart
from skhetfa._linalg.arrays import Array
from skhetfa._timeseries.seasonality import Seasonal
from skhetfa._utils.atomic_fit import atomic_fit
from skhetfa._utils.panel import Panel, check_panel
from skhetfa._utils.parameters import Seed, check_count
from skhetfa._utils.typing import ColumnName, DateLike, Estimator, PanelLike


class DynamicFactorModel(FactorTransformer):
    """Nowcast and forecast a mixed-frequency panel with factors that follow a VAR.

    A monthly series is ``mean + loadings @ f[t]`` plus an idiosyncratic term. A quarterly growth
    rate loads on ``(f[t] + 2 f[t-1] + 3 f[t-2] + 2 f[t-3] + f[t-4]) / 3`` [2]_. The series must be
    stationary, and may have any pattern of missing values. Estimation is by the EM algorithm of
    [1]_. With ``robust=False`` the model is statsmodels' ``DynamicFactorMQ``, except for the
    idiosyncratic terms of quarterly series.

    `filter`, `smooth`, the forecasts and `news` match a DataFrame's columns by name, so they accept
    other vintages. An absent series is treated as unpublished.

    Read more in :doc:`/howto/nowcasting` and :doc:`/methods/dynamic-factors`.

    Parameters
    ----------
    n_components : int, selector or "auto", default="auto"
        The number of global factors, on which every series loads. With `blocks` it may be 0.
        ``"auto"`` is a count of `BaiNgSelector` on the monthly series, up to 6 and to one per ten
        quarters of quarterly data, minus the number of blocks.
    order : int, default=3
        The number of lags of the VAR, which all factors share.
    quarterly : list of column names, optional
        The quarter-on-quarter growth rates, each with its values in the last months of the
        quarters and NaN elsewhere. The panel must then be monthly. For an array, column positions.
    blocks : mapping from a name to a list of columns, optional
        Each block adds one factor, on which only its series load. Blocks may overlap, and a group
        that is listed under two names gets two factors.
    noise_ar : bool, default=True
        Whether each idiosyncratic term is an AR(1) at its series' frequency, or white noise.
    robust : bool, default=True
        Use Student's t errors with a volatility for each period, so that volatile periods weigh
        less on the parameters, and isolated outliers little on the factors. It adds a prior on the
        idiosyncratic terms and downweights near duplicates. False is Gaussian maximum likelihood.
    seasonal : bool or "auto", default="auto"
        Whether to subtract calendar-month (or quarter) means in `fit`, and add them to forecasts.
        On monthly or quarterly dates, ``"auto"`` does so where an F test finds seasonality.
    warm_start : bool, default=False
        Keep the previous fit's factor order and signs. Also initialize from it if X has the series
        of the last cold start, with at most 2% (or three) of the rows added or dropped.
    max_iter : int, default=500
        The maximum number of EM iterations.
    tol : float or "auto", default="auto"
        EM stops when an iteration raises the log-likelihood by less than this per observed value.
        ``"auto"`` is 1e-4 with `robust`, and otherwise 1e-5.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_series)
        The loadings in the series' units, on the global factors and then the blocks'. Factors have
        variance 1 (with `robust`, in a period of weight 1); global ones are uncorrelated. A series
        that is constant or has under two observations per parameter has loadings of 0.
    mean_, scale_ : ndarray of shape (n_series,)
        Each series' mean and standard deviation; with `robust`, outliers are downweighted. The
        mean is NaN for a series with under two observations. Both are of the adjusted series.
    seasonal_series_ : list
        The names of the series that are seasonally adjusted.
    seasonal_means_ : ndarray of shape (12, n_series)
        Each calendar month's deviation from `mean_`, from January. It is 0 for the other series.
    series_weights_ : ndarray of shape (n_series,)
        Each series' weight in the log-likelihood: with `robust`, about 1 / m for each of m copies.
    noise_variance_, noise_ar_ : ndarray of shape (n_series,)
        Each idiosyncratic term's variance (with `robust`, its squared scale) and autocorrelation.
    transition_ : ndarray of shape (order, n_components_, n_components_)
        The coefficient matrices of the VAR, from lag 1. The VAR is always stationary.
    shock_covariance_ : ndarray of shape (n_components_, n_components_)
        The covariance of the VAR's shocks.
    degrees_of_freedom_ : float or None
        The degrees of freedom of the row weights, if `robust`. Fewer mean more variable volatility.
    row_weights_ : Series
        The weight of each training row: the inverse of its relative variance.
    log_likelihood_ : float
        The log-likelihood of the training panel in its own units. With `robust` it is EM's
        objective: a lower bound, with the series weights and the prior.
    log_likelihood_path_ : ndarray
        Its value after each accepted EM step, which never decreases.
    n_components_ : int
        The number of factors, including those of the blocks.
    n_iter_ : int
        The number of EM iterations.
    converged_ : bool
        Whether EM reached `tol`.
    n_features_in_ : int
        The number of series seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they were all strings.

    See Also
    --------
    DiffusionIndexRegressor : Forecasts by regression on principal components.

    References
    ----------
    .. [1] Bańbura, M. and Modugno, M. (2014). Maximum likelihood estimation of factor models on
       datasets with arbitrary pattern of missing data. *Journal of Applied Econometrics*, 29(1).
    .. [2] Mariano, R. S. and Murasawa, Y. (2003). A new coincident index of business cycles based
       on monthly and quarterly series. *Journal of Applied Econometrics*, 18(4).

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skhetfa import DynamicFactorModel
    >>> rng = np.random.default_rng(0)
    >>> cycle = np.convolve(rng.normal(size=200), 0.7 ** np.arange(20))[:200]
    >>> months = pd.period_range(end="2026-02", periods=200, freq="M")
    >>> panel = pd.DataFrame(cycle[:, None] + rng.normal(size=(200, 6)), months, list("abcdef"))
    >>> growth = np.convolve(cycle, [1, 2, 3, 2, 1])[:200] / 3 + rng.normal(size=200)
    >>> panel["gdp"] = np.where(months.month % 3 == 0, growth, np.nan)
    >>> model = DynamicFactorModel(quarterly=["gdp"]).fit(panel)
    >>> nowcast = model.forecast(panel).mean.loc["2026-03", "gdp"]
    >>> news = model.news(panel[:"2026-01"], panel, series="gdp", date="2026Q1")
    >>> bool(np.isclose(news.attrs["before"] + news["impact"].sum(), nowcast))
    True
    """

    backtest_input = "panel"
    _warm_start: WarmStart

    def __init__(
        self,
        n_components: int | Literal["auto"] | Estimator = "auto",
        *,
        order: int = 3,
        quarterly: Sequence[ColumnName] | None = None,
        blocks: Mapping[Hashable, Sequence[ColumnName]] | None = None,
        noise_ar: bool = True,
        robust: bool = True,
        seasonal: Seasonal = "auto",
        warm_start: bool = False,
        max_iter: int = 500,
        tol: float | Literal["auto"] = "auto",
    ) -> None:
        self.n_components = n_components
        self.order = order
        self.quarterly = quarterly
        self.blocks = blocks
        self.noise_ar = noise_ar
        self.robust = robust
        self.seasonal = seasonal
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.tol = tol

    @atomic_fit
    def fit(self, X: PanelLike, y: None = None) -> Self:
        """Fit the model to a panel of stationary series.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Consecutive dates, oldest first, with NaN for missing values. Targets are columns of X.
        y : ignored

        Returns
        -------
        self
        """
        options, previous = check_fit_options(self), None
        if self.warm_start and hasattr(self, "components_"):
            previous = replace(self._warm_start, parameters=self._build_model().parameters)
        panel = self._validate_training_panel(X, y, check_overlap=False)
        result = fit_model(panel, options, previous)

        self._standardizer = standardizer = result.standardizer
        self.mean_, self.scale_ = standardizer.mean, standardizer.scale
        self.seasonal_means_ = standardizer.seasonal_means
        self.seasonal_series_ = standardizer.seasonal_series
        self.series_weights_ = standardizer.redundancy.weights
        self._set_parameters(result.parameters)
        self.row_weights_ = result.warm_start.row_weights.rename("weight")
        self.log_likelihood_path_ = result.log_likelihood_path
        self.log_likelihood_ = float(result.log_likelihood_path[-1])
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self._block_names, self._warm_start = result.block_names, result.warm_start
        self._factor_correlations = result.factor_correlations
        return self

    def transform(self, X: PanelLike) -> Array:
        """Return each row's factors, given only that row's monthly series.

        `filter` and `smooth` also use the other rows, and are more precise.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Rows in any order, with NaN for missing values.

        Returns
        -------
        ndarray of shape (n_dates, n_components_)
        """
        return self._build_model().estimate_row_factors(self._validate_panel(X))

    def filter(self, X: PanelLike, *, return_std: bool = False) -> FactorEstimates:
        """Return each row's factors, given that row and the earlier rows.

        The parameters are those of `fit`. For real-time factors, fit on earlier rows only.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Consecutive dates, oldest first, with NaN for missing values.
        return_std : bool, default=False
            Whether to also return the factors' standard deviations.

        Returns
        -------
        DataFrame of shape (n_dates, n_components_), or two of them
        """
        frame, names = self._validate_frame(X), self.get_feature_names_out()
        moments = self._build_model().filter_factors(frame)
        return label_factors(moments, frame.index, names, return_std=return_std)

    def smooth(self, X: PanelLike, *, return_std: bool = False) -> FactorEstimates:
        """Return each row's factors, given the whole panel.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Consecutive dates, oldest first, with NaN for missing values.
        return_std : bool, default=False
            Whether to also return the factors' standard deviations.

        Returns
        -------
        DataFrame of shape (n_dates, n_components_), or two of them
        """
        frame, names = self._validate_frame(X), self.get_feature_names_out()
        moments = self._build_model().smooth_factors(frame)
        return label_factors(moments, frame.index, names, return_std=return_std)

    def forecast(
        self, X: PanelLike, steps: int = 3, *, scenario: pd.DataFrame | pd.Series | None = None
    ) -> PanelForecast:
        """Predict the panel's missing values and its next `steps` rows.

        Between quarter ends, a quarterly column holds the growth of the last three months over
        the preceding three, seasonally adjusted. Standard deviations exclude parameter uncertainty.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Consecutive dates, oldest first, with NaN for unpublished values.
        steps : int, default=3
            The number of future rows. Three always reach the end of the current quarter.
        scenario : DataFrame, optional
            Assumed values of some series, in the units of X, at future dates or at missing values
            of X. They are never treated as outliers. The result is a conditional forecast, not a
            causal effect, and extends to the scenario's last date if that is after `steps` rows.

        Returns
        -------
        PanelForecast
            `mean` and `std`, each of shape (n_dates + steps, n_series).
        """
        frame = self._validate_frame(X)
        return self._build_model().condition_for_panel(frame, steps, scenario).compute_forecast()

    def forecast_total(
        self, X: PanelLike, series: ColumnName, steps: Sequence[int]
    ) -> tuple[float, float]:
        """Return the mean and the standard deviation of one series' sum over some rows.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Consecutive dates, oldest first, with NaN for unpublished values.
        series : hashable
            The column's name, or its position in an array.
        steps : sequence of int
            The rows, relative to the last of X: 0 is that row, and ``range(1, 13)`` the next year.
            Of several rows of a quarterly series, only those that end a quarter are summed.

        Returns
        -------
        mean, std : float
        """
        frame = self._validate_frame(X)
        conditioned, column, rows = self._build_model().condition_for_series(frame, series, steps)
        total = conditioned.compute_total(column, rows)
        return total.mean, total.variance**0.5

    def forecast_joint(
        self, X: PanelLike, series: ColumnName, steps: Sequence[int]
    ) -> tuple[Array, Array]:
        """Return the means and the covariance matrix of one series' values in some rows.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Consecutive dates, oldest first, with NaN for unpublished values.
        series : hashable
            The column's name, or its position in an array.
        steps : sequence of int
            The rows, as in `forecast_total`.

        Returns
        -------
        mean : ndarray of shape (n_rows,)
        covariance : ndarray of shape (n_rows, n_rows)
        """
        frame = self._validate_frame(X)
        conditioned, column, rows = self._build_model().condition_for_series(frame, series, steps)
        return conditioned.compute_joint(column, rows)

    def news(
        self, before: PanelLike, after: PanelLike, series: ColumnName, date: DateLike | None = None
    ) -> pd.DataFrame:
        """Decompose the change in one forecast between two vintages by data release.

        A release's impact is its weight times its surprise (Bańbura and Modugno, 2014). Both
        vintages use the same parameters.

        Parameters
        ----------
        before, after : array-like of shape (n_dates, n_series)
            The older and the newer vintage. `after` may have more rows.
        series : hashable
            The target series.
        date : str, date or int, optional
            The target date, such as ``"2026-03"`` or ``"2026Q1"``, or the row of an array. The
            default is the period after the series' last observation in `before`.

        Returns
        -------
        DataFrame
            A row for each new observation, indexed by its series, with `date`, `actual`,
            `expected`, `surprise`, `weight` and `impact`. Two more rows have only an impact:
            ``"revisions"`` for earlier observations that changed or were withdrawn, and
            ``"remainder"`` for the change in their robustness weights. The impacts sum to
            ``attrs["after"] - attrs["before"]``.
        """
        vintages = self._validate_frame(before, "before"), self._validate_frame(after, "after")
        model = self._build_model()
        column, rows_per_period = model.find_target(series)
        return compute_news(model.condition, *vintages, column, date, rows_per_period)

    def track_nowcast(
        self,
        vintages: Mapping[Hashable, PanelLike],
        series: ColumnName,
        date: DateLike | None = None,
        *,
        groups: Groups | None = None,
    ) -> pd.DataFrame:
        """Return a nowcast at each vintage, and the impacts of the releases since the previous one.

        All vintages use the same parameters. See :doc:`/howto/briefing`.

        Parameters
        ----------
        vintages : dict of array-like of shape (n_dates, n_series)
            The panels by name, oldest first. Names that are all ISO dates are sorted.
        series : hashable
            The target series.
        date : str, date or int, optional
            The target date, as in `news`. The default is the period after the series' last
            observation in each vintage, so the target changes when it is published.
        groups : mapping or Series, optional
            Each series' group, by which impacts are summed. A series without one is its own group.

        Returns
        -------
        DataFrame
            A row for each vintage: ``nowcast``, ``std``, the impact of each series or group, and
            the ``revisions`` and ``remainder`` of `news`. Impacts sum to the change in the nowcast,
            and are NaN in a target's first vintage. ``attrs["dates"]`` has each vintage's target.
        """
        frames = {
            name: self._validate_frame(vintages[name], f"vintages[{name!r}]")
            for name in sort_vintage_names(vintages)
        }
        model = self._build_model()
        column, rows_per_period = model.find_target(series)
        return compute_nowcast_history(
            model.condition, frames, column, date, rows_per_period, groups
        )

    def simulate(
        self,
        X: PanelLike,
        steps: int = 12,
        n_paths: int = 1000,
        *,
        scenario: pd.DataFrame | pd.Series | None = None,
        random_state: Seed = 0,
    ) -> Array:
        """Draw the `steps` rows after the panel, jointly across rows and series.

        Draws are Gaussian with the `mean` and `std` of `forecast`, and NaN where either is.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Consecutive dates, oldest first, with NaN for unpublished values.
        steps : int, default=12
            The number of future rows.
        n_paths : int, default=1000
            The number of draws.
        scenario : DataFrame, optional
            Assumed values, as in `forecast`. Every path has them.
        random_state : int, Generator, RandomState or None, default=0
            The seed.

        Returns
        -------
        ndarray of shape (n_paths, steps, n_series)
            The series are in the order seen in `fit`.
        """
        frame, steps = self._validate_frame(X), check_count(steps, "steps")
        conditioned = self._build_model().condition_for_panel(frame, steps, scenario)
        return simulate_rows(conditioned, len(frame) + np.arange(steps), n_paths, random_state)

    def estimate_impulse_responses(
        self,
        X: PanelLike,
        horizon: int = 24,
        *,
        identification: Identification = "volatility",
        cumulative: bool = False,
        level: float = 0.9,
        n_draws: int = 200,
        period: int = 6,
        window: int = 6,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> ImpulseResponses:
        """Identify the VAR's structural shocks, and estimate every series' response to each.

        See :doc:`/methods/impulse-responses` for the assumptions and the bootstrap.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            The panel passed to `fit`.
        horizon : int, default=24
            The last horizon, in rows. Horizon 0 is the row of the shock.
        identification : "volatility" or list of column names, default="volatility"
            ``"volatility"`` finds the shocks that are uncorrelated within every window (Makarov
            and Papanikolaou, 2008). A list is a recursive ordering of at most one series for each
            factor: on impact, none responds to the shocks named after later ones.
        cumulative : bool, default=False
            Sum the responses over each series' own periods, which converts growth rates to levels.
        level : float, default=0.9
            The coverage probability of the pointwise bands.
        n_draws : int, default=200
            The number of bootstrap replications. 0 skips the bands.
        period, window : int, default=6
            A volatility window is `window` periods of `period` rows, and advances by one period.
            The bootstrap resamples blocks of whole periods.
        random_state : int, Generator, RandomState or None, default=0
            The bootstrap's seed. The draws do not depend on `n_jobs`.
        n_jobs : int, optional
            The number of joblib workers.
        progress : bool, default=False
            Show a progress bar. It needs the ``progress`` extra.

        Returns
        -------
        ImpulseResponses

        Warns
        -----
        IdentificationWarning
            If heteroskedasticity does not identify a pair of shocks. The message names them.
        """
        panel = self._build_model().condition(self._validate_frame(X))
        spec = impulse_responses.build_response_spec(
            panel, horizon, identification, cumulative=cumulative, period=period, window=window
        )
        options = impulse_responses.BootstrapOptions(level, n_draws, random_state, n_jobs, progress)
        return impulse_responses.compute_impulse_responses(panel, spec, options)

    def summary(self) -> pd.DataFrame:
        """Return each series' correlation with each smoothed factor, and its R² on all of them.

        These are statistics of the training panel, after any seasonal adjustment. A quarterly
        series is compared with the factors' quarterly aggregates. One without loadings has 0.

        Returns
        -------
        DataFrame of shape (n_series, n_components_ + 1)
        """
        check_is_fitted(self)
        table = np.zeros((self.n_features_in_, self.n_components_ + 1))
        table[self._standardizer.is_modeled] = self._factor_correlations
        return pd.DataFrame(table, self.series_names_, [*self.get_feature_names_out(), "R2"])

    def score(self, X: PanelLike, y: None = None) -> float:
        """Return the log-likelihood per row of the panel, in its own units.

        With `robust` it is a variational lower bound, without the prior and the series weights.
        The panel starts from the stationary distribution, so cross-validation folds must be
        contiguous: use ``TimeSeriesSplit``.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Consecutive dates, oldest first, with NaN for missing values.
        y : ignored

        Returns
        -------
        float
        """
        panel = self._validate_panel(X)
        frame = build_dated_frame(panel, self.series_names_, self._standardizer.quarterly)
        return self._build_model().compute_log_likelihood(frame) / len(frame)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the factors' names.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of str
            ``factor1``, ``factor2`` and so on for the global factors, then the blocks' names.
        """
        names = super().get_feature_names_out(input_features)
        names[len(names) - len(self._block_names) :] = self._block_names
        return names

    def _set_parameters(self, parameters: Parameters) -> None:
        """Store the solvers' parameters as fitted attributes, in the series' units."""
        is_modeled, k = self._standardizer.is_modeled, parameters.loadings.shape[1]
        self.n_components_ = k
        self.components_ = np.zeros((k, len(is_modeled)))
        self.components_[:, is_modeled] = parameters.loadings.T * self.scale_[is_modeled]
        self.noise_variance_, self.noise_ar_ = self.scale_**2, np.zeros(len(is_modeled))
        self.noise_variance_[is_modeled] *= parameters.variances
        self.noise_ar_[is_modeled] = parameters.autocorrelations
        self.transition_ = parameters.var.coefficients.reshape(k, -1, k).swapaxes(0, 1)[::-1].copy()
        self.shock_covariance_ = parameters.var.covariance
        self.degrees_of_freedom_ = parameters.degrees_of_freedom

    def _build_model(self) -> FittedModel:
        """Return the model that the fitted attributes define, inverting `_set_parameters`."""
        check_is_fitted(self)
        is_modeled = self._standardizer.is_modeled
        scale = self.scale_[is_modeled]
        parameters = Parameters(
            loadings=(self.components_[:, is_modeled] / scale).T,
            variances=self.noise_variance_[is_modeled] / scale**2,
            autocorrelations=self.noise_ar_[is_modeled],
            var=Autoregression(np.hstack(list(self.transition_[::-1])), self.shock_covariance_),
            degrees_of_freedom=self.degrees_of_freedom_,
        )
        return FittedModel(self._standardizer, parameters)

    def _validate_panel(self, X: PanelLike, name: str = "X") -> Panel:
        panel = check_panel(self, X, reset=False, squared=True)
        self._standardizer.check_units(panel, name)
        return panel

    def _validate_frame(self, X: PanelLike, name: str = "X") -> pd.DataFrame:
        """Return a vintage as a dated frame with the columns seen in `fit`."""
        check_is_fitted(self)
        panel = self._validate_panel(reindex_to_fitted_columns(X, self.series_names_, name), name)
        frame = build_dated_frame(panel, self.series_names_, self._standardizer.quarterly, name)
        self._standardizer.warn_if_out_of_range(frame, name)
        return frame
