"""Everything that PyMC exports has a case in the features suite, or a reason here for having none."""

import inspect
import re

import pymc as pm

from exactcheck.harness.features.cases import list_features
from exactcheck.harness.features.source import extract_source, format_literal

REASONS = {
    "an approximation has no exact answer; `run --sampler advi` measures how far off it is": """
        ADVI ASVGD SVGD FullRank FullRankADVI MeanField Empirical Group fit sample_approx Minibatch adadelta adagrad
        adagrad_window adam adamax apply_momentum apply_nesterov_momentum momentum nesterov_momentum norm_constraint
        rmsprop sgd total_norm_constraint Approximation ImplicitGradient Inference KLqp Stein
    """,
    "the rest of the upgrade suite or `run --sampler` checks it": "NUTS init_nuts sample_smc",
    "its chains interact, and the suite's calls assume that they do not": "DEMetropolis",
    "it needs a package that PyMC does not bring": "PolyaGamma",
    "it is another name for something that has a case, or is deprecated": """
        Lognormal DensityDist WishartBartlett gp.MarginalSparse math.sgn math.and_ math.or_ math.ge math.gt math.le
        math.lt math.kronecker math.as_tensor find_constrained_prior compile_pymc transforms.sum_to_1
    """,
    "it is a base class or plumbing, which every case goes through": """
        BaseModel FrozenModel Continuous Discrete Distribution SymbolicRandomVariable Point compile compile_fn
        compile_forward_sampling_function to_inference_data predictions_to_inference_data transforms.Transform
        gp.mean.Zero math.flatten_list math.logbern
    """,
    "a distribution or a process with a case uses it": """
        transforms.CholeskyCorrTransform transforms.CholeskyCovPacked transforms.ZeroSumTransform transforms.circular
        transforms.logodds transforms.simplex math.expand_packed_triangular math.cartesian math.kron_diag math.kron_dot
        math.kron_solve_lower math.kron_solve_upper math.flat_outer math.batched_diag
    """,
    "it is a rule of thumb, with no exact answer": "gp.approx_hsgp_hyperparams gp.approx_hsgp_periodic_m",
    "it draws a picture or reads a file, and computes nothing": """
        model_to_graphviz model_to_mermaid model_to_networkx get_data
    """,
    "its sign differs between releases": "find_hessian",
    "it builds a graph for other libraries to use, and users seldom call it": "vectorize_over_posterior",
}
EXEMPT_NAMES = {name for names in REASONS.values() for name in names.split()}
MODULES = {
    "": pm,
    "gp.": pm.gp,
    "gp.cov.": pm.gp.cov,
    "gp.mean.": pm.gp.mean,
    "transforms.": pm.distributions.transforms,
    "math.": pm.math,
}


def list_exports():
    result_names = set()
    for prefix, module in MODULES.items():
        names = getattr(module, "__all__", None) if prefix else None
        for name in names or (key for key in vars(module) if not key.startswith("_")):
            value = vars(module).get(name)
            defining_module = getattr(value, "__module__", None) or ""
            # PyMC 5's namespace also holds whatever its modules imported, and its exceptions.
            is_pymc_name = names or defining_module.startswith("pymc")
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            if is_pymc_name and not inspect.ismodule(value) and not is_error:
                result_names.add(prefix + name)
    return result_names


def list_covered_names(features):
    """Return the names that `features` have in their source, their arguments or their formulas."""
    result_names = set()
    for feature in features:
        code, arguments = (
            "\n".join(extract_source(feature.function).definitions),
            format_literal(dict(feature.arguments)),
        )
        for path in re.findall(r"\bpm\.([\w.]+)", code) + [
            requirement.removeprefix("pymc.") for requirement in feature.requirements
        ]:
            parts = path.removeprefix("distributions.").split(".")
            result_names |= {".".join(parts[:length]) for length in (1, 2, 3)}
        result_names |= set(re.findall(r"\btransforms\.\w+", code)) | set(re.findall(r"'([A-Z]\w+)'", arguments))
        if feature.area == "algebra":
            result_names |= {f"math.{name}" for name in re.findall(r"(\w+)\(", arguments)}
    return result_names


def test_list_features_covers_every_export_that_is_not_exempt():
    assert sorted(list_exports() - list_covered_names(list_features()) - EXEMPT_NAMES) == []


def test_list_features_covers_no_exempt_name():
    assert sorted(EXEMPT_NAMES & list_covered_names(list_features())) == []


def test_list_covered_names_detects_a_removed_feature():
    remaining_features = [feature for feature in list_features() if "Moyal" not in feature.name]
    assert list_exports() - list_covered_names(remaining_features) - EXEMPT_NAMES == {"Moyal"}
