"""Generate a script that reproduces a feature's failure with PyMC alone, for a bug report."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from textwrap import indent
from typing import Any

import numpy as np
from scipy import stats

from ...analytic.posterior import Posterior
from ...analytic.variables import split_name
from ..draws.record import Arrays
from ..execution.process import BACKEND_FLAGS
from .cases.feature import Feature, Values
from .fits import FeatureFit
from .source import FunctionSource, extract_source, format_literal, merge_sources

PERCENTILES = [10, 50, 90]
# Enough to show a pattern, and few enough to read.
MAX_PRINTED_VALUES = 3
# The correlations of this many exact draws have a standard error of 0.01.
EXACT_DRAW_COUNT = 10_000
# Five standard errors of the rank correlation of 4,000 independent draws.
CORRELATION_THRESHOLD = 0.08
_COMMON_IMPORTS = FunctionSource(("import numpy as np", "import pymc as pm", "import pytensor"), ())


def build_script(
    fit: FeatureFit, settings: Mapping[str, Any], prints: Sequence[str], other_features: Sequence[Feature] = ()
) -> str:
    """Return a script with the feature's code, its call with `settings`, which assigns `result`, and `prints`.

    `other_features` are added to the same model, if the failure depends on them.
    """
    source = merge_sources(
        [_COMMON_IMPORTS, *(extract_source(feature.function) for feature in (*other_features, fit.feature))]
    )
    header = [f'"""{fit.feature.name}"""', ""]
    if flags := BACKEND_FLAGS.get(fit.backend or ""):
        header += ["import os", "", f'os.environ["PYTENSOR_FLAGS"] = os.getenv("PYTENSOR_FLAGS", "") + ",{flags}"', ""]
    header += sorted(source.imports, key=lambda line: line.split()[1])
    body = [*_format_model_calls(fit.feature, settings, other_features), "", *prints]
    return "\n\n\n".join(["\n".join(header), *source.definitions, "\n".join(body).rstrip()]) + "\n"


def _format_model_calls(feature: Feature, settings: Mapping[str, Any], other_features: Sequence[Feature]) -> list[str]:
    if feature.call == "density":
        logp = (
            f'pytensor.function([], pm.logp(model["x"], {format_literal(feature.point)}).sum(), mode="FAST_COMPILE")()'
        )
        return [
            "with pm.Model() as model:",
            indent(_format_feature_call(feature), "    "),
            f'result = {{"logp": {logp}}}',
        ]
    if feature.call not in ("prior", "posterior"):
        return [f"result = {_format_feature_call(feature, settings)}"]
    seed, lines = settings["random_seed"], []
    for index, other in enumerate(other_features):
        lines += [f'with pm.Model("part{index}"):', indent(_format_feature_call(other), "    ")]
    has_callback = "def postprocess(" in "".join(extract_source(feature.function).definitions)
    lines.append(f"postprocess = {_format_feature_call(feature)}" if has_callback else _format_feature_call(feature))
    if feature.call == "prior":
        lines.append(f"idata = pm.sample_prior_predictive({settings['draws']}, random_seed={seed})")
        lines.append('result = {**idata.prior.data_vars, **getattr(idata, "prior_predictive", {})}')
    else:
        lines.append(f"idata = pm.sample({', '.join(_format_keywords(settings))})")
        lines.append("result = dict(idata.posterior.data_vars)")
    if has_callback:
        lines.append(f"result |= postprocess(idata, {seed + 1})")
    return ["with pm.Model():", indent("\n".join(lines), "    ")]


def _format_keywords(arguments: Mapping[str, Any]) -> list[str]:
    return [f"{key}={format_literal(value)}" for key, value in arguments.items()]


def _format_feature_call(feature: Feature, settings: Mapping[str, Any] | None = None) -> str:
    arguments = "".join(f"\n    {keyword}," for keyword in _format_keywords({**feature.arguments, **(settings or {})}))
    name = feature.function.partition(":")[2]
    return f"{name}({arguments}\n)" if arguments else f"{name}()"


def format_value_prints(expected_values: Values) -> list[str]:
    """Return statements that print each value of `result` beside its entry in `expected_values`."""
    rounded = {name: np.round(np.asarray(exact, dtype=float), 8).tolist() for name, exact in expected_values.items()}
    return [
        f'print({name!r}, result[{name!r}], "should be", {str(exact)!r}, sep="\\n")' for name, exact in rounded.items()
    ]


def format_draw_prints(draws: Arrays, posterior: Posterior, shape: tuple[int, int]) -> list[str]:
    """Return statements that print the worst percentiles of `draws`, and a wrong correlation or `shape` if any."""
    exact = posterior.draw(EXACT_DRAW_COUNT, 0)
    names = [name for name in draws if name in exact]
    sampled = {name: np.nan_to_num(draws[name].ravel()) for name in names}
    distances = {name: stats.ks_2samp(sampled[name], exact[name], method="asymp").statistic for name in names}
    lines = []
    for name in sorted(names, key=distances.__getitem__, reverse=True)[:MAX_PRINTED_VALUES]:
        exact_percentiles = [float(f"{value:.3g}") for value in np.percentile(exact[name], PERCENTILES)]
        expression = f"np.percentile({_format_element_access(name)}, {PERCENTILES})"
        lines.append(
            f'print("10%, 50% and 90% points of {name}:", {expression}, "should be about {exact_percentiles}")'
        )
    varying_names = [name for name in names if np.ptp(sampled[name]) > 0]
    if len(varying_names) > 1:
        sampled_correlations, exact_correlations = (
            np.corrcoef([stats.rankdata(arrays[name]) for name in varying_names]) for arrays in (sampled, exact)
        )
        i, j = max(
            combinations(range(len(varying_names)), 2),
            key=lambda pair: abs(sampled_correlations[pair] - exact_correlations[pair]),
        )
        if abs(sampled_correlations[i, j] - exact_correlations[i, j]) > CORRELATION_THRESHOLD:
            first, second = _format_element_access(varying_names[i]), _format_element_access(varying_names[j])
            expression = f"spearmanr({first}.ravel(), {second}.ravel())[0]"
            label = f"rank correlation of {varying_names[i]} and {varying_names[j]}:"
            lines += [
                "from scipy.stats import spearmanr",
                f'print("{label}", {expression}, "should be about {exact_correlations[i, j]:.2f}")',
            ]
    if draws[names[0]].shape != shape:
        lines.append(f'print("chains and draws:", {_format_element_access(names[0])}.shape, "should be {shape}")')
    return lines


def _format_element_access(quantity: str) -> str:
    variable, index = split_name(quantity)
    array = f'np.asarray(result["{variable}"])'
    return f"{array}[..., {index}]" if index else array
