"""The verdicts that the replications' prose gives are those that their code finds."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
FILES = [
    "30_Industry_Portfolios_daily_CSV.zip",
    "30_Industry_Portfolios.CSV",
    "49_Industry_Portfolios_CSV.zip",
    "F-F_Research_Data_Factors_CSV.zip",
    "25_Portfolios_5x5_CSV.zip",
    "10_Portfolios_Prior_12_2_CSV.zip",
    *(f"Portfolios_Formed_on_{sort}.CSV" for sort in ("BE-ME", "INV", "ME", "OP")),
    "fred_md_2026-02.csv",
    "fred_qd_2026-02.csv",
    "ftse_index.csv",
    "ftse_prices.csv.gz",
    "uk_md_raw.csv",
    "goyal_welch_monthly.csv",
    "liu_wu_zero_yields.csv",
    "euro_exchange_rates.csv.gz",
    "us_zero_yields_daily.csv.gz",
]


@pytest.fixture
def run(data_file, monkeypatch):
    for name in FILES:
        data_file(name)
    monkeypatch.setattr(plt, "show", lambda: None)
    yield lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    plt.close("all")


def test_the_four_factors(run):
    namespace = run("makarov_1_factors")
    assert len(namespace["names"]) == 4
    assert (namespace["garch"].table[["t_alpha", "t_beta"]] > 2).all(axis=None)
    assert namespace["halves"].median(axis=None) > 0.9  # the paper's bound, in its section 4.2
    assert (namespace["halves"] <= 0.9).any(axis=None)  # which it claims for every pair
    for table, threshold in [
        (namespace["path"]["correlation"].unstack(), 0.95),
        (namespace["match"].correlations.to_frame().T, 0.8),
    ]:
        correlations = namespace["name_factors"](table).iloc[0]
        assert correlations.max() > threshold > correlations.median()  # in the paper, all come back


def test_what_the_factors_predict(run):
    namespace = run("makarov_3_predictions")
    market, bonds, race = (
        namespace["on_market"],
        namespace["on_bonds"],
        namespace["industry_tvalues"],
    )
    assert (market.loc["1963-2004"].loc[:, "t"] < -2).all()
    assert (market.loc["2005-2021"].loc[:, "t"].abs() < 2).all()
    assert namespace["market_r2"][0] > 0 > namespace["market_r2"][1]
    assert (race["industry beside factor"].abs() > 1.96).mean() < 0.05
    rates = namespace["on_rates"]
    for sign, mark in ((1, "+"), (-1, "-")):
        stated = rates[rates["paper"] == mark].drop(columns="paper")
        assert ((sign * stated).max(axis=1) > 1.96).all()
    assert (bonds.xs("t", axis=1, level=1)[["alone", "with controls"]] < -2).all(axis=None)
    assert min(namespace["inflation_r2"]) > 0


def test_the_robustness_checks(run):
    namespace = run("makarov_4_robustness")
    settings, wider = namespace["by_setting"], namespace["by_panel"].iloc[-1]
    assert (settings["t of input"] < -1.96).all()
    assert (settings.drop("bartlett_lags=10").iloc[:, :4] > 0.95).all(axis=None)
    assert (settings.loc["bartlett_lags=10", ["broad", "cyclical"]] < 0.9).all()
    assert wider[["investment", "input"]].min() > 0.85 > wider[["broad", "cyclical"]].max()
    assert -1.96 < wider["t of input"] < 0
    activity = namespace["on_activity"].drop(columns="input").mul([1, -1, 1, 1], axis=0)
    assert (activity > 0).all(axis=None)
    assert (activity["cyclical"] > 1.96).tolist() == [True, False, True, True]


def test_the_united_kingdom(run):
    namespace = run("makarov_5_uk")
    resemblance, t = namespace["portfolio_correlations"], namespace["on_returns"]["t"]
    assert (resemblance[["investment", "cyclical"]] > 0.7).all(axis=None)
    assert resemblance.loc["1990-2004", "input"] < 0.5 < resemblance.loc["1990-2015", "input"]
    assert t["gilt, a month on", "1990-2015"] < -1.96 < t["index", "1990-2015"] < 0
    significant = (namespace["on_inflation"].loc["1990-2015"] > 1.96).sum(axis=1).unstack()
    assert (significant["input"] == 3).all()
    assert not significant["cyclical"].any()


def test_exchange_rates_and_term_structure(run):
    namespace = run("makarov_6_other_markets")
    currencies, yields = namespace["currency_results"], namespace["yield_results"]
    assert namespace["currency_correlations"].idxmax().tolist() == ["EUR", "AUD", "NOK"]
    assert (currencies["lowest stability"] > 0.9).tolist() == [False, True, True, True]
    assert (yields.loc[["rotated PCA", "PCA"], "lowest stability"] > 0.9).tolist() == [False, True]
    np.testing.assert_allclose(yields.loc[["paper", "PCA"], "lowest R2"], [0.40, 0.89], atol=0.01)
    for results in (currencies, yields):
        assert (results.loc[["paper", "rotated PCA"], "largest p-value"] < 0.05).all()


def test_the_components_of_yields_and_stocks(run):
    namespace = run("lochstoer")
    np.testing.assert_allclose(namespace["shares"]["ours"][:2], [98.1, 1.7], atol=0.1)
    assert namespace["errors"].std().max() < 10
    assert namespace["first"].corr(namespace["fama_french"]["Mkt-RF"]) > 0.95
    np.testing.assert_allclose(namespace["explained"][[9, 19]], [0.86, 0.91], atol=0.01)
