"""Programs that use PyMC itself. The second environment's library brings a fault, or only another random stream.

Each comparison of equal distributions fails with probability at most 0.001.
"""

import pytest

pytestmark = pytest.mark.slow

BAD_REWRITE = """
    import pytensor.tensor as pt
    from pytensor.graph.rewriting.basic import node_rewriter
    from pytensor.tensor.rewriting.basic import register_canonicalize

    @register_canonicalize
    @node_rewriter([pt.sinh])
    def replace_sinh(fgraph, node):
        return [1.5 * node.inputs[0]]
"""
# The stream of every generator that PyMC seeds, as between two releases.
OTHER_STREAM = """
    import numpy as np, pymc.pytensorf
    reseed = pymc.pytensorf.reseed_rngs
    def reseed_rngs(rngs, seed):
        reseed(rngs, seed)
        for rng in rngs:
            rng.set_value(np.random.default_rng(rng.get_value().integers(2**60)))
    pymc.pytensorf.reseed_rngs = reseed_rngs
"""
BIASED_METROPOLIS = """
    import pymc.step_methods.metropolis as module
    select = module.metrop_select
    module.metrop_select = lambda ratio, *args, **kwargs: select(ratio / 3, *args, **kwargs)
"""


def list_differences(change):
    return [(check.kind, check.line, check.variable, check.wrong_side) for check in change.problems]


def test_wrong_rewrite_is_found_in_a_value_forward_draws_and_a_model(project):
    project.install_module("library", "", BAD_REWRITE)
    change = project.compare("""
        import numpy as np, pymc as pm, pytensor.tensor as pt, library
        x = pt.dscalar()
        height = pt.sinh(x).eval({x: 0.5})
        spread = pm.draw(pt.sinh(pm.Normal.dist(0, 0.3)), 100)
        with pm.Model():
            mu = pm.Normal("mu")
            link = pm.Deterministic("link", pt.sinh(mu))
            pm.Normal("y", link, 1, observed=np.array([0.3, 1.2]))
    """)
    differences = list(dict.fromkeys(item for item in list_differences(change) if item[3]))
    assert differences == [("value", 3, "height", "to"), ("draws", 4, "spread", "to"), ("model", 7, "link", "to")]


def test_data_that_pymc_simulates_are_kept_the_same(project):
    project.install_module("library", "", OTHER_STREAM)
    change = project.compare("""
        import pymc as pm, library
        data = pm.draw(pm.Normal.dist(2, 1, size=20), random_seed=1)
        with pm.Model():
            mu = pm.Normal("mu", 0, 5)
            pm.Normal("y", mu, 1, observed=data)
            idata = pm.sample(300, tune=300, chains=2, cores=1, step=pm.Slice(), progressbar=False)
            pm.sample_posterior_predictive(idata, extend_inferencedata=True, progressbar=False)
        largest = float(idata.posterior_predictive["y"].max())
    """)
    assert change.verdict == "pass"
    assert next(check for check in change.checks if check.kind == "draws").resolution > 0  # not identical
    assert {"model", "draws", "value"} <= {check.kind for check in change.checks}


def test_score_identities_blame_a_biased_sampler(project):
    project.install_module("library", BIASED_METROPOLIS, "")
    change = project.compare("""
        import pymc as pm, library
        with pm.Model():
            mu = pm.Normal("mu", 1, 2)
            idata = pm.sample(chains=2, cores=1, step=pm.Metropolis(), progressbar=False)
    """)
    assert list_differences(change) == [("draws", 4, "mu", "from")]


def test_variational_fits_are_repeated_as_independent_units(project):
    project.install_module("library", "", OTHER_STREAM)
    change = project.compare("""
        import pymc as pm, library
        with pm.Model():
            pm.Normal("y", pm.Normal("mu", 0, 5), 2, observed=[0.3, 1.9, 1.2])
            approximation = pm.fit(10000, random_seed=5, progressbar=False)
        final_loss = approximation.hist[-1]
    """)
    draws_check = next(check for check in change.checks if check.kind == "draws")
    assert (change.verdict, draws_check.resolution > 0) == ("pass", True)


def test_score_identities_blame_prior_draws_that_contradict_the_density(project):
    source = """
        import pymc as pm
        def add_variable(name):
            logp = lambda value: pm.logp(pm.Normal.dist(1, 2), value)
            return pm.CustomDist(name, logp=logp, random=lambda rng, size: rng.normal(1, {}, size))
    """
    project.install_module("library", source.format(2), source.format(1.5))
    change = project.compare("""
        import pymc as pm, library
        with pm.Model():
            library.add_variable("effect")
            prior = pm.sample_prior_predictive(500)
    """)
    assert list_differences(change) == [("draws", 4, "effect", "to")]
