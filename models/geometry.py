"""Distributions whose shapes are hard to sample."""

import numpy as np
import pymc as pm


def funnel() -> pm.Model:
    with pm.Model() as model:
        v = pm.Normal("v", sigma=3)
        pm.Normal("x", sigma=pm.math.exp(v / 2), shape=9)
    return model


def banana() -> pm.Model:
    with pm.Model() as model:
        x = pm.Normal("x", sigma=10)
        pm.Normal("y", mu=0.03 * (x**2 - 100))
    return model


def correlated_normal() -> pm.Model:
    position, frequency = np.mgrid[:100, :100]
    axes = np.sqrt(np.where(frequency == 0, 1, 2) / 100) * np.cos(np.pi * (2 * position + 1) * frequency / 200)
    with pm.Model() as model:
        pm.MvNormal("x", mu=np.zeros(100), cov=axes * np.logspace(4, 0, 100) @ axes.T)
    return model


def independent_normal() -> pm.Model:
    with pm.Model() as model:
        pm.Normal("x", shape=1000)
    return model


def cauchy() -> pm.Model:
    with pm.Model() as model:
        pm.Cauchy("x", alpha=0, beta=1)
    return model


def _build_two_modes(centre: float) -> pm.Model:
    with pm.Model() as model:
        pm.NormalMixture("x", w=np.array([0.3, 0.7]), mu=np.array([-centre, centre]), sigma=1)
    return model


def near_modes() -> pm.Model:
    return _build_two_modes(2)


def far_modes() -> pm.Model:
    return _build_two_modes(10)


def at_a_bound() -> pm.Model:
    with pm.Model() as model:
        pm.Beta("theta", alpha=0.2, beta=20.2)
    return model


def sparse_simplex() -> pm.Model:
    with pm.Model() as model:
        pm.Dirichlet("theta", a=np.array([0.1, 0.1, 7.1, 0.1, 0.1, 1.1, 0.1, 0.1, 0.1, 12.1]))
    return model
