"""Build the requests for one fit, and match their responses to the quantities of its posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np

from ...analytic.posterior import DrawArrays
from ..cases.matching import list_requested_names, match_draws
from ..draws.record import Draws
from ..draws.statistics import STATISTICS
from ..errors import InputError
from ..worker import protocol
from .code import serialize_code
from .process import SamplerError
from .setup import MAX_STORED_DRAWS, Fit
from .workers import Workers

# Beyond these, nutpie's threads and constant data save more time than `compile_pymc_model` takes.
SMALL_ITERATIONS, SMALL_ROWS = 24_000, 5_000


@dataclass(frozen=True)
class SamplingResult:
    """`starts` are the exact draws at which the chains began.

    `gradients` counts a user's calls of `grad`; other samplers report theirs among the statistics of `draws`.
    """

    draws: Draws
    requested_shape: tuple[int, int] | None
    sampling_seconds: float
    compile_seconds: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    log_evidence: Sequence[float] = ()
    gradients: int = 0
    starts: DrawArrays | None = None


@dataclass(frozen=True)
class ModelLayout:
    """`positions` index the model's concatenated named variables. `dimension` counts its free values."""

    positions: dict[str, int]
    dimension: int


@dataclass(frozen=True)
class RemoteFit:
    """A fit that runs in `workers` under the interpreter `python`. `threads` is how many nutpie may use."""

    fit: Fit
    workers: Workers
    python: str | None = None
    threads: int = 1

    def sample(self, draws: int, seed: int, for_storage: bool, fit_count: int | None = None) -> SamplingResult:
        """Call the sampler once. A result `for_storage` includes predictions and all sampler statistics.

        `fit_count` is the number of calls so far, this one included. None means that many are expected.
        """
        case, setup = self.fit.case, self.fit.setup
        exact_draws: DrawArrays = {}
        if setup.start == "exact":
            # One more start than chains, for a warm-up. Their random stream is separate from the sampler's.
            exact_draws = case.posterior.draw(setup.chains + 1, np.random.default_rng([seed, 1]))
        starts = {name: values[:-1] for name, values in exact_draws.items()} or None
        if setup.sampler == "exact":
            start_time = perf_counter()
            record = Draws(dict(case.posterior.draw((setup.chains, draws), seed)), setup.dependence)
            seconds = perf_counter() - start_time
            return SamplingResult(record, record.shape, seconds, settings={"sampler": "exact draws"}, starts=starts)
        request = protocol.SampleRequest(
            # In a deep run, data as constants save more time than reuse does.
            self._create_model_spec(reusable=setup.chains * draws < MAX_STORED_DRAWS),
            setup.serialize_sampler(),
            self._create_settings(draws, seed, fit_count),
            prediction=self._create_prediction_spec() if for_storage and not exact_draws else None,
            statistics=list(STATISTICS) if for_storage else ["n_steps"],
            starts=self._index_by_position(exact_draws) if exact_draws else None,
        )
        response = self._send_request(request)
        record = self._match_response(response)
        chain_count = setup.chains if response.received_chain_count else record.shape[0]
        draw_count = draws if response.received_draw_count else record.shape[1]
        return SamplingResult(
            record,
            (chain_count, draw_count),
            response.sampling_seconds,
            response.compile_seconds,
            response.settings,
            response.versions,
            response.warnings,
            response.log_evidence,
            response.gradient_count,
            starts,
        )

    def evaluate_sampler_densities(self, points: np.ndarray, steps: np.ndarray) -> protocol.SelfAuditResponse | None:
        """Evaluate the functions that this fit's sampler calls; see `protocol.SelfAuditRequest`."""
        setup, model = self.fit.setup, self._create_model_spec()
        sampler, backend, exact_start = setup.serialize_sampler(), setup.options.get("backend"), setup.start == "exact"
        return self._send_request(protocol.SelfAuditRequest(model, sampler, backend, exact_start, points, steps))

    def evaluate_at_targets(
        self, coordinates: list[protocol.TargetCoordinate], targets: np.ndarray
    ) -> protocol.TargetsResponse:
        """Evaluate this fit's model where `coordinates` equal each row of `targets`."""
        return self._send_request(protocol.TargetsRequest(self._create_model_spec(), coordinates, targets))

    def get_layout(self) -> ModelLayout:
        """Locate each of the posterior's quantities in the model."""
        case, response = self.fit.case, self._send_request(protocol.LayoutRequest(self._create_model_spec()))
        var = {} if case.pymc_model is None else self.fit.var  # otherwise it renames a user's sampler's output
        try:
            matched = match_draws(response.positions, case, var)
        except InputError as error:
            raise InputError(str(error).replace("the draws have", "the model has").replace("their", "its")) from None
        return ModelLayout({name: int(x.item()) for name, x in matched.arrays.items()}, response.dimension)

    @property
    def has_built_in_model(self) -> bool:
        case = self.fit.case
        return case.pymc_model is None and str(case.family.pymc_model).startswith("exactcheck.models.")

    @property
    def _uses_shortcuts(self) -> bool:
        return self.has_built_in_model and not self.fit.setup.plain

    def _send_request[T](self, request: protocol.Request[T]) -> T:
        return self.workers.call(self.fit.setup.get_environment(self.python), request, self.fit.setup.timeout)

    def _match_response(self, response: protocol.SampleResponse) -> Draws:
        # A built-in model's auxiliary variables are not something that the user supplied.
        note_unknown = not (self.has_built_in_model and self.fit.setup.is_built_in)
        try:
            draws = match_draws(response.draws, self.fit.case, self.fit.var, note_unknown=note_unknown)
        except InputError as error:  # what one sampler returns must not stop the other fits
            raise SamplerError(str(error)) from None
        return draws.with_dependence(self.fit.setup.dependence)

    def _index_by_position(self, exact_draws: DrawArrays) -> dict[int, np.ndarray]:
        posterior, layout = self.fit.case.posterior, self.get_layout()
        if layout.dimension != len(posterior.parameters):
            sizes = f"the model has {layout.dimension} free values, and the posterior {len(posterior.parameters)}"
            raise SamplerError(f"its chains cannot start from exact draws: {sizes}")
        names = [name for name in layout.positions if posterior.get_variable(name).role != "prediction"]
        return {layout.positions[name]: posterior.get_values(name, exact_draws) for name in names}

    def _create_model_spec(self, reusable: bool = True) -> protocol.ModelSpec:
        case = self.fit.case
        return protocol.ModelSpec(
            serialize_code(case.family.pymc_model if case.pymc_model is None else case.pymc_model),
            inputs=case.get_model_inputs(),
            prior=dict(case.arguments),
            user_prior=dict(case.prior),
            reusable=reusable and self._uses_shortcuts and case.family.symbolic,
            variable_names=list_requested_names(case, self.fit.var),
        )

    def _create_settings(self, draws: int, seed: int, fit_count: int | None) -> protocol.SamplerSettings:
        case, setup = self.fit.case, self.fit.setup
        is_small = setup.chains * (draws + (setup.tune or 0)) <= SMALL_ITERATIONS and case.size <= SMALL_ROWS
        settings = setup.create_settings(draws, seed, self.threads)
        return replace(settings, use_shortcuts=self._uses_shortcuts, fit_count=fit_count if is_small else None)

    def _create_prediction_spec(self) -> protocol.PredictionSpec | None:
        """Return how the worker draws the case's prediction, or None if there is none that it can draw.

        A built-in model is rebuilt at new rows. Of any other model, the first observation is drawn again.
        """
        case = self.fit.case
        prediction = next((variable for variable in case.posterior.variables if variable.role == "prediction"), None)
        rows = case.dataset.get_prediction_inputs() if self.has_built_in_model else None
        if prediction is None or self.fit.library != "pymc" or (prediction.axes and rows is None):
            return None
        inputs, labels = (rows.inputs, rows.labels) if rows else (None, None)
        return protocol.PredictionSpec(prediction.name, case.dataset.observed, inputs, labels)
