"""Unseeded data and sampling, inside a function, with a timer."""

import time

import numpy as np
import pymc as pm


def main():
    counts = np.random.poisson(4.2, 40) + np.random.default_rng().poisson(1, 40)
    with pm.Model():
        rate = pm.Gamma("rate", 2, 0.5)
        pm.Poisson("counts", rate, observed=counts)
        start = time.perf_counter()
        idata = pm.sample()
    results = {"seconds": time.perf_counter() - start, "rate": float(idata.posterior["rate"].mean())}
    print(results)


if __name__ == "__main__":
    main()
