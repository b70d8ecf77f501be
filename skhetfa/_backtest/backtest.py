"""Forecast from each past origin with the information available then, or from the latest one."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from skhetfa._backtest.benchmarks import build_benchmark_table
from skhetfa._backtest.forecasters import make_forecaster
from skhetfa._backtest.forecasters.base import Forecaster, get_backtest_input
from skhetfa._backtest.intervals import Interval, Levels
from skhetfa._backtest.result import BacktestResult
from skhetfa._backtest.runner import BacktestConfig, OnError, Problem, run_backtest
from skhetfa._backtest.table import build_table
from skhetfa._forecast_data.origin import Origin, OriginSource
from skhetfa._utils.parameters import check_count, check_levels, check_option
from skhetfa._utils.pipelines import get_final_step
from skhetfa._utils.typing import DateLike, Estimator

Models: TypeAlias = Estimator | Mapping[Any, Estimator]
Sources: TypeAlias = OriginSource | Sequence[OriginSource]
Data: TypeAlias = Sources | Mapping[Any, Sources]


def backtest(
    models: Models,
    data: Data,
    *,
    start: DateLike | None = None,
    end: DateLike | None = None,
    window: int | None = None,
    refit: int = 1,
    level: Levels = None,
    n_jobs: int | None = None,
    progress: bool = False,
    on_error: OnError = "raise",
) -> BacktestResult:
    """Refit models at each origin on the data published by then, and record their forecasts.

    A model is fitted on ``data.as_of(origin, window=window)``. A
    :class:`DiffusionIndexRegressor`, bare or after unsupervised steps, also gets the unlabeled
    rows up to the origin. Bare ones share their factors among models, targets and horizons.
    Inside a search it gets labeled rows only, and so purges ``horizon - 1`` labels that were
    known; with ``data.cv()`` as the folds, ``purge=False`` is safe and keeps them.

    A :class:`DynamicFactorModel` gets the panel as it was known, with the target as a column.
    Earlier steps of a pipeline transform that panel; they may mask the target's values, but not
    change them. With ``warm_start=True``, each fit but every twelfth starts from the one before.

    Read more in the :doc:`guide to backtesting </howto/forecasting-without-look-ahead>`.

    Parameters
    ----------
    models : estimator or dict of them by name
        Any scikit-learn regressors, classifiers, pipelines or searches. A classifier's forecast is
        its expected label: for the classes 0 and 1, the probability of 1. It has no interval.
    data : ForecastData or Vintages, or a list or dict of them
        A list holds targets and horizons. A dict names panels, each with one or a list.
    start, end : date or label
        The first and last origins; ``"1990"`` covers that year. By default the last is the last
        whose outcome is known. :class:`Vintages` need neither, and by default all are used.
    window : int, optional
        Fit on at most this many of the latest labeled rows. By default the window expands.
    refit : int, default=1
        Origins from one fit to the next. Those between get the last fit's forecast of their row.
    level : float or list of float, optional
        Add intervals with these probabilities. They come from `predict_interval`, also inside a
        pipeline or a search. Any other regressor gets conformal intervals from its errors on the
        later half of the labeled rows, in three more fits.
    n_jobs : int, optional
        The number of workers, as in joblib. The results do not depend on it.
    progress : bool, default=False
        Show a progress bar. It needs the ``progress`` extra.
    on_error : {"raise", "record"}, default="raise"
        If a model fails at an origin, raise `BacktestError` with its date, or leave the forecast
        NaN and give the cause in the column ``error``.

    Returns
    -------
    BacktestResult
        The long frame `forecasts`, and `scores`.

    Examples
    --------
    >>> from skhetfa import DiffusionIndexRegressor, backtest, make_forecast_data
    >>> from skhetfa.datasets import make_macro_panel
    >>> macro = make_macro_panel(random_state=0)
    >>> data = make_forecast_data(macro.data, macro.target, ar_lags=3)
    >>> models = {"DI": DiffusionIndexRegressor(), "AR": DiffusionIndexRegressor(n_factors=0)}
    >>> scores = backtest(models, data, start="2015").scores(benchmark="AR")
    >>> bool(scores.loc["DI", "relative_rmse"] < 1)
    True
    """
    window = None if window is None else check_count(window, "window")
    refit = check_count(refit, "refit")
    check_option(on_error, "on_error", ("raise", "record"))
    forecasters, levels = _make_forecasters(models), check_levels(level)
    problems = _build_problems(data, lambda source: source.list_origins(start, end))
    config = BacktestConfig(forecasters, problems, levels, window, refit, on_error)
    forecasts = _run_and_tabulate(config, n_jobs, progress)
    level = levels.get("", tuple(levels.values()) or None)
    return BacktestResult(forecasts, level, build_benchmark_table(problems, window))


def forecast(model: Models, data: Data, *, level: Levels = None) -> pd.DataFrame:
    """Fit on all published data, and forecast from the panel's last row.

    Parameters
    ----------
    model : estimator or dict of them by name
        As in :func:`backtest`.
    data : ForecastData or Vintages, or a list or dict of them
        As in :func:`backtest`. For a quarterly target, the origin is the last row in its `month`.
    level : float or list of float, optional
        As in :func:`backtest`.

    Returns
    -------
    DataFrame
        A row for each model, target and horizon, with the columns of a backtest's `forecasts`.

    Examples
    --------
    >>> from skhetfa import DiffusionIndexRegressor, forecast, make_forecast_data
    >>> from skhetfa.datasets import make_macro_panel
    >>> macro = make_macro_panel(random_state=0)
    >>> data = [make_forecast_data(macro.data, macro.target, horizon=h) for h in (1, 12)]
    >>> forecast(DiffusionIndexRegressor(), data, level=0.9)[["horizon", "origin", "date"]]
       horizon     origin       date
    0        1 2019-12-01 2020-01-01
    1       12 2019-12-01 2020-12-01
    """
    forecasters, levels = _make_forecasters(model), check_levels(level)
    problems = _build_problems(data, lambda source: [source.get_latest_origin()])
    return _run_and_tabulate(BacktestConfig(forecasters, problems, levels))


def _run_and_tabulate(
    config: BacktestConfig, n_jobs: int | None = None, progress: bool = False
) -> pd.DataFrame:
    results = run_backtest(config, n_jobs, progress)
    intervals = [Interval(level, suffix) for suffix, level in config.levels.items()]
    record_errors = config.on_error == "record"
    return build_table(
        config.problems, config.forecasters, results, intervals, record_errors=record_errors
    )


def _make_forecasters(models: Models) -> dict[Hashable, Forecaster]:
    named = dict(models) if isinstance(models, Mapping) else {type(models).__name__: models}
    if not named or not all(map(_can_forecast, named.values())):
        raise TypeError("models must be a regressor, or a dict of regressors by name.")
    return {name: make_forecaster(model) for name, model in named.items()}


def _can_forecast(model: Estimator) -> bool:
    # The class is checked too, since a StackingRegressor has no predict until it is fitted.
    has_predict = hasattr(model, "predict") or hasattr(type(model), "predict")
    return has_predict or get_backtest_input(get_final_step(model)) == "panel"


def _build_problems(
    data: Data,
    select_origins: Callable[[OriginSource], list[Origin]],
) -> list[Problem]:
    groups = data if isinstance(data, Mapping) else {"panel": data}
    sources = [
        (name, source)
        for name, group in groups.items()
        for source in (group if isinstance(group, Sequence) else [group])
    ]
    if not sources or not all(isinstance(source, OriginSource) for _, source in sources):
        raise TypeError("data must come from make_forecast_data: one, or a list or dict of them.")
    problems: dict[Hashable, Problem] = {}
    for name, source in sources:
        origins = select_origins(source)
        target, horizon = origins[0].spec.target_name, origins[0].spec.horizon
        if (name, target, horizon) in problems:
            raise ValueError(
                f"data holds {target!r} at horizon {horizon} twice, so their forecasts would be "
                "indistinguishable. Give the targets different names, or pass a dict."
            )
        problems[name, target, horizon] = Problem(name, origins)
    return list(problems.values())
