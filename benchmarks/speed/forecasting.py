"""Backtests beside a reference loop, on one worker and two; how the forecast frame scales."""

from functools import partial
from itertools import chain, product

import numpy as np
import pandas as pd

from benchmarks import problems
from benchmarks.forecast_loop import run_default_loop, run_tuned_loop
from benchmarks.timing import (
    format_comparison,
    format_duration,
    format_ratio,
    measure_peak_megabytes,
    time_ours,
    time_peer,
)
from skhetfa import (
    BaiNgSelector,
    DiffusionIndexRegressor,
    PCAFactorModel,
    backtest,
    make_forecast_data,
)
from skhetfa.datasets import fetch_fred_md

CRITERIA = ("PC1", "PC2", "PC3", "IC1", "IC2", "IC3", "BIC3")
LAGS = {"factor_lags": 3, "ar_lags": 6}
ORIGINS = range(396, 696)
SINGLE_RUN_BUDGET = 1e-9
LOOPS = {
    "Tuned scikit-learn and statsmodels loop": run_tuned_loop,
    "The loop as usually written": run_default_loop,
}
# Every lagged frame is too large for the cache, and for the allocator to keep between runs.
SHAPES = (15_000, 100), (150_000, 100), (250, 6_000), (250, 60_000)


def compare_with_loops(job, specifications, horizons, stride):
    """Time every origin of the backtest, and every `stride`-th of each loop, scaled up."""
    panel = problems.load_complete_fred_md()
    z = 1200 * panel["INDPRO"]
    start, end = panel.index[[ORIGINS[0], ORIGINS[-1]]]
    models = {
        str(specification): DiffusionIndexRegressor(
            PCAFactorModel(BaiNgSelector(specification[0])), selection="bic", **specification[1]
        )
        for specification in specifications
    }
    sampled = slice(stride // 2, None, stride)

    def run_backtest():
        data = [make_forecast_data(panel, z, horizon=h, **LAGS) for h in horizons]
        forecasts = backtest(models, data, start=start, end=end).forecasts["forecast"]
        return forecasts.to_numpy().reshape(-1, len(ORIGINS))[:, sampled]

    def run_loop(run):
        return [
            run(panel, z, ORIGINS[sampled], h, criterion=criterion, **lags)[:, 0]
            for h, (criterion, lags) in product(horizons, specifications)
        ]

    our_timing, rows = time_ours(run_backtest, budget=1.5), []
    for name, run in LOOPS.items():
        peer = time_peer(partial(run_loop, run), budget=SINGLE_RUN_BUDGET)
        rows.append(
            {
                "Job": job,
                "Peer": name,
                "Peer's time": format_duration(peer.seconds * stride),
                "Our time": format_duration(our_timing.seconds),
                "Speed-up": format_ratio(peer.seconds * stride / our_timing.seconds),
                "Largest difference": f"{np.abs(our_timing.result - peer.result).max():.0e}",
            }
        )
    return rows


def compare_worker_counts():
    panel = fetch_fred_md("2026-02").data
    data = make_forecast_data(panel, 1200 * panel["INDPRO"], horizon=12, **LAGS)
    job = partial(backtest, DiffusionIndexRegressor(), data)
    job(start="2024", n_jobs=2)  # start the workers
    one, two = (
        time_ours(partial(job, start="1990", n_jobs=n), budget=SINGLE_RUN_BUDGET) for n in (1, 2)
    )
    difference = one.result.forecasts["forecast"] - two.result.forecasts["forecast"]
    name = f"Default backtest on ragged FRED-MD, {len(difference)} origins, two workers"
    return format_comparison(name, "One worker", one, two) | {
        "Largest difference": f"{difference.abs().max():.0e}",
    }


def time_after_warm_up(job):
    """Time a job once its memory has been touched: on a virtual machine, that can take longer."""
    results = [job(), job()]  # timing keeps one result while it makes the next
    results.clear()
    return format_duration(time_ours(job, budget=1.2).seconds)


def measure_scaling():
    rows = []
    for shape in SHAPES:
        panel = pd.DataFrame(np.random.default_rng(0).normal(size=shape))
        build = partial(make_forecast_data, panel, 0, horizon=3, **LAGS)
        data = build()
        copying = time_after_warm_up(data.predictors.copy)
        jobs = {
            "`make_forecast_data`": build,
            "`DiffusionIndexRegressor.fit`": partial(DiffusionIndexRegressor().fit, data.X, data.y),
        }
        rows += [
            {
                "Job": name,
                "Panel": f"{shape[0]:,} x {shape[1]:,}",
                "Time": time_after_warm_up(job),
                "Peak MB": f"{measure_peak_megabytes(job):.0f}",
                "Copying the frame": copying,
                "Lagged frame MB": f"{data.predictors.size * 8 / 1e6:.0f}",
            }
            for name, job in jobs.items()
        ]
    return pd.DataFrame(rows).sort_values("Job", ascending=False, kind="stable")


def compare_default_backtest():
    """Time the default on the ragged panel, and the loop on one filled with its means."""
    panel = fetch_fred_md("2026-02").data.iloc[2:]
    z, origins = 1200 * panel["INDPRO"], range(550, 610)
    start, end = panel.index[[origins[0], origins[-1]]]
    data = make_forecast_data(panel, z, horizon=12, **LAGS)
    ours = time_ours(partial(backtest, DiffusionIndexRegressor(), data, start=start, end=end))
    peer = time_peer(partial(run_tuned_loop, panel.fillna(panel.mean()), z, origins, 12))
    name = f"Default backtest on ragged FRED-MD, {len(origins)} origins"
    return format_comparison(name, "Tuned loop, on a mean-filled panel", peer, ours) | {
        "Largest difference": "Another model",
    }


def run():
    grid = list(product(CRITERIA, [{"factor_lags": 1, "ar_lags": 0}, {}]))
    textbook = compare_with_loops("Textbook backtest, IC2, 21 lag pairs", [("IC2", {})], [12], 10)
    gunay = compare_with_loops("7 criteria x 2 specifications x 2 horizons", grid, [3, 12], 50)
    rows = [
        *chain(*zip(textbook, gunay, strict=True)),
        compare_default_backtest(),
        compare_worker_counts(),
    ]  # the tuned loop first
    return {"speed_backtest": pd.DataFrame(rows), "scale_forecasts": measure_scaling()}
