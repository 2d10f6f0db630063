"""A case whose reference is derived from the user's own model."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...analytic.integration.importance import UnreliableReference
from ...analytic.log_density import LogDensity
from ...analytic.posterior import DrawArrays, Posterior
from ..cases.case import Case
from ..cases.criteria import Criteria
from ..cases.data import Data
from ..cases.family import Family
from ..errors import InputError
from ..execution.libraries import is_stan_file, resolve_model
from ..execution.process import WorkerEnvironment
from ..worker.protocol import ModelSource
from .cache import compute_fingerprint, get_posterior
from .model_density import ModelDensity
from .progress import show_progress

if TYPE_CHECKING:
    from .posterior import DerivedPosterior

# Long enough for the largest supported models, on a busy machine.
DERIVATION_TIMEOUT = 300.0
FAMILY_DESCRIPTION = (
    "The reference is derived from the model's own log density, so this tests the sampler and not the model."
)


class NoReference(Posterior):
    """The posterior of a model for which no reliable reference can be derived. It has no quantities."""

    method = "none"
    parameters, marginals, variables = (), {}, ()

    def __init__(self, cause: str) -> None:
        self.reason = f"No trustworthy reference can be derived for this model: {cause}."

    def to_scores(self, draws: Any) -> Any:
        raise InputError(self.reason)

    def from_scores(self, scores: Any) -> Any:
        raise InputError(self.reason)


@dataclass(frozen=True, eq=False)
class ModelData(Data):
    """Data that are embedded in the model. Only their count and their digest are known."""

    count: int = 0
    digest: str = ""

    @property
    def size(self) -> int:
        return self.count

    def compute_order_fingerprint(self) -> bytes:
        return self.digest.encode()


class DerivedCase(Case):
    """A case that builds its model, and derives the posterior, on first use.

    Parameters
    ----------
    model
        Any model that `resolve_model` takes.
    name
        The name of the case in reports.
    tolerance
        The reference's error is kept within a tenth of this, and falls with its root below the default.
    seconds
        The timeout of the derivation.
    """

    tolerance: float
    seconds: float
    environment: WorkerEnvironment = WorkerEnvironment()

    def __init__(
        self,
        model: Any,
        name: str | None = None,
        tolerance: float = Criteria.tolerance,
        seconds: float = DERIVATION_TIMEOUT,
    ) -> None:
        model = resolve_model(model)
        family = Family("derived", get_posterior, about=FAMILY_DESCRIPTION)
        vars(self).update(family=family, prior={}, arguments={}, name=name or _get_model_name(model))
        vars(self).update(source=model, tolerance=tolerance, seconds=seconds)

    def rebuild(self, tolerance: float) -> "DerivedCase":
        """Return a case of the model's current state, for `tolerance`. An unchanged model is not derived again."""
        return DerivedCase(vars(self)["source"], self.name, min(tolerance, self.tolerance), self.seconds)

    def with_environment(self, environment: WorkerEnvironment) -> "DerivedCase":
        """Return the same case, with its model built and evaluated by a worker in `environment`."""
        case = self.rebuild(self.tolerance)
        vars(case).update(environment=environment)
        return case

    @cached_property
    def pymc_model(self) -> Any:
        source = vars(self)["source"]
        if isinstance(source, str | ModelSource) or callable(source):
            return source
        from ..worker.model.bambi_models import convert_to_pymc

        return convert_to_pymc(source)

    @cached_property
    def dataset(self) -> Data:
        if isinstance(self._density, NoReference):
            return ModelData()
        return ModelData(count=self._density.observation_count, digest=self._density.data_digest)

    @cached_property
    def posterior(self) -> Posterior:
        with show_progress(self.seconds):
            if isinstance(self._density, NoReference):
                return self._density
            try:
                return get_posterior(self._density, self.tolerance)
            except UnreliableReference as error:
                return NoReference(str(error))

    def repair_reference(self, draws: DrawArrays) -> Case | None:
        if not isinstance(self._density, LogDensity) or isinstance(self.posterior, NoReference):
            return None
        posterior = cast("DerivedPosterior", self.posterior)
        try:
            if not len(uncovered := posterior.find_uncovered_points(draws)):
                return None
            with show_progress(self.seconds):
                repaired = get_posterior(self._density, self.tolerance, np.vstack([posterior.known_points, uncovered]))
        except UnreliableReference as error:
            reason = f"The reference may lack mass that these draws show, and cannot be repaired: {error}."
            repaired = posterior.mark_unreliable(reason)
        case = copy(self)
        vars(case).update(posterior=repaired)
        return case

    @cached_property
    def _density(self) -> LogDensity | NoReference:
        try:
            with show_progress(self.seconds):
                density = ModelDensity(self.pymc_model, self.seconds, self.environment)
            is_factory = isinstance(self.pymc_model, str) or not hasattr(self.pymc_model, "free_RVs")
            rebuilt = ModelDensity(self.pymc_model, self.seconds, self.environment) if is_factory else None
            if rebuilt and compute_fingerprint(rebuilt) != compute_fingerprint(density):
                raise InputError(
                    f"{self.name} is a different model each time that it is built; seed its simulated data"
                )
        except UnreliableReference as error:
            return NoReference(str(error))
        return density


def get_refusal_reason(case: Case) -> str | None:
    """Return why `case` has no reference, or None if it has one."""
    return case.posterior.reason if isinstance(case.posterior, NoReference) else None


def is_model(subject: Any) -> bool:
    """Return whether `subject` is a user's model, as opposed to a case, several cases or a suite."""
    if isinstance(subject, ModelSource) or is_stan_file(subject):
        return True
    if isinstance(subject, str):
        return ":" in subject and subject.rpartition(":")[2].isidentifier()
    return callable(subject) or hasattr(subject, "free_RVs") or hasattr(subject, "formula")


def convert_to_case(subject: Any, tolerance: float = Criteria.tolerance) -> Case:
    """Return the case of `subject`, a case or a model. A derived reference is refined to `tolerance`."""
    if isinstance(subject, DerivedCase):
        return subject.rebuild(tolerance)
    if isinstance(subject, Case):
        return subject
    if not is_model(subject):
        raise InputError(f"expected a case, or a PyMC, Bambi, NumPyro or Stan model, not {type(subject).__name__}")
    return DerivedCase(subject, tolerance=tolerance)


def _get_model_name(model: Any) -> str:
    if isinstance(model, ModelSource):
        return Path(model.code).stem if model.library == "stan" else _get_model_name(model.code)
    if isinstance(model, str):
        path, _, name = model.rpartition(":")
        return Path(path).stem if name == "model" else name
    return getattr(model, "__name__", None) or getattr(model, "name", None) or "your model"
