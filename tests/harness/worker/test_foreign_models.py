"""Stan and NumPyro, for real. The Stan tests are in one file, so that one process compiles the five programs."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import exactcheck as ec
from exactcheck.harness.derivation.model_density import ModelDensity
from exactcheck.harness.execution.libraries import resolve_model
from exactcheck.harness.worker.foreign.installation import describe_missing_library

pytestmark = pytest.mark.slow
needs_stan = pytest.mark.skipif(bool(describe_missing_library("stan")), reason=str(describe_missing_library("stan")))

PORTS = Path(__file__).parents[3] / "benchmarks" / "port_models"
STAN_SCHOOLS, NUMPYRO_SCHOOLS = str(PORTS / "hierarchy.stan"), f"{PORTS}/in_numpyro.py:hierarchy"
SCHOOLS = {"J": 8, "y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}
SCHOOL_OPTIONS = [
    pytest.param(f"--stan-model {STAN_SCHOOLS}", marks=needs_stan, id="stan"),
    pytest.param(f"--numpyro-model {NUMPYRO_SCHOOLS}", id="numpyro"),
]
LAYOUT_PROGRAM = """
data { matrix[2, 3] M; int index; }
parameters { matrix[2, 3] B; simplex[3] p; real<lower=1, upper=4> s; ordered[2] c; }
model {
  #include "prior.stan"
  to_vector(B) ~ normal(to_vector(M), s);
  if (c[1] > 50) reject("too large");
}
generated quantities { matrix[3, 2] Bt = B'; real noise = normal_rng(0, 1); int rare = bernoulli_rng(1e-9); }
"""
LAYOUT_DATA = {"M": [[1, 2, 3], [4, 5, 6]], "index": 2, "labels": ["a", None]}


@pytest.fixture
def schools_file(tmp_path):
    (tmp_path / "schools.json").write_text(json.dumps(SCHOOLS))
    return tmp_path / "schools.json"


@pytest.fixture
def layout_program(tmp_path):
    (directory := tmp_path / "o'brien $(x) models").mkdir()
    (directory / "prior.stan").write_text("target += log(p[index]);\nc ~ std_normal();")
    (directory / "my model.stan").write_text(LAYOUT_PROGRAM)
    return directory / "my model.stan"


@pytest.mark.parametrize("option", SCHOOL_OPTIONS)
def test_exact_matches_quadrature_on_eight_schools(cli, option, schools_file):
    document = cli(f"exact {option} --json --model-data", schools_file).json
    mu, tau = (document["quantities"][name] for name in ("mu", "tau"))
    # By two-dimensional quadrature. 0.01 is 0.003 posterior sd.
    assert [mu["mean"], mu["sd"], tau["mean"]] == pytest.approx([4.396821, 3.317704, 3.597705], abs=0.01)
    assert document["reference"]["kind"] == "integrated"


@pytest.mark.parametrize("model", [pytest.param(STAN_SCHOOLS, marks=needs_stan), NUMPYRO_SCHOOLS])
def test_own_sampler_passes_and_shifted_draws_fail(model):
    """The false-alarm rate is 0.001."""
    (result,) = ec.run(model, data=SCHOOLS, options={"target_accept": 0.95}, seed=1).results
    assert (result.verdict, result.audit.status) == ("pass", "agrees")
    assert result.settings["target_accept"] == 0.95
    posterior = result.idata["posterior"].to_dataset()
    shifted = {name: posterior[name].values + (name == "mu") for name in posterior if name != "theta"}
    assert ec.check(shifted, model, data=SCHOOLS).verdict == "fail"


@needs_stan
def test_languages_suite_passes_with_speeds(cli, tmp_path):
    """The false-alarm rate is 0.001."""
    process = cli("run --suite languages --seed 1 --out", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert {(result["sampler"], result["verdict"], result["audit"]["status"]) for result in results} == {
        (library, "pass", "agrees") for library in ("pymc", "numpyro", "stan")
    }
    assert (process.returncode, len(results), process.stdout.count("ESS/s")) == (0, 9, 9)


@needs_stan
def test_stan_program_of_another_family_fails_its_audit(cli):
    program = Path(__file__).parents[3] / "models" / "stan" / "flat.stan"
    (result,) = cli("run --model conjugate --example rainfall --json --stan-model", program).json["results"]
    assert (result["verdict"], result["at_fault"]) == ("fail", "model")


@needs_stan
def test_stan_density_matches_scipy(layout_program):
    density = ModelDensity(resolve_model(layout_program, LAYOUT_DATA), 1800)
    transforms = {variable.name: variable.transform for variable in density.free_variables}
    assert transforms == {"B": None, "p": "simplex", "s": "interval", "c": "ordered"}
    assert list(density.named_variables) == ["B", "p", "s", "c", "Bt"]
    B, p, s, c = np.arange(6.0).reshape(2, 3) ** 2, np.array([0.2, 0.5, 0.3]), 2.5, np.array([-1, 0.5])
    values = {"B": [B] * 3, "p": [p] * 3, "s": [s, 5, s], "c": [c, c, c + 60]}
    inside, outside, rejected = density.unconstrain({name: np.array(x) for name, x in values.items()})
    expected = np.log(0.5) + stats.norm.logpdf(c).sum() + stats.norm.logpdf(B, LAYOUT_DATA["M"], s).sum()
    assert density.evaluate_without_jacobian(np.array([inside, rejected])) == pytest.approx([expected, -np.inf])
    assert np.isnan(outside).any()
    assert density.compute_values(inside, ["Bt"]) == pytest.approx(B.T.ravel())
    steps = 1e-6 * np.eye(density.dimension)
    differences = (density.evaluate(inside + steps) - density.evaluate(inside - steps)) / 2e-6
    assert density.compute_gradient(inside) == pytest.approx(differences, abs=1e-5)
    assert sorted(path.name for path in layout_program.parent.iterdir()) == ["my model.stan", "prior.stan"]


@needs_stan
def test_stan_errors_name_the_cause(layout_program):
    for data, cause in (
        ({"M": LAYOUT_DATA["M"]}, "needs the data index"),
        (LAYOUT_DATA | {"M": [[1, 2], [3, 4]]}, "data do not match my model.stan.*variable name=M"),
        ({"index": 1}, "they have no M"),
        (LAYOUT_DATA | {"index": 0}, "index 0 out of range"),
    ):
        with pytest.raises(ec.InputError, match=cause):
            ec.exact(layout_program, data=data)
    # An edited include is not served from the cache.
    layout_program.with_name("prior.stan").write_text("c ~ normol(0, 1);")
    with pytest.raises(ec.InputError, match=r"does not compile.*line 1.*normol"):
        ec.exact(layout_program, data=LAYOUT_DATA)


@pytest.mark.parametrize("original", [pytest.param(STAN_SCHOOLS, marks=needs_stan), f"{PORTS}/in_pymc.py:hierarchy"])
def test_compare_models_across_libraries(cli, original, schools_file, tmp_path):
    right = cli(f"compare-models {original} {NUMPYRO_SCHOOLS} --json --model-data", schools_file)
    assert (right.returncode, right.json["verdict"], right.json["method"]) == (0, "pass", "density")
    (tmp_path / "port.py").write_text((PORTS / "in_numpyro.py").read_text().replace("Cauchy(5)", "Cauchy(5.05)"))
    wrong = cli(f"compare-models {original} {tmp_path}/port.py:hierarchy --json --model-data", schools_file)
    assert (wrong.returncode, wrong.json["variables"]) == (1, ["tau"])
    assert "half-Cauchy(scale=5.05) in B" in wrong.json["findings"][-1]


def test_numpyro_function_is_evaluated_in_double_precision_and_takes_a_user_sampler():
    """Exact draws fail with probability at most 0.001, and wider ones are the negative control."""
    import numpyro

    def model(y):
        numpyro.sample("y", numpyro.distributions.Normal(numpyro.sample("m", numpyro.distributions.Normal(1e8))), obs=y)

    def draw_normal(grad, chains, draws, rng, factor):
        precision = grad([1e8])[0] - grad([1e8 + 1])[0]
        return 1e8 + grad([1e8])[0] / precision + factor * rng.standard_normal((chains, draws, 1)) / np.sqrt(precision)

    data = {"y": 1e8 + 1, "unused": 0}
    assert ec.exact(model, data=data).marginal("m").mean - 1e8 == pytest.approx(0.5, abs=1e-3)
    run = ec.run(model, draw_normal, data=data, options={"factor": [1.0, 1.3]}, seed=1)
    assert [result.verdict for result in run.results] == ["pass", "fail"]
    with pytest.raises(ec.InputError, match="model needs the data y; the data have only Y"):
        ec.exact(model, data={"Y": 1})


@needs_stan
def test_upgrade_compares_draws_and_densities(cli, schools_file, second_environment):
    """The false-alarm rate is 0.001. The tests of `upgrade` on PyMC models have the negative controls."""
    arguments = f"upgrade --from {sys.executable} --to {second_environment} --seed 1 --json --model-data"
    changes = cli(arguments, schools_file, "--stan-model", STAN_SCHOOLS).json
    assert (changes["verdict"], changes["density"]["verdict"], changes["draws"][0]["verdict"]) == ("pass",) * 3
