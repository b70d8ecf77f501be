"""HeteroskedasticFactorAnalysis beside other factor analyses and rotations."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from qndiag import qndiag
from sklearn.decomposition import PCA, FactorAnalysis, FastICA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from statsmodels.multivariate.factor import Factor

from benchmarks import problems
from benchmarks.problems import simulate_returns
from benchmarks.timing import (
    format_comparison,
    format_duration,
    format_ratio,
    measure_peak_megabytes,
    time_ours,
    time_peer,
)
from skhetfa import HeteroskedasticFactorAnalysis as Model
from skhetfa._decomposition.factor_analysis.solvers.factor_model import FactorModel
from skhetfa._decomposition.factor_analysis.solvers.local_covariances import (
    Windows,
    compute_local_covariances,
)
from skhetfa._decomposition.factor_analysis.solvers.options import SolverOptions
from skhetfa._decomposition.factor_analysis.solvers.rotation_losses import compute_correlation_loss
from skhetfa._decomposition.factor_analysis.solvers.rotations import (
    UnrotatedFactors,
    solve_volatility_rotation,
)
from skhetfa._stats.moments import Moments
from skhetfa.datasets import fetch_fred_md, make_heteroskedastic_factors
from skhetfa.diagnostics import compare_factor_models

FACTANAL = """
arguments <- commandArgs(TRUE)
x <- as.matrix(read.csv(arguments[1]))
k <- as.integer(arguments[2])
seconds <- system.time(for (i in 1:5) fit <- factanal(x, k, rotation = "none"))[["elapsed"]] / 5
cat(seconds, fit$uniquenesses, fit$loadings)
"""


def compute_log_likelihood(X, mean, loadings, noise_variance):
    """Use one density for every model, since FactorAnalysis.score forms an N x N matrix."""
    ones = np.ones(len(mean))
    model = FactorModel(Moments(mean, ones, ones), loadings, noise_variance, ones < 0, 0, True)
    return model.compute_log_density(np.asarray(X), complete=not np.isnan(X).any(axis=None)).mean()


def score_fit(X, fit):
    parts = fit.mean_, fit.components_, fit.noise_variance_
    return compute_log_likelihood(X, *(part.astype(float) for part in parts))


def score_standardized_fit(X, loadings, uniquenesses):
    scale = X.std(axis=0)
    return compute_log_likelihood(X, X.mean(axis=0), loadings * scale, uniquenesses * scale**2)


def format_shortfalls(*likelihoods):
    return ", ".join(f"{max(likelihoods) - value:.1g}" for value in likelihoods)


def describe_panel(name, X, k):
    return f"{name}, {X.shape[0]:,} x {X.shape[1]:,}, k={k}"


def time_unrotated_fit(X, k, min_log_likelihood):
    """Time the fewest iterations that reach `min_log_likelihood`, to the default tol."""
    for max_iter in (*range(1, 9), 500):
        run_fit = partial(Model(k, rotation=None, n_init=1, max_iter=max_iter).fit, X)
        if score_fit(X, time_ours(run_fit, budget=0).result) >= min_log_likelihood - 1e-6:
            return time_ours(run_fit, budget=0.1)
    return time_ours(partial(Model(k, rotation=None).fit, X), budget=0.1)


def benchmark_fit(name, X, k, **parameters):
    run_ours, run_peer = partial(Model(k, **parameters).fit, X), partial(FactorAnalysis(k).fit, X)
    if has_missing := np.isnan(X).any(axis=None):
        run_peer = partial(make_pipeline(SimpleImputer(), FactorAnalysis(k)).fit, X)
    peer, ours = time_peer(run_peer, budget=0.3), time_ours(run_ours, budget=0.3)
    peer_fit = peer.result[-1] if has_missing else peer.result
    log_likelihoods = score_fit(X, peer_fit), score_fit(X, ours.result)
    unrotated_speedup = ""
    if not parameters:
        unrotated = time_unrotated_fit(X, k, min(log_likelihoods))
        unrotated_speedup = format_ratio(peer.seconds / unrotated.seconds)
    peer_name = "mean imputation, `FactorAnalysis`" if has_missing else "`FactorAnalysis`"
    return format_comparison(describe_panel(name, X, k), peer_name, peer, ours) | {
        "`rotation=None`, at the peer's likelihood": unrotated_speedup,
        "Peak MB (peer, ours)": ", ".join(
            f"{measure_peak_megabytes(job):.0f}" for job in (run_peer, run_ours)
        ),
        "Log-likelihood shortfall (peer, ours)": format_shortfalls(*log_likelihoods),
    }


def benchmark_fits():
    daily = problems.load_daily_industries()
    stocks = problems.load_stock_returns("sp500_prices.csv.gz")
    rows = [
        benchmark_fit("Daily industries", daily, 4),
        benchmark_fit("Simulated", simulate_returns(120_000, 60, 5), 5),
        benchmark_fit("Simulated", simulate_returns(3000, 400, 8), 8),
        benchmark_fit("Simulated", simulate_returns(300, 2500, 6), 6),
        benchmark_fit("Simulated", simulate_returns(600, 35, 4), 4),
        benchmark_fit("Simulated", simulate_returns(120, 40, 3), 3),
        benchmark_fit("Simulated, float32", simulate_returns(1500, 1500, 8).astype(np.float32), 8),
        benchmark_fit("Monthly industries", problems.load_monthly_industries(), 4),
        benchmark_fit("FRED-MD", problems.load_complete_fred_md(), 8),
        benchmark_fit("S&P 500", stocks, 8),
        benchmark_fit("S&P 500", stocks.iloc[:, :200], 10),
        benchmark_fit("S&P 500", stocks.iloc[-500:, 100:400], 10),
        benchmark_fit("Simulated with 4 factors", simulate_returns(1000, 400, 4), 8),
        benchmark_fit("Simulated with 3 factors", simulate_returns(300, 1000, 3), 6),
        benchmark_fit("Ragged FRED-MD", fetch_fred_md("2026-02").data, 8),
        benchmark_fit('Daily industries, `method="likelihood"`', daily, 4, method="likelihood"),
    ]
    return pd.DataFrame(rows)


def benchmark_factanal(name, X, k, ours):
    with tempfile.TemporaryDirectory() as directory:
        pd.DataFrame(X).to_csv(path := Path(directory, "panel.csv"), index=False)
        command = ["Rscript", "-e", FACTANAL.strip().replace("\n", "; "), str(path), str(k)]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, *values = map(float, printed.split())
    fitted = np.reshape(values, (k + 1, -1))
    log_likelihoods = score_standardized_fit(X, fitted[1:], fitted[0]), score_fit(X, ours.result)
    peer = type(ours)(seconds, None)
    return format_comparison(name, "R `factanal`", peer, ours) | {
        "Shortfall (peer, ours)": format_shortfalls(*log_likelihoods)
    }


def benchmark_other_peers():
    rows = []
    for name, frame in [
        ("Daily industries", problems.load_daily_industries()),
        ("Monthly industries", problems.load_monthly_industries()),
    ]:
        X, name = frame.to_numpy(), describe_panel(name, frame, 4)
        ours = time_ours(partial(Model(4).fit, X))
        peer = time_peer(lambda X=X: Factor(X, 4, method="ml").fit())
        log_likelihoods = score_standardized_fit(X, peer.result.loadings.T, peer.result.uniqueness)
        shortfalls = format_shortfalls(log_likelihoods, score_fit(X, ours.result))
        rows.append(
            format_comparison(name, "statsmodels `Factor`", peer, ours)
            | {"Shortfall (peer, ours)": shortfalls}
        )
        if shutil.which("Rscript"):
            rows.append(benchmark_factanal(name, X, 4, ours))
        rows.append(
            format_comparison(name, "`FastICA`", time_peer(partial(FastICA(4).fit, X)), ours)
        )
        rows.append(format_comparison(name, "`PCA`", time_peer(partial(PCA(4).fit, X)), ours))
    return pd.DataFrame([*rows, benchmark_rotation(4), benchmark_rotation(15)]).fillna("")


def benchmark_rotation(k):
    """qndiag minimizes another loss, so both results are evaluated by the paper's."""
    factors = make_heteroskedastic_factors(10_500, k, k).factors.to_numpy()
    mix = np.linalg.qr(np.random.default_rng(0).normal(size=(k, k)))[0]
    windows = Windows(np.arange(0, len(factors), 21), len(factors), 6, 2)
    covariances, rows = compute_local_covariances(mix @ factors.T, windows)
    peer = time_peer(partial(qndiag, covariances.T.copy()))
    first = UnrotatedFactors(mix, mix @ factors.T, windows, covariances, rows)
    ours = time_ours(partial(solve_volatility_rotation, first, SolverOptions(n_init=1)))
    losses = [
        compute_correlation_loss(covariances, rows / rows.sum(), matrix[None])[0][0]
        for matrix in (peer.result[0].T, ours.result.matrix)
    ]
    row = format_comparison(
        f"One initialization of the rotation, {len(rows)} windows, k={k}", "qndiag", peer, ours
    )
    return row | {"Shortfall (peer, ours)": format_shortfalls(*np.negative(losses))}


def benchmark_methods():
    daily, wide = problems.load_daily_industries(), simulate_returns(1000, 3000, 10)
    grid = {"n_components": range(1, 9)}
    searches = [
        partial(GridSearchCV(model, grid, cv=TimeSeriesSplit()).fit, daily)
        for model in (FactorAnalysis(), Model(rotation=None))
    ]
    job = "`GridSearchCV`, 8 counts x 5 splits, daily industries, `rotation=None`"
    peer, ours = time_peer(searches[0]), time_ours(searches[1])
    rows = [format_comparison(job, "`FactorAnalysis`", peer, ours)]
    models = {"PCA": PCA(4), "FactorAnalysis": FactorAnalysis(4)}
    peer = time_peer(
        lambda: [cross_validate(model, daily, cv=TimeSeriesSplit()) for model in models.values()]
    )
    # Both sides spend their time in scikit-learn's fits, so both get its best thread count.
    ours = time_peer(partial(compare_factor_models, models, daily))
    job = "`compare_factor_models` of `PCA` and `FactorAnalysis`, daily industries"
    rows.append(format_comparison(job, "`cross_validate`, likelihood only", peer, ours))
    for name, X, scored_rows in [
        ("1,000 x 3,000", wide, wide),
        ("one row of 3,000", wide, wide[:1]),
        ("one row of 29, frame", daily, daily[:1]),
    ]:
        fitted = FactorAnalysis(10).fit(X), time_ours(partial(Model(10).fit, X), budget=0).result
        for method in ("score", "transform"):
            run_peer, run_ours = (partial(getattr(model, method), scored_rows) for model in fitted)
            peer, ours = time_peer(run_peer, budget=0.2), time_ours(run_ours, budget=0.2)
            rows.append(format_comparison(f"`{method}`, {name}", "`FactorAnalysis`", peer, ours))
    return pd.DataFrame(rows)


def benchmark_lower_bounds():
    rows = []
    for X, k in (
        (problems.load_daily_industries().to_numpy(), 4),
        (simulate_returns(120_000, 60, 5), 5),
    ):
        lower_bound = time_peer(lambda X=X, k=k: (X.T @ X, X @ np.ones((X.shape[1], k)))).seconds
        ours = time_ours(partial(Model(k).fit, X)).seconds
        times = {
            "X'X and the scores": format_duration(lower_bound),
            "Our fit": format_duration(ours),
        }
        rows.append(
            {
                "Panel": describe_panel("Array", X, k),
                **times,
                "Multiple": format_ratio(ours / lower_bound),
            }
        )
    return pd.DataFrame(rows)


def run():
    return {
        "speed_fit": benchmark_fits(),
        "speed_fit_peers": benchmark_other_peers(),
        "speed_fit_uses": benchmark_methods(),
        "speed_fit_floor": benchmark_lower_bounds(),
    }
