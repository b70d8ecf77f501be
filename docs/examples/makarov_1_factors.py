"""
Makarov and Papanikolaou: the four factors
==========================================

Section 4 of Igor Makarov and Dimitris Papanikolaou, *Sources of Systematic Risk*, finds four
factors in the returns of 29 US industries from 1963 to 2004. Each table here compares the
paper's statement with this library's estimate. French revises his data between releases, so the
figures agree only approximately. The fetchers download every input.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skhetfa import BaiNgSelector, HeteroskedasticFactorAnalysis, diagnostics, plot
from skhetfa.datasets import fetch_french

history = fetch_french("30_Industry_Portfolios_daily").drop(columns="Other")
daily = history.loc["1963":"2004"]
monthly = fetch_french("30_Industry_Portfolios").loc["1963":"2004"].drop(columns="Other")
market = fetch_french("F-F_Research_Data_Factors")["Mkt-RF"]

# %%
# The number of factors
# ---------------------
# The paper allows at most 8, 9 and 10 factors. On daily returns that are centered but not
# standardized, each count falls in its range. On monthly returns some are higher.

paper = pd.Series(
    {"PC1": "5 to 8", "PC2": "5 to 8", "PC3": "5 to 8", "BIC3": "1 or 2", "Onatski": "3 or 4"}
)
counts = {
    f"{name}, limit {limit}": BaiNgSelector("Onatski", max_components=limit, standardize=False)
    .fit(returns)
    .selections_[paper.index]
    for name, returns in {"daily": daily, "monthly": monthly}.items()
    for limit in (8, 9, 10)
}
print(pd.DataFrame({"paper": paper, **counts}).T.to_string())

# %%
# The factors and their interpretation
# ------------------------------------
# ``method="gmm"`` is the paper's estimator, and the default window and lags are the paper's too.
# ``aggregate=True`` takes the loadings from monthly sums, and the volatility from daily returns.
# The library orders factors by the variance that they explain, so we name each after an industry
# that the paper ties to it.

model = HeteroskedasticFactorAnalysis(4, method="gmm", period="M", aggregate=True)
model.set_output(transform="pandas").fit(daily)

correlations = model.summary().drop(columns="R2")
marker_industries = {"broad": "Hlth", "investment": "BusEq", "cyclical": "Clths", "input": "Mines"}
names = {correlations.loc[industry].idxmax(): name for name, industry in marker_industries.items()}


def name_factors(table):
    return table.rename(columns=names)[list(marker_industries)]


ax = plot.loadings(name_factors(correlations), sort=True)
ax.images[0].colorbar.set_label("Correlation")

# %%
# These are the paper's four. The broad factor loads most on health, food, household goods and beer.
# The second is business equipment against food, beer, tobacco and utilities. The third is apparel
# and cars more than health, and the fourth is mines, oil, steel, coal and chemicals.
#
# The paper checks that interpretation by projecting each factor on a few portfolios. Its portfolio
# of investment less consumption goods comes from input-output tables; ours is a proxy, made of the
# industries that its text names.

factors = name_factors(model.transform(monthly))
portfolios = monthly.assign(
    market=market,
    IMC=monthly[["FabPr", "ElcEq", "BusEq"]].mean(axis=1)
    - monthly[["Food", "Beer", "Smoke", "Util"]].mean(axis=1),
)
claims = {
    "broad": (["market"], "0.85"),
    "investment": (["IMC"], "0.87"),
    "cyclical": (["FabPr", "Clths", "Beer", "Hlth"], "over 0.90"),
    "input": (["market", "Mines", "Steel", "Oil", "Coal"], "about 0.85"),
}
rows = {}
for name, (columns, stated) in claims.items():
    projection = diagnostics.project_factors(factors[name], portfolios[columns])
    slopes = projection.params.loc[name, columns]
    rows[name] = {
        "signs": " ".join(f"{'+' if slope > 0 else '-'}{on}" for on, slope in slopes.items()),
        "paper's correlation": stated,
        "ours": round(projection.correlations[name], 2),
    }
print(pd.DataFrame(rows).T.to_string())

# %%
# The signs match the paper's, except that of beer, and three of the correlations are close. The
# broad factor is less correlated with the market than the paper's.
#
# Three, four and five factors
# ----------------------------
# The paper finds its four factors "almost exactly the same" in a fit of five. Here only the
# investment factor is: a fifth factor absorbs part of each of the other three.

path = diagnostics.factor_count_path(model, daily, [4, 5])
print(name_factors(path["correlation"].unstack()).round(2).to_string())

# %%
# From three factors to four, the paper finds that one persists and two split into three. Here two
# persist, and the first splits into the broad and the cyclical factor.

three = HeteroskedasticFactorAnalysis(3, method="gmm", period="M", aggregate=True).fit(daily)
print(name_factors(diagnostics.align_factors(three, model, daily).matrix).round(2).to_string())

# %%
# GARCH
# -----
# The paper finds both coefficients significant for every factor, and volatilities that are not
# proportional. Both hold on the daily factors.

garch = diagnostics.garch_table(name_factors(model.transform(daily)))
plot.volatilities(garch.variances.resample("MS").mean(), log=True)
print(garch.table[["alpha", "t_alpha", "beta", "t_beta", "persistence"]].round(3).to_string())

# %%
# Half samples
# ------------
# In the paper, each factor of 1963-1983 and of 1984-2004 correlates above 0.90 with that of the
# whole sample. On monthly returns, seven of the eight do here. The investment factor of the first
# half does not.

halves = diagnostics.subsample_stability(model, daily, split="1984", scored=monthly)
print(name_factors(halves).round(2).to_string())

# %%
# After 2004
# ----------
# Fit the years after the paper's sample separately, and match the two fits on those years.

later = history.loc["2005":"2025"]
refit = HeteroskedasticFactorAnalysis(4, method="gmm", period="M", aggregate=True).fit(later)
match = diagnostics.align_factors(model, refit, later.resample("MS").sum())
print(name_factors(match.correlations.to_frame("correlation").T).round(2).to_string())

# %%
# The investment factor is reproduced. The other three correlate only weakly: the stability of the
# paper's two halves does not extend to the two decades after them.

plt.show()
