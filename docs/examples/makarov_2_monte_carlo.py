"""
Makarov and Papanikolaou: the Monte Carlo
=========================================

Figure 1 of *Sources of Systematic Risk* simulates the model that was fitted to the industries, and
asks how well four methods recover the true factors. GLS with the true loadings and idiosyncratic
variances is the paper's upper bound. The fetcher downloads the input.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA, FactorAnalysis

from skhetfa import HeteroskedasticFactorAnalysis
from skhetfa.datasets import fetch_french, make_heteroskedastic_factors
from skhetfa.diagnostics import align_factors

daily = fetch_french("30_Industry_Portfolios_daily").loc["1963":"2004"].drop(columns="Other")
fitted = HeteroskedasticFactorAnalysis(4, method="gmm", period="M", aggregate=True).fit(daily)

# %%
# Each draw has the fitted loadings and idiosyncratic variances, the sample's length, and GARCH(1,1)
# factors. Every method's factors are matched one to one with the true ones.

methods = {
    "Varimax": FactorAnalysis(4, rotation="varimax"),
    "PCA": PCA(4),
    "Heteroskedastic": HeteroskedasticFactorAnalysis(4, method="gmm", period="M"),
}
weighted = fitted.components_ / fitted.noise_variance_
gls = np.linalg.solve(weighted @ fitted.components_.T, weighted)

draws = {}
for seed in range(40):
    truth = make_heteroskedastic_factors(
        len(daily),
        loadings=fitted.components_,
        noise_variance=fitted.noise_variance_,
        random_state=seed,
    )
    estimates = {name: method.fit_transform(truth.data) for name, method in methods.items()}
    estimates["GLS, true parameters"] = truth.data.to_numpy() @ gls.T
    for name, factors in estimates.items():
        draws[name, seed] = align_factors(truth.factors.to_numpy(), factors).correlations
draws = pd.DataFrame(draws).T

# %%
# Mean correlation with the true factors
# --------------------------------------

means = draws.groupby(level=0, sort=False).mean()
table = pd.DataFrame(
    {
        ("first factor", "paper"): [0.724, 0.917, 0.967, 0.974],
        ("first factor", "ours"): means.iloc[:, 0],
        ("other three", "paper"): [0.786, 0.591, 0.867, 0.882],
        ("other three", "ours"): means.iloc[:, 1:].mean(axis=1),
    }
)
print(table.round(3).to_string())

# %%
# The paper's conclusion holds: its method is close to the upper bound, and varimax and PCA are well
# below. Its finding that PCA recovers the first factor does not. In our fit the broad and the
# cyclical factor share the market, and the first principal component is a mixture of the two. Only
# one of them can be matched with it, which is why PCA's draws fall in clusters below.
#
# The distribution over the draws
# -------------------------------

figure, axes = plt.subplots(1, 4, figsize=(9, 2.6), sharex=True, sharey=True, layout="constrained")
for ax, factor in zip(axes, draws.columns, strict=True):
    ax.plot(draws[factor], draws.index.get_level_values(0), "o", alpha=0.25)
    ax.set(title=factor, xlabel="Correlation")
    ax.margins(y=0.15)
plt.show()
