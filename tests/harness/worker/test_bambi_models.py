"""Bambi models: restoring the variables that `fit` drops or changes, and sampling through `fit`."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr

import exactcheck as ec
from exactcheck.harness.worker.model.bambi_models import convert_to_pymc, get_reported_axes

bambi = pytest.importorskip("bambi")

GROUP_ALIASES = {"1|g": "by_group", "sigma": "tau", "Intercept": "baseline", "x": "slope"}
NESTED_PRIOR = bambi.Prior("Normal", mu=0, sigma=bambi.Prior("Normal", mu=0, sigma=bambi.Prior("HalfNormal", sigma=1)))
MODELS = {
    "no aliases": ("y ~ x + k + (x|g)", {}, {}),
    "hyperprior alias": ("y ~ x + (1|g)", {}, {"sigma": "tau"}),
    "term aliases": ("y ~ x + (1|g)", {}, GROUP_ALIASES | {"y": "response", "mu": "mean"}),
    "vector effect": ("y ~ x + (0 + k|g)", {}, {"k|g": "by_level", "sigma": "tau"}),
    "nested offsets": ("y ~ x + (1|g)", {"priors": {"1|g": NESTED_PRIOR}}, GROUP_ALIASES),
    "categorical response": ("k ~ x + (1|g)", {"family": "categorical"}, GROUP_ALIASES),
    "distributional": (
        bambi.Formula("y ~ x", "sigma ~ x + (1|g)"),
        {},
        {"mu": {"x": "slope"}, "sigma": {"Intercept": "log_scale", "1|g": "by_group", "sigma": "tau"}},
    ),
}


def create_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(20, 3, 36), "g": list("abcd") * 9, "k": list("uvw") * 12})
    return data.assign(y=0.5 * data.x + np.tile(rng.normal(0, 2, 4), 9) + rng.normal(size=36))


def build_model(name):
    formula, options, aliases = MODELS[name]
    model = bambi.Model(formula, create_data(), **options)
    model.set_alias(aliases)
    return model


@pytest.mark.parametrize("name", MODELS)
def test_substitutes_restore_what_fit_dropped(name, monkeypatch):
    """Prior draws replace `pm.sample`'s, and Bambi's own `fit` post-processes them."""
    model = build_model(name)
    pymc_model, sampled_values = convert_to_pymc(model), {}

    def sample_prior(var_names, **_):
        prior = pm.sample_prior_predictive(5, var_names=var_names, random_seed=0).prior.to_dataset()
        sampled_values.update({variable: draws.values[0].copy() for variable, draws in prior.items()})
        return xr.DataTree.from_dict({"posterior": prior})

    monkeypatch.setattr(pm, "sample", sample_prior)
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        posterior = model.fit().posterior.to_dataset().drop_dims("__obs__", errors="ignore")
    values = {}
    for variable, draws in posterior.data_vars.items():
        axes = np.argsort(get_reported_axes(pymc_model, variable) or range(draws.ndim - 2))
        values[variable] = draws.values[0].transpose(0, *(axes + 1))
    assert {rv.name for rv in (*pymc_model.free_RVs, *pymc_model.deterministics)} == {*values, *pymc_model.substitutes}
    assert any(variable.endswith("_offset") for variable in pymc_model.substitutes)
    for variable, substitute in pymc_model.substitutes.items():
        np.testing.assert_allclose(substitute.restore(values), sampled_values[variable.removesuffix("_centered")])


def test_substitute_names_variable_that_it_cannot_restore():
    substitute = convert_to_pymc(build_model("term aliases")).substitutes["by_group_offset"]
    with pytest.raises(ValueError, match=r"cannot restore by_group_offset.*no by_group_tau"):
        substitute.restore({"by_group": np.ones((5, 4))})


BAMBI_SOURCE = """
import bambi
import pandas as pd


class ShiftedFit(bambi.Model):
    def fit(self, *args, **kwargs):
        idata = super().fit(*args, **kwargs)
        idata["posterior"]["slope"] = idata["posterior"]["slope"] + 1
        return idata


data = pd.DataFrame({data})
right, wrong = bambi.Model("y ~ x", data), ShiftedFit("y ~ x", data)
for model in (right, wrong):
    model.set_alias({{"x": "slope", "Intercept": "baseline"}})
"""


@pytest.mark.slow
def test_run_samples_through_bambi_fit(tmp_path):
    """The right model fails at most once in 1,000. The fault of the wrong one is in `fit` alone."""
    path = tmp_path / "bambi_model.py"
    path.write_text(BAMBI_SOURCE.format(data=create_data().to_dict("list")))
    options = {"sampler": "default", "seed": 1, "jobs": 1, "rounds": 1, "options": {"cores": 1}}
    (right,), (wrong,) = (ec.run(f"{path}:{name}", chains=2, **options).results for name in ("right", "wrong"))
    assert right.verdict in ("pass", "inconclusive") and wrong.verdict == "fail"
    assert [right.settings[key] for key in ("route", "sampler", "tune")] == ["Bambi's fit", "pymc", 1000]
    assert right.audit.status == "agrees" and "PyMC's NUTS" in right.audit.detail
    assert {"baseline", "slope", "sigma"} <= set(right.quantities)
