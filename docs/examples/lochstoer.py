"""
Lochstoer: components of yields and of stock returns
====================================================

Lecture 11 of Lochstoer's course at UCLA Anderson (Winter 2022), *Statistical Factor Models*, takes
principal components of the yield curve and of a wide set of equity portfolios. Its components are
those of the covariance matrix, which is ``standardize=False``.

The lecture's yields are CRSP's, from June 1952. Liu and Wu's substitute for them, and start in June
1961. They have no fetcher: :ref:`save them manually <other-files>` in the directory that
``SKHETFA_DATA`` names.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhetfa import PCAFactorModel, plot
from skhetfa.datasets import fetch_french

data_directory = Path(os.environ.get("SKHETFA_DATA", "."))
yields = pd.read_csv(data_directory / "liu_wu_zero_yields.csv", index_col=0, parse_dates=True)
yields = yields.loc[:"2014", ["1", "3", "12", "24", "36", "48", "60"]]

# %%
# Level, slope and curvature
# --------------------------

names = ["level", "slope", "curvature"]
curve = PCAFactorModel(3, standardize=False).fit(yields)
shares = {"lecture": ["98.01", "1.71", ""], "ours": 100 * curve.explained_variance_ratio_}
print(pd.DataFrame(shares, names).rename_axis("% of the variance").round(2).to_string())

# %%
# The first component weights all maturities equally, the second contrasts the short and long ends,
# and the third contrasts the middle with both. A component's sign is arbitrary, so the lecture's
# weights are drawn with the sign of ours.

months = yields.columns.astype(int)
weights = pd.DataFrame(curve.components_.T, months, names)
lecture = pd.DataFrame(
    {
        "level": [0.362, 0.387, 0.395, 0.391, 0.380, 0.371, 0.360],
        "slope": [-0.569, -0.455, -0.184, 0.104, 0.272, 0.385, 0.455],
    },
    months,
)
lecture *= np.sign((lecture * weights[lecture.columns]).sum())

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
weights.plot(ax=left, xlabel="Maturity in months", ylabel="Weight")
lecture.add_suffix(", lecture").plot(ax=left, style="o", color=["C0", "C1"])
plot.factors(pd.DataFrame(curve.transform(yields), yields.index, names), ax=right)

# %%
# Reconstruction from three components
# ------------------------------------

reconstructed = pd.DataFrame(curve.inverse_transform(curve.transform(yields)), yields.index, months)
figure, axes = plt.subplots(3, figsize=(7, 5.5), sharex=True, layout="constrained")
for ax, maturity in zip(axes, (1, 12, 60), strict=True):
    ax.plot(yields[str(maturity)], color="0.7", linewidth=3, label="actual")
    ax.plot(reconstructed[maturity], linewidth=0.8, label="reconstructed")
    ax.set_ylabel(f"{maturity}-month yield, %")
axes[0].legend()

errors = 100 * (reconstructed - yields.to_numpy())
print(errors.std().to_frame("error's standard deviation, basis points").T.round(1).to_string())

# %%
# Equity portfolios
# -----------------
# The lecture has 138 of French's industry and characteristic portfolios, from July 1969 to 2016,
# and does not list them. Ours are 49 industries, 25 portfolios on size and book-to-market, and the
# deciles of five characteristics.

names = ["49_Industry_Portfolios", "25_Portfolios_5x5", "10_Portfolios_Prior_12_2"]
tables = {name: fetch_french(name) for name in names}
for sort in ("ME", "BE-ME", "OP", "INV"):
    tables[sort] = fetch_french(f"Portfolios_Formed_on_{sort}").loc[:, "Lo 10":]
fama_french = fetch_french("F-F_Research_Data_Factors").loc["1969-07":"2016"]
returns = pd.concat(tables, axis=1, sort=True).loc["1969-07":"2016"].sub(fama_french["RF"], axis=0)
returns.columns = returns.columns.map(": ".join)

print(f"{returns.shape[1]} portfolios")
stocks = PCAFactorModel(20, standardize=False).fit(returns)
plot.scree(stocks)

# %%
# Each component is a portfolio, whose weights are a row of ``weights_``. Scaled to sum to one, the
# first is fully invested, and can be compared with the market.

portfolios = returns @ stocks.weights_.T
first = portfolios[0] / stocks.weights_[0].sum()
explained = stocks.explained_variance_ratio_.cumsum()
table = pd.DataFrame(
    {
        "first's correlation with the market": [0.985, first.corr(fama_french["Mkt-RF"])],
        "share of the first 10": [0.86, explained[9]],
        "share of the first 20": [0.91, explained[19]],
    },
    index=["lecture", "ours"],
)
print(table.T.round(3).to_string())

# %%
# The shares match the lecture's, and the first component is nearly the market. The second is a
# long-short portfolio; the code prints its largest weights.

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.plot(stocks.weights_[:2].T, label=["first", "second"])
left.set(xlabel="Portfolio (0 to 48 are the industries)", ylabel="Weight")
left.legend()
right.scatter(fama_french["Mkt-RF"], first, s=6)
right.set(xlabel="Market's excess return, %", ylabel="First component, %")
second = pd.Series(stocks.weights_[1], returns.columns)
print(second[second.abs().nlargest(5).index].round(2).to_string())
plt.show()
