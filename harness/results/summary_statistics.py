"""Statistics that do not affect a verdict: exact and sample moments and quantiles, and ArviZ's diagnostics."""

import warnings

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.marginals import Marginal
from ...analytic.variables import split_name
from ..draws.record import Dependence, Draws
from ..judging import series
from .results import Comparison, Diagnostics, Result
from .stored_fit import StoredFit

QUANTILES = {"median": 0.5, "lower": 0.025, "upper": 0.975}
# A longer table no longer fits on a screen beside its findings.
MAX_TABLE_QUANTITIES = 10
# ArviZ takes 2 ms for each quantity, so of more than this, only those with the smallest ESS are diagnosed.
MAX_DIAGNOSED_QUANTITIES = 100


def list_distinct_quantities(result: Result) -> list[str]:
    """Return the names of the quantities that are not forms of another."""
    return [name for name, quantity in result.quantities.items() if not quantity.same_as]


def rank_quantities(result: Result) -> list[str]:
    """Return the quantities' names, worst first: those that findings name, then by verdict and by error in ses."""
    priorities = {name: -index for index, name in enumerate(result.finding_subjects)}

    def get_severity(name: str) -> tuple[float, bool, bool, float]:
        quantity = result.quantities[name]
        errors = abs(quantity.shift) / quantity.shift_error, abs(quantity.log_sd) / quantity.log_sd_error
        return priorities.get(name, -np.inf), quantity.verdict == "fail", quantity.verdict != "pass", max(errors)

    return sorted(result.quantities, key=get_severity, reverse=True)


def select_table_quantities(result: Result) -> list[str]:
    """Return all the quantities in order, or the worst distinct ones if there are over `MAX_TABLE_QUANTITIES`."""
    if len(result.quantities) <= MAX_TABLE_QUANTITIES:
        return list(result.quantities)
    distinct = {*list_distinct_quantities(result), *result.finding_subjects}
    return [name for name in rank_quantities(result) if name in distinct][:MAX_TABLE_QUANTITIES]


def add_summary_statistics[AnyResult: Result](result: AnyResult, stored_fit: StoredFit | None) -> AnyResult:
    """Return a copy of `result` with its `table` and `diagnostics`, computed from `stored_fit`."""
    if result.table or not result.quantities or stored_fit is None:
        return result
    with np.errstate(all="ignore"):
        table = {
            name: _compare_statistics(stored_fit.get_values(name), stored_fit.marginals[name], result.dependence)
            for name in select_table_quantities(result)
        }
    predictions = {variable.name for variable in stored_fit.variables if variable.role == "prediction"}
    sampled_names = [name for name in stored_fit.draws.arrays if split_name(name)[0] not in predictions]
    sampled_names.sort(key=lambda name: result.quantities[name].ess if name in result.quantities else 0)
    diagnostics = _compute_diagnostics(
        [stored_fit.get_values(name) for name in sampled_names[:MAX_DIAGNOSED_QUANTITIES]], stored_fit.draws
    )
    return result.model_copy(update={"table": table, "diagnostics": diagnostics})


def _compare_statistics(values: Array, exact: Marginal, dependence: Dependence) -> dict[str, Comparison]:
    """Return five statistics, exact and from `values`, with their differences in Monte Carlo standard errors.

    Each is correct when a matching series has mean zero: the standardised draws, their squares less one, or the
    standardised indicator of lying below the exact quantile. Its error comes from that series' long-run variance.
    """
    rows: dict[str, tuple[float | None, float | None, Array | None]] = {}
    standardized = (values - exact.mean) / exact.sd if exact.mean is not None and exact.sd else None
    rows["mean"] = (exact.mean, None if exact.mean is None else values.mean(), standardized)
    squared = standardized**2 - 1 if standardized is not None and exact.tail_index > 4 else None
    rows["sd"] = (exact.sd, None if exact.sd is None else values.std(), squared)
    for (name, level), sample_quantile in zip(QUANTILES.items(), np.quantile(values, list(QUANTILES.values()))):
        exact_quantile = float(exact.quantile(level))
        probability = float(np.clip(exact.cdf(exact_quantile), 1e-6, 1 - 1e-6)) if exact.discrete else level
        rows[name] = (
            exact_quantile,
            sample_quantile,
            (probability - (values <= exact_quantile)) / np.sqrt(probability * (1 - probability)),
        )
    test_series = {name: np.clip(row[2], -1e6, 1e6) for name, row in rows.items() if row[2] is not None}
    sums = series.summarise_series(np.stack(list(test_series.values())), dependence)
    variance = series.estimate_long_run_variance(sums, dependence).tau * np.maximum(sums.variance, 1)
    errors = dict(zip(test_series, sums.mean / np.sqrt(variance / sums.count)))
    return {name: Comparison(exact=row[0], drawn=row[1], errors=errors.get(name)) for name, row in rows.items()}


def _compute_diagnostics(parameters: list[Array], draws: Draws) -> Diagnostics | None:
    """Return the worst rank-normalised R-hat and ESS (Vehtari et al. 2021) and BFMI, as ArviZ computes them."""
    if draws.dependence not in ("chains", "coupled") or draws.shape[1] < 4:
        return None
    from arviz_stats.base import array_stats

    stacked = np.stack(parameters)
    with warnings.catch_warnings(action="ignore"):  # stuck chains divide by zero; the verdict reports them
        diagnostics = {
            "rhat": array_stats.rhat(stacked).max() if draws.shape[0] > 1 else np.nan,
            "ess_bulk": array_stats.ess(stacked, method="bulk").min(),
            "ess_tail": array_stats.ess(stacked, method="tail", prob=(0.05, 0.95)).min(),
            "bfmi": array_stats.bfmi(draws.stats["energy"]).min() if "energy" in draws.stats else np.nan,
        }
    divergences = int(draws.stats["diverging"].sum()) if "diverging" in draws.stats else None
    return Diagnostics(
        divergences=divergences, **{name: value for name, value in diagnostics.items() if np.isfinite(value)}
    )
