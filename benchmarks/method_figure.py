"""Draw docs/method.svg: right and wrong draws of sigma2, before and after they are scored."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from scipy import stats

import exactcheck as ec
from exactcheck.analytic.marginals import scaled_inv_chi2

exact = ec.Case("flat", ec.Stats(n=10, mean=0, variance=1)).posterior.marginal("sigma2")
# A prior that is flat on sigma2 loses two degrees of freedom.
samplers = {"right draws": (exact, "#56B4E9"), "a wrong prior": (scaled_inv_chi2(7, 9 / 7), "#E69F00")}
scores = np.random.default_rng(0).standard_normal(20_000)

plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False, "axes.spines.right": False}
figure, (draws_axes, transform_axes, scores_axes) = plt.subplots(1, 3, figsize=(9, 2.6), layout="constrained")
value_grid, score_grid = np.linspace(0.15, 5, 200), np.linspace(-4, 4, 200)
for label, (marginal, colour) in samplers.items():
    draws = marginal.from_score(scores)
    for ax, samples, grid in ((draws_axes, draws, value_grid), (scores_axes, exact.to_score(draws), score_grid)):
        densities = np.histogram(samples, grid[::5])[0] / len(samples) / np.diff(grid[::5])
        ax.stairs(densities, grid[::5], fill=True, alpha=0.6, color=colour, label=label)
draws_axes.plot(value_grid, exact.pdf(value_grid), "k", label="exact")
transform_axes.plot(value_grid, exact.to_score(value_grid), "k")
scores_axes.plot(score_grid, stats.norm.pdf(score_grid), "k")
draws_axes.set(title="1. The draws", xlabel="sigma2", yticks=[])
transform_axes.set(title="2. The exact CDF, then Φ⁻¹", xlabel="sigma2", ylabel="score", ylim=(-4, 4))
scores_axes.set(title="3. Their scores, over N(0, 1)", xlabel="score", yticks=[])
draws_axes.legend(frameon=False)
figure.savefig(Path(__file__).parents[1] / "docs/method.svg", metadata={"Date": None, "Creator": None})
