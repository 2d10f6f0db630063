"""The Python interface. docs/python.md describes it."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .cases.case import Case
from .cases.criteria import Criteria
from .cases.family import FAMILY_OR_NAME
from .cases.load import load_case
from .cases.registry import find_example_model
from .derivation.case import DERIVATION_TIMEOUT, DerivedCase, convert_to_case, get_refusal_reason, is_model
from .draws.record import Dependence
from .errors import InputError
from .execution.libraries import ModelData, is_stan_file, resolve_model
from .execution.setup import validate_address
from .reporting.notebook import DisplayablePosterior, add_display_methods
from .runner.planning import bind_environment, plan_fits
from .validation import MODEL_DATA, ArgumentRule, to_tuple, validate_arguments

if TYPE_CHECKING:
    from .calibration.results import Calibration
    from .comparison.changes import Changes
    from .comparison.equivalence.pages import DisplayableComparison
    from .execution.setup import Sampler
    from .reporting.displayable import DisplayableResult as Result
    from .reporting.displayable import DisplayableRun as Run
    from .results import results
    from .runner.resuming import Execution

# A PyMC or Bambi model, a function that returns one, a NumPyro model function, the address of any, or FILE.stan.
Model = Any
EXECUTION_KEYWORDS = ("seed", "jobs", "scheduler", "resume", "command", "progress")
SAMPLING_KEYWORDS = ("draws", "tune", "chains", "start", "rounds", "timeout", "coupled_chains", "var", "only", "plain")


def _is_user_model(value: Any) -> bool:
    """Whether `value` is a model. One that is recognised and not supported raises a specific InputError."""
    is_address = isinstance(value, str | Path) and (is_model(value) or Path(value).suffix in (".py", ".ipynb"))
    if is_address and not is_stan_file(value):
        validate_address(str(value), "model", ())
    return is_model(value)


def _is_case(value: Any) -> bool:
    return isinstance(value, Case) or _is_user_model(value)


def _normalise_cases(value: Any) -> Any:
    """Return a single case, model or suite unchanged, and any other iterable as a tuple."""
    return value if _is_case(value) or isinstance(value, str | Path) else to_tuple(value)


_MODEL = ArgumentRule(
    "a PyMC or Bambi model, a function that returns one, a NumPyro model, 'FILE.py:NAME' or 'FILE.stan'", _is_user_model
)
_CASE = ArgumentRule(f"a case, or {_MODEL.expected}", _is_case)
_CASES = ArgumentRule(
    "a case, a PyMC or Bambi model, a NumPyro or Stan model, a list of these, or a suite",
    lambda cases: not isinstance(cases, tuple) or all(map(_is_case, cases)),
    _normalise_cases,
)
# Here `draws` is not a count. Its reader validates it, and names the formats that it accepts.
_DRAWS = ArgumentRule("a set of draws")


@validate_arguments(model=FAMILY_OR_NAME)
def example(name: str, model: str | None = None, **keywords: Any) -> Case:
    """A built-in data set with its own prior.

    Parameters
    ----------
    name
        Such as "rainfall"; docs/examples.md lists them.
    model
        By default "conjugate", or the example's own model if it is not normal data.
    keywords
        The keywords of `load_case`. `prior=` overrides the example's key by key.
    """
    return load_case(model or find_example_model(name), example=name, **keywords)


def _attach_data(subject: Any, data: ModelData) -> Any:
    """Return the model `subject`, or each of a tuple of models, with `data`; or `subject` itself if `data` is None."""
    if data is None:
        return subject
    if isinstance(subject, tuple):
        return tuple(_attach_data(model, data) for model in subject)
    if not is_model(subject):
        raise InputError("data is for a model of your own; a case or a suite holds its data already")
    return resolve_model(subject, data)


@validate_arguments(model=_MODEL, data=MODEL_DATA)
def derive(
    model: "Model",
    *,
    data: ModelData = None,
    name: str | None = None,
    tolerance: float = 0.1,
    seconds: float = DERIVATION_TIMEOUT,
) -> Case:
    """The case of your own model, whose posterior is derived from its log density. docs/own-model.md says how.

    `exact`, `check` and `run` also accept a model directly; this lets you name it, or change the time limit.

    Parameters
    ----------
    model
        A PyMC or Bambi model, a function that returns one, a NumPyro model function, "FILE.py:NAME" of any of these,
        or "FILE.stan".
    data
        Stan's data, or the function's keyword arguments: a dict, or the path of a JSON file.
    name
        What reports call the case.
    tolerance
        A smaller one makes the reference more precise.
    seconds
        A posterior that cannot be derived in this time is refused.
    """
    return DerivedCase(_attach_data(model, data), name, tolerance, seconds)


@validate_arguments(case=_CASE, data=MODEL_DATA)
def exact(case: "Case | Model", *, data: ModelData = None, tolerance: float = 0.1) -> DisplayablePosterior:
    """The exact `Posterior`, which also has `summary()` and `plot()`, and displays as a table in a notebook.

    Parameters
    ----------
    case, data
        A case, or your own model and its data as `derive` takes them.
    tolerance
        For your own model, a smaller one makes the posterior more precise.

    Raises
    ------
    InputError
        With the reason, if no trustworthy posterior can be derived.
    """
    case = convert_to_case(_attach_data(case, data), tolerance)
    if reason := get_refusal_reason(case):
        raise InputError(reason)
    return add_display_methods(case.posterior)


@validate_arguments(draws=_DRAWS, case=_CASE, data=MODEL_DATA)
def check(
    draws: Any,
    case: "Case | Model",
    *,
    data: ModelData = None,
    alpha: float = 0.001,
    tolerance: float = 0.1,
    coupled_chains: bool = False,
    particles: bool = False,
    var: Mapping[str, str] | None = None,
    out: Path | str | None = None,
) -> "Result":
    """Judge draws that were made elsewhere.

    Parameters
    ----------
    draws
        InferenceData, a DataTree, a DataFrame, a dict of (chain, draw) arrays, or a file.
    case, data
        A case, or your own model and its data as `derive` takes them.
    alpha
        The maximum probability that correct draws fail.
    tolerance
        The error that a pass rules out, in posterior sds.
    coupled_chains
        The chains interact, as an ensemble's walkers do.
    particles
        Each chain is one run of SMC.
    var
        Maps a quantity to its name in `draws`.
    out
        A new directory for the report. Without it, nothing is written.
    """
    from .cases.matching import load_draws
    from .runner.checking import check_draws, check_without_reference

    criteria, output_directory = Criteria(alpha, tolerance), Path(out) if out else None
    case = convert_to_case(_attach_data(case, data), tolerance)
    if get_refusal_reason(case):
        checked_run = check_without_reference(case, criteria, ["draws"], output_directory)
    else:
        loaded_draws = load_draws(draws, case, var).with_dependence(get_dependence(coupled_chains, particles))
        checked_run = check_draws(loaded_draws, case, criteria, out=output_directory)
    return _make_displayable(checked_run).results[0]


def get_dependence(coupled_chains: bool, particles: bool) -> Dependence:
    """Return the dependence between chains that the two flags declare."""
    if coupled_chains and particles:
        raise InputError("draws are either coupled chains or particles, not both")
    return "particles" if particles else "coupled" if coupled_chains else "chains"


@validate_arguments(draws=_DRAWS)
def assert_exact(draws: Any, case: "Case | Model", **options: Any) -> "Result":
    """Raise AssertionError, with the findings, unless the draws pass. Takes `check`'s options."""
    __tracebackhide__ = True
    result = check(draws, case, **options)
    if result.verdict != "pass":
        raise AssertionError(
            "\n  ".join([f"{result.case} / {result.model}: {result.verdict}", *result.findings, *result.notes])
        )
    return result


@validate_arguments((*SAMPLING_KEYWORDS, *EXECUTION_KEYWORDS), cases=_CASES, data=MODEL_DATA)
def run(
    cases: "Case | Model | Sequence[Case | Model] | str | Path" = "notes",
    sampler: "Sampler | Sequence[Sampler] | None" = None,
    *,
    data: ModelData = None,
    options: Mapping[str, Any] | None = None,
    alpha: float | None = None,
    tolerance: float | None = None,
    out: Path | str | None = None,
    env: str | Path | None = None,
    env_python: str | None = None,
    env_date: str | date | None = None,
    **settings: Any,
) -> "Run":
    """Sample, and judge the draws.

    Parameters
    ----------
    cases
        A case or your own model; several of them; or a suite, by its built-in name or its file.
    sampler
        A built-in name, a function, "FILE.py:FUNCTION", or several of these.
    data
        The data of your own model, as `derive` takes them.
    options
        The sampler's, such as {"target_accept": 0.9}. A list of values is a sweep.
    alpha, tolerance, out
        As in `check`. Alpha is divided among the fits.
    env
        The environment to sample in: requirements, a requirements file, a source checkout, a virtual environment or
        an interpreter. By default this one.
    env_python, env_date
        For an environment that is built: its Python version, such as "3.12", and the latest release date to admit.
    settings
        The command's options: draws, tune, chains, start, rounds, timeout, coupled_chains, var, only, plain, seed,
        jobs, scheduler and resume.

    Raises
    ------
    UnusableEnvironmentError
        If `env` cannot be installed, or cannot import PyMC.
    """
    from .execution.lanes import use_scheduler
    from .runner.runner import run_fits

    execution = _extract_execution(settings, out)
    with use_scheduler(execution.scheduler):
        fits, criteria = plan_fits(_attach_data(cases, data), sampler, options, alpha, tolerance, **settings)
        fits, execution = bind_environment(fits, execution, env, env_python, env_date)
        return _make_displayable(run_fits(fits, criteria, execution))


def _extract_execution(settings: dict[str, Any], out: Path | str | None) -> "Execution":
    """Remove `EXECUTION_KEYWORDS` from `settings`, and return them as an `Execution` that writes to `out`."""
    from .runner.resuming import Execution

    keywords = {key: settings.pop(key) for key in EXECUTION_KEYWORDS if key in settings}
    return Execution(out=Path(out) if out else None, **keywords)


def _make_displayable(stored_run: "results.Run") -> "Run":
    from .reporting.displayable import DisplayableRun

    return DisplayableRun.from_run(stored_run)


@validate_arguments((*SAMPLING_KEYWORDS, *EXECUTION_KEYWORDS), case=_CASE)
def calibrate(
    case: Case,
    sampler: "Sampler" = "nutpie",
    *,
    datasets: int = 200,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    options: Mapping[str, Any] | None = None,
    alpha: float | None = None,
    tolerance: float | None = None,
    out: Path | str | None = None,
    env: str | Path | None = None,
    env_python: str | None = None,
    env_date: str | date | None = None,
    **settings: Any,
) -> "Calibration":
    """Check one setup on many simulated data sets.

    Parameters
    ----------
    case
        Its family simulates data like its own.
    datasets
        How many to simulate.
    ranges
        By key, the (low, high) range that the data sets cover, where the family has such keys.
    sampler, options, alpha, tolerance, out, env, env_python, env_date, settings
        As in `run`, with one sampler and one value for each option.
    """
    from .calibration.calibrate import calibrate_fit

    if isinstance(case, DerivedCase) or is_model(case):
        raise InputError("calibrate simulates data from a family, so it needs --model; `run` checks your own model")
    execution = _extract_execution(settings, out)
    fits, criteria = plan_fits(case, sampler, options, alpha, tolerance, **settings)
    if len(fits) != 1:
        raise InputError("calibrate checks one setup: give one sampler, and one value for each option")
    fits, execution = bind_environment(fits, execution, env, env_python, env_date)
    return calibrate_fit(fits[0], datasets, ranges or {}, criteria, execution)


@validate_arguments()
def open_run(path: Path | str) -> "Run":
    """Return the run stored at `path`, a directory or its results.json."""
    from .results.run_directory import load_run

    return _make_displayable(load_run(path))


@validate_arguments()
def compare(
    before: Any,
    after: Any,
    *,
    fail_on_slower: bool = False,
    alpha: float | None = None,
    tolerance: float | None = None,
    only: Sequence[str] | str = (),
    coupled_chains: bool = False,
    particles: bool = False,
) -> "Changes":
    """What changed between two runs of the same cases, or between two sets of draws of any model.

    The result has a `verdict`, `findings` and, for draws, the `resolution`: the size of change that is ruled out.

    Parameters
    ----------
    before, after
        Two runs, their directories or their results.json; or two sets of draws, in any form that `check` takes.
    fail_on_slower
        For runs: count a fall in effective draws per second as a regression.
    alpha
        For draws: the maximum probability that two sets from one distribution fail. By default 0.001.
    tolerance
        For draws: the change that a pass rules out, in posterior sds. By default 0.2.
    only
        For draws: the variables to compare. By default all.
    coupled_chains, particles
        For draws: as in `check`.
    """
    from .comparison.stored import DrawsOptions, compare_stored

    options = DrawsOptions(alpha, tolerance, tuple(only), get_dependence(coupled_chains, particles))
    return compare_stored(before, after, fail_on_slower, options)


@validate_arguments(a=_MODEL, b=_MODEL, data=MODEL_DATA)
def compare_models(
    a: "Model",
    b: "Model",
    data: ModelData = None,
    *,
    var: Mapping[str, str] | None = None,
    seed: int = 0,
    out: Path | str | None = None,
) -> "DisplayableComparison":
    """Whether two programs are the same model. docs/ports.md says how that is decided.

    The result has a `verdict`, `findings`, the `variables` that a difference depends on, its `causes`, and `plot()`.

    Parameters
    ----------
    a, b
        Two models in any libraries, as `derive` takes them.
    data
        Stan's data, and the keyword arguments of either function: a dict, or the path of a JSON file.
    var
        Maps a name in `a` to its counterpart in `b`, such as {"b0": "beta[1]", "tau": "sigma**-2"}.
    seed
        Used only if the densities cannot be mapped, and the models are sampled.
    out
        A new directory for the report. Without it, nothing is written.
    """
    from .comparison.equivalence import compare as comparing
    from .comparison.equivalence.pages import DisplayableComparison

    comparison = comparing.compare_models(a, b, data, var or {}, seed, Path(out) if out else None)
    return DisplayableComparison.model_construct(**vars(comparison))


def assert_equivalent(a: "Model", b: "Model", data: ModelData = None, **options: Any) -> "DisplayableComparison":
    """Raise AssertionError, with the findings, unless `compare_models` passes. Takes its options."""
    __tracebackhide__ = True
    comparison = compare_models(a, b, data, **options)
    if comparison.verdict != "pass":
        raise AssertionError(str(comparison))
    return comparison
