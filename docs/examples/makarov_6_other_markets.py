"""
Makarov and Papanikolaou: exchange rates and the term structure
===============================================================

The last paragraph of *Sources of Systematic Risk* proposes its method for the comovement of
exchange rates and for the term structure of interest rates, and reports no results. This example
tries both, with three factors. The two inputs have no fetcher:
:ref:`save them manually <other-files>` in the directory that ``SKHETFA_DATA`` names.

The criteria are the paper's: the rotation must be identified, and each factor of a half sample
must correlate above 0.90 with that of the full sample.
"""

import os
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhetfa import HeteroskedasticFactorAnalysis, PCAFactorModel, diagnostics, plot
from skhetfa.exceptions import HeywoodWarning

data_directory = Path(os.environ.get("SKHETFA_DATA", "."))
models = {
    "paper": HeteroskedasticFactorAnalysis(3),
    "rotated PCA": HeteroskedasticFactorAnalysis(3, first_stage="pca"),
    "varimax": HeteroskedasticFactorAnalysis(3, rotation="varimax"),
    "PCA": PCAFactorModel(3),
}


def evaluate_models(X):
    """Fit each model to X, and return its worst R², half-sample correlation and p-value."""
    rows = {}
    for name, model in models.items():
        rows[name] = {
            "lowest R2": model.fit(X).summary()["R2"].min(),
            "lowest stability": diagnostics.subsample_stability(model, X).min(axis=None),
        }
        if getattr(model, "rotation", None) == "volatility":
            rows[name]["largest p-value"] = diagnostics.identification_test(model)["pvalue"].max()
    return pd.DataFrame(rows).T


# %%
# Exchange rates
# --------------
# Daily log returns of ten currencies against the dollar, from the European Central Bank's reference
# rates since 1999. The Bulgarian lev is pegged to the euro, and is dropped.

per_euro = pd.read_csv(data_directory / "euro_exchange_rates.csv.gz", index_col=0, parse_dates=True)
dollar_prices = per_euro.assign(EUR=1.0).rdiv(per_euro["USD"], axis=0).drop(columns=["USD", "BGN"])
currency_returns = 100 * np.log(dollar_prices).diff().iloc[1:]

currency_results = evaluate_models(currency_returns)
print(currency_results.round(2).to_string(na_rep=""))
currency_correlations = models["paper"].summary().drop(columns="R2")
plot.loadings(models["paper"], sort=True)

# %%
# **Identified and interpretable, but not stable.** The factors are the euro bloc, the Australian
# and New Zealand dollars, and the Scandinavian currencies against the yen. But the half samples
# give other rotations, whereas varimax finds nearly the same factors in both. The volatility
# rotation of principal components meets both criteria.
#
# The term structure
# ------------------
# Daily changes of US zero-coupon yields at 1 to 30 years, from 1995 to 2015. They come from a
# fitted curve and have almost no idiosyncratic variance, so the maximum-likelihood fits warn of
# Heywood cases. :doc:`/howto/yield-curves` explains why.

yields = pd.read_csv(data_directory / "us_zero_yields_daily.csv.gz", index_col=0, parse_dates=True)
yield_changes = 100 * yields.diff().iloc[1:]

with warnings.catch_warnings(action="ignore", category=HeywoodWarning):
    yield_results = evaluate_models(yield_changes)
print(yield_results.round(2).to_string(na_rep=""))

figure, axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for ax, name in zip(axes, ["paper", "rotated PCA", "PCA"], strict=True):
    correlations = models[name].summary().drop(columns="R2")
    ax.axhline(0, color="0.8")
    ax.plot(range(1, 31), correlations, label=correlations.columns)
    ax.set(title=name, xlabel="Maturity in years")
axes[0].set_ylabel("Correlation with the factor")
axes[0].legend()

# %%
# **The paper's estimator is unsuitable.** It is identified and borderline stable, but its first
# stage fits the long end almost exactly, and explains only 40% of the one-year yield, where
# principal components explain 89%.
#
# The volatility rotation of those components is identified, and separates a long-end from a
# short-end factor. It fails the stability criterion, which the unrotated level, slope and curvature
# meet.

plt.show()
