"""The result of a backtest."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from skhetfa._backtest.benchmarks import BENCHMARKS, LAST_YEAR, NO_CHANGE
from skhetfa._backtest.comparison import compute_model_average, select_model
from skhetfa._backtest.intervals import Interval, Levels, list_bound_columns, list_intervals
from skhetfa._backtest.scores import compute_scores
from skhetfa._timeseries.spans import SpansLike


@dataclass(frozen=True, eq=False, repr=False)
class BacktestResult:
    """The forecasts of a :func:`backtest`.

    Attributes
    ----------
    forecasts : DataFrame
        One row for each forecast: ``model``, ``data``, ``target``, ``horizon``, ``origin``,
        ``date`` (when the outcome ends), ``actual`` and ``forecast``. Other columns are present
        only when they apply:

        - ``lower`` and ``upper`` or, for several levels, ``lower_90``, ``upper_90`` and so on.
        - ``n_factors``, ``factor_lags`` and ``ar_lags``: of an average, the largest in it.
        - ``outcome``, unless every outcome is a mean. With ``"change"``, ``forecast + base`` is
          the target's own rate.
        - ``delay``, the target's unpublished periods at the origin, and ``vintage``.
        - ``error``, which with ``on_error="record"`` says why a forecast is NaN.
    level : float, tuple of float or None
        The `level` of the backtest: the probability of each interval.
    benchmarks : DataFrame or None
        The same rows for the benchmarks ``"no change"``, ``"mean"`` and ``"last year"``.

    Examples
    --------
    >>> from skhetfa import DiffusionIndexRegressor, backtest, make_forecast_data
    >>> from skhetfa.datasets import make_macro_panel
    >>> macro = make_macro_panel(random_state=0)
    >>> data = make_forecast_data(macro.data, macro.target)
    >>> result = backtest(DiffusionIndexRegressor(), data, start="2019")
    >>> result.scores().columns[-3:].tolist()
    ['n', 'rmse', 'mae']
    """

    forecasts: pd.DataFrame
    level: Levels = None
    benchmarks: pd.DataFrame | None = None

    @property
    def intervals(self) -> tuple[Interval, ...]:
        """The ``level`` of each interval, and the names of its ``lower`` and ``upper`` columns."""
        return list_intervals(map(str, self.forecasts.columns), self.level)

    @property
    def no_change(self) -> pd.DataFrame | None:
        """The rows of the benchmark ``"no change"``."""
        if self.benchmarks is None:
            return None
        return select_model(self.benchmarks, NO_CHANGE).reset_index(drop=True)

    def scores(
        self, benchmark: Hashable | None = None, periods: SpansLike | None = None
    ) -> pd.DataFrame:
        """Compare the models, on the origins at which all have a forecast and an outcome.

        Parameters
        ----------
        benchmark : str, optional
            The model that the others are measured against, or else a naive forecast from the
            values published at each origin. ``"no change"`` repeats the target's last value, and
            ``"last year"`` its mean over the year up to that value. ``"mean"`` is the mean of the
            known outcomes within the backtest's `window`.
        periods : list of (start, end), or dict of them by name, optional
            Spans of origins to score separately. Both ends are included, and None is open.

        Returns
        -------
        DataFrame
            Indexed by ``model``, after whichever of ``data``, ``target``, ``horizon`` and
            ``period`` vary. It has ``n``, ``rmse``, ``mae`` and, with bounds, ``coverage``
            and ``interval_score``: the mean width plus ``2 / (1 - level)`` times the mean
            distance by which an outcome lies outside (Gneiting and Raftery, 2007). A
            benchmark adds ``relative_rmse``, ``r2_oos`` (one less the ratio of mean squared
            errors), and the statistics and p-values of two tests: Diebold-Mariano (``dm_``,
            two-sided) and Clark-West (``cw_``, one-sided, for a model that nests the benchmark).
            A positive statistic favors the model. They are NaN unless ``n`` exceeds the horizon.
        """
        rows = self.include_benchmarks([benchmark])
        return compute_scores(rows, benchmark=benchmark, periods=periods, intervals=self.intervals)

    def combine(self, models: Iterable[Hashable], name: Hashable | None = None) -> Self:
        """Add a model that averages the forecasts and bounds of others, with equal weights.

        Parameters
        ----------
        models : list of str
            Two or more of the models and benchmarks. The average is NaN where any of them is.
        name : str, optional
            The new model's name. By default their names, joined by ``" + "``.

        Returns
        -------
        BacktestResult
            A new result, with the average beside all the models.
        """
        names: list[Hashable] = [models] if isinstance(models, str) else list(models)
        bound_columns = list_bound_columns(self.intervals)
        rows = compute_model_average(self.include_benchmarks(names), names, name, bound_columns)
        return replace(self, forecasts=pd.concat([self.forecasts, rows], ignore_index=True))

    def include_benchmarks(self, names: Iterable[Hashable]) -> pd.DataFrame:
        """Return `forecasts` with the rows of some benchmarks appended.

        Parameters
        ----------
        names : list of str
            The benchmarks. Other names, and those that a model has too, are ignored.

        Returns
        -------
        DataFrame
        """
        models = set(self.forecasts["model"])
        missing = [
            name for name in dict.fromkeys(names) if name in BENCHMARKS and name not in models
        ]
        if not missing or self.benchmarks is None:
            return self.forecasts
        rows = {name: select_model(self.benchmarks, name) for name in missing}
        if LAST_YEAR in rows and rows[LAST_YEAR]["forecast"].isna().all():
            raise ValueError(
                "benchmark='last year' needs a panel with dates, and a published value of the "
                f"target; the first origin is {self.forecasts['origin'].iloc[0]}."
            )
        return pd.concat([self.forecasts, *rows.values()], ignore_index=True)

    def __repr__(self) -> str:
        models = self.forecasts["model"].unique().tolist()
        return f"BacktestResult({len(self.forecasts):,} forecasts by {models})"
