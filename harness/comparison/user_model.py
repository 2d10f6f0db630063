"""Compare any model in two environments, with no need for its exact posterior."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from ..cases.criteria import Criteria
from ..draws.record import Arrays, Draws, concatenate_chains
from ..errors import InputError, format_list
from ..execution.code import serialize_code
from ..execution.pool import count_available_cores
from ..execution.process import SamplerError
from ..execution.seeds import derive_task_seed
from ..execution.setup import (
    DEFAULT_DRAWS,
    MAX_FIT_VALUES,
    VARIATIONAL,
    Setup,
    expand_setups,
    validate_address,
    validate_library,
)
from ..execution.workers import Workers, borrow_workers
from ..judging.decision import FALSE_PASS_RATE
from ..judging.rounds import get_round_fraction
from ..judging.verdict import Verdict
from ..worker.protocol import (
    ModelSource,
    ModelSpec,
    Request,
    SampleRequest,
    ValuesRequest,
    VariablesRequest,
    get_library,
)
from .changes import Changes, DensityChange, DrawsChange
from .density import compare_model_values
from .draws import compare_draws
from .fits import diff_mappings
from .pairing import align_sets

# Enough to detect a difference that holds over a tenth of the posterior, 999 times in 1000.
POINT_COUNT = 64
# Each round doubles the fits on both sides, so this is eight in each environment. A fit may take minutes.
DEFAULT_ROUNDS = 4
# Deterministics beyond this many values are compared only at the points. They are functions of free variables.
MAX_DETERMINISTIC_VALUES = 2000


@dataclass(frozen=True)
class ModelComparisonPlan:
    """`address` is FILE.py:NAME, or a `ModelSource`. `criteria.alpha` is divided among the setups."""

    address: str | ModelSource
    setups: Sequence[Setup]
    criteria: Criteria


def plan_model_comparison(
    address: str | ModelSource, settings: Mapping[str, Any], criteria: Criteria
) -> ModelComparisonPlan:
    """Validate `address` and `settings`, which are those of `exactcheck.run` with None for a default."""
    if isinstance(address, str):
        validate_address(address, "PyMC model", ())
    specified = {key: value for key, value in settings.items() if value}
    if unsupported := [f"--{key}" for key in ("only", "var", "start") if specified.get(key, "default") != "default"]:
        raise InputError(f"{unsupported[0]} does not apply to an upgrade of a model of your own")
    setup_arguments = {
        key: value
        for key, value in settings.items()
        if value is not None and key not in ("sampler", "options", "var", "only")
    }
    setups = expand_setups(specified["sampler"], specified.get("options", {}), **setup_arguments)
    for setup in setups:
        validate_library(setup, get_library(address))
    if any(setup.sampler == "exact" for setup in setups):
        raise InputError("exact draws use no environment, so there would be nothing to compare")
    return ModelComparisonPlan(address, setups, criteria)


class _EnvironmentFailure(Exception):
    """A worker's error. The first environment is always called first, so a failure in the second is a regression."""

    def __init__(self, environment_name: str, error: SamplerError) -> None:
        super().__init__()
        self.findings = [f"In the --{environment_name} environment: {error}", *error.traceback]
        self.verdict: Verdict = "fail" if environment_name == "to" else "error"


@dataclass
class _ModelClient:
    """The user's model in the environment `name`, which is "from" or "to"."""

    name: str
    python: str | None
    address: str | ModelSource
    workers: Workers
    free_shapes: dict[str, list[int]] = field(default_factory=dict)
    variable_names: list[str] = field(default_factory=list)
    omitted_names: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(serialize_code(self.address), variable_names=self.variable_names)

    def call[T](self, request: Request[T], setup: Setup) -> T:
        try:
            return self.workers.call(setup.get_environment(self.python), request, setup.timeout)
        except SamplerError as error:
            raise _EnvironmentFailure(self.name, error) from None

    def load_variables(self, setup: Setup) -> None:
        """Query the model's variables, and select the Deterministics that fit within `MAX_DETERMINISTIC_VALUES`."""
        response = self.call(VariablesRequest(self.spec), setup)
        self.free_shapes, self.variable_names, self.versions = (
            response.free_shapes,
            list(response.free_shapes),
            response.versions,
        )
        remaining_values = MAX_DETERMINISTIC_VALUES
        for name, size in response.deterministic_sizes.items():
            (self.variable_names if size <= remaining_values else self.omitted_names).append(name)
            remaining_values -= size if size <= remaining_values else 0

    def sample(self, setup: Setup, seed: int) -> tuple[Draws, dict[str, Any]]:
        """Run one fit, and return its draws, their layouts, and the sampler's effective settings."""
        settings = setup.create_settings(setup.draws or DEFAULT_DRAWS, seed, count_available_cores())
        reply = self.call(SampleRequest(self.spec, setup.serialize_sampler(), settings), setup)
        if not reply.draws.arrays:
            raise _EnvironmentFailure(
                self.name, SamplerError(f"the sampler returned none of {format_list(self.free_shapes, 4)}")
            )
        return reply.draws, reply.settings


def compare_model(
    model: ModelComparisonPlan,
    pythons: Sequence[str | None],
    seed: int,
    announce: Callable[[str], None] = lambda text: None,
) -> Changes:
    """Compare the two `pythons` on the draws of each setup, then on the model's values at some of the first's draws."""
    with borrow_workers() as workers:
        old, new = (_ModelClient(name, python, model.address, workers) for name, python in zip(("from", "to"), pythons))
        return _compare_clients(model, old, new, seed, announce)


def _compare_clients(
    model: ModelComparisonPlan, old: _ModelClient, new: _ModelClient, seed: int, announce: Callable[[str], None]
) -> Changes:
    first_setup = model.setups[0]
    try:
        old.load_variables(first_setup)
        new.load_variables(first_setup)
    except _EnvironmentFailure as failure:
        return Changes(density=DensityChange(verdict=failure.verdict, findings=failure.findings))
    if not old.free_shapes:
        raise InputError(f"{model.address} has no free variable, so it has no posterior")
    parameter_count = sum(map(prod, old.free_shapes.values()))
    if (
        value_count := max(parameter_count * setup.chains * (setup.draws or DEFAULT_DRAWS) for setup in model.setups)
    ) > MAX_FIT_VALUES:
        raise InputError(
            f"one fit would hold {value_count:,} values, and the limit is {MAX_FIT_VALUES:,}; lower --draws"
        )
    criteria = replace(model.criteria, alpha=model.criteria.alpha / len(model.setups))
    draws = []
    first_draws: list[Draws] = []
    for setup in model.setups:
        announce(f"Comparing the draws of {setup.name} in both environments")
        label = " ".join([setup.name, *(f"{key}={value}" for key, value in setup.options.items())])
        change = _compare_in_rounds(setup, old, new, criteria, seed, first_draws)
        draws.append(change.model_copy(update={"sampler": label}))
    notes = list(dict.fromkeys(note for change in draws for note in change.notes))
    if old.omitted_names:
        notes.append(f"Too large to draw, and so compared at the points alone: {format_list(old.omitted_names, 4)}.")
    density = _compare_densities(old, new, first_setup, first_draws[0].arrays if first_draws else {})
    return Changes(draws=draws, density=density, versions=diff_mappings(old.versions, new.versions), notes=notes)


def _compare_in_rounds(
    setup: Setup, old: _ModelClient, new: _ModelClient, criteria: Criteria, seed: int, first_draws: list[Draws]
) -> DrawsChange:
    """Double the fits until the verdict is conclusive. Append the first fit of `old` to `first_draws`."""
    rounds, dependence, initial_fit_count = setup.rounds or DEFAULT_ROUNDS, setup.dependence, 1
    if setup.name in VARIATIONAL:  # each fit converges to a different point, so whole fits are the independent units
        setup, dependence, initial_fit_count = replace(setup, chains=1), "particles", max(setup.chains, 2)
    before: list[Draws] = []
    after: list[Draws] = []
    for round_index in range(rounds):
        try:
            while len(after) < initial_fit_count * 2**round_index:
                draws, old_settings = old.sample(setup, derive_task_seed(seed, len(after)))
                before.append(draws)
                first_draws += before[len(first_draws) : 1]
                draws, new_settings = new.sample(setup, derive_task_seed(seed, len(after)))
                after.append(draws)
        except _EnvironmentFailure as failure:
            return DrawsChange(verdict=failure.verdict, findings=failure.findings, **vars(criteria))
        round_fraction = get_round_fraction(round_index + 1, rounds)
        try:
            first, second = align_sets(
                [concatenate_chains(fits).with_dependence(dependence) for fits in (before, after)]
            )
        except InputError as error:  # the environment changed the labels, not the user
            return DrawsChange(verdict="inconclusive", findings=[str(error)], **vars(criteria))
        change = compare_draws(
            first, second, replace(criteria, alpha=criteria.alpha * round_fraction), FALSE_PASS_RATE * round_fraction
        )
        if not change.draws_needed or 4 * first.size * len(first.arrays) > MAX_FIT_VALUES:
            break
    return change.model_copy(update={"alpha": criteria.alpha, "settings": diff_mappings(old_settings, new_settings)})


def _compare_densities(old: _ModelClient, new: _ModelClient, setup: Setup, draws: Arrays) -> DensityChange:
    """Compare the model's values in both environments at `POINT_COUNT` of `draws`."""
    if old.free_shapes != new.free_shapes:
        changed = [
            name for name in old.free_shapes | new.free_shapes if old.free_shapes.get(name) != new.free_shapes.get(name)
        ]
        finding = f"The two models have other free variables, or other shapes: {format_list(changed, 4)}."
        return DensityChange(verdict="inconclusive", findings=[finding])
    points = {}
    for name, shape in old.free_shapes.items():
        elements = [values.ravel() for key, values in draws.items() if key == name or key.startswith(f"{name}[")]
        if len(elements) != prod(shape) or not elements:
            finding = f"The first environment gave no draws of {name} at which to evaluate the model."
            return DensityChange(verdict="inconclusive", findings=[finding])
        indices = np.linspace(0, len(elements[0]) - 1, POINT_COUNT).astype(int)
        points[name] = np.stack([values[indices] for values in elements], axis=1).reshape(POINT_COUNT, *shape)
    try:
        before, after = (client.call(ValuesRequest(client.spec, points), setup) for client in (old, new))
        change = compare_model_values(before, after)
        if change.verdict == "fail":  # check that the model is the same in a new process
            with closing(Workers()) as new_workers:
                repeated = replace(old, workers=new_workers).call(ValuesRequest(old.spec, points), setup)
            if compare_model_values(before, repeated).verdict == "fail":
                raise InputError(
                    f"{old.address} is a different model each time that it is built; seed its simulated data"
                )
    except _EnvironmentFailure as failure:
        return DensityChange(verdict=failure.verdict, findings=failure.findings)
    return change
