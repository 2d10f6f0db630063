"""The data of each model. Indices count from 1, as Stan's do."""

import numpy as np
from scipy import special


def simulate_data():
    rng = np.random.default_rng(0)
    X, x = rng.normal(size=(100, 3)), rng.normal(size=80)
    group = np.arange(80) % 6
    person, item = (index.ravel() for index in np.indices((958, 20)))
    logits = rng.lognormal(0, 0.3, 20)[item] * (rng.normal(size=958)[person] - rng.normal(size=20)[item])
    log_variances = np.convolve(rng.normal(0, 0.4, 100), 0.8 ** np.arange(100))[:100]
    readings, inputs = rng.normal(1, 1.5, 60), np.linspace(0, 8, 12)
    covariance = [[1, 0.5, -0.6], [0.5, 1, 0.2], [-0.6, 0.2, 4]]
    return {
        "regression": {"N": 100, "K": 3, "X": X, "y": 4 + X @ [1, -2, 0.5] + rng.normal(0, 1.7, 100)},
        "hierarchy": {"J": 8, "y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]},
        "probit": {"N": 80, "x": x, "y": rng.binomial(1, 0.15 + 0.85 * special.ndtr(1.5 * x - 0.5))},
        "mixture": {"N": 120, "y": np.concatenate([rng.normal(-2, 0.7, 45), rng.normal(2, 1.2, 75)])},
        "simplex": {"G": 3, "K": 4, "counts": rng.multinomial(60, [0.1, 0.2, 0.3, 0.4], 3)},
        "lkj": {"N": 40, "K": 3, "y": rng.multivariate_normal([1, 0, -1], covariance, 40)},
        "truncation": {"N": (readings > 0.5).sum(), "threshold": 0.5, "y": readings[readings > 0.5]},
        "volatility": {"T": 100, "y": rng.normal(0, np.exp(log_variances / 2))},
        "irt": {
            **{"N": len(item), "P": 958, "I": 20, "person": person + 1, "item": item + 1},
            "y": rng.binomial(1, special.expit(logits)),
        },
        "counts": {
            **{"N": 80, "G": 6, "group": group + 1, "x": x},
            "y": rng.poisson(rng.gamma(5, np.exp(1.5 + rng.normal(0, 0.4, 6)[group] + 0.3 * x) / 5)),
        },
        "ordinal": {"N": 80, "x": x, "y": 1 + np.digitize(1.2 * x + rng.logistic(size=80), [-1, 0.3, 1.5])},
        "process": {"N": 12, "x": inputs, "y": rng.poisson(np.exp(1 + np.sin(inputs)))},
    }
