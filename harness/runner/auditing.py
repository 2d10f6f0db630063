"""Evaluate a fit's model in its worker, and audit the result."""

from dataclasses import replace
from typing import Any

from ..derivation.case import DerivedCase
from ..errors import InputError
from ..execution.libraries import is_stan_file
from ..execution.process import SamplerError, WorkerLostError
from ..execution.remote import RemoteFit
from ..judging.audit import Audit, ModelEvaluation, audit_density, choose_audit_points, has_density, skip_audit
from ..worker.protocol import TargetCoordinate
from ..worker.server.sources import is_user_file

OMIT_MODEL_ADVICE = (
    "If your model is meant to differ from the one named, leave --model out: its own posterior is then derived."
)


def audit_model(remote: RemoteFit) -> Audit:
    """Audit the model of a fit. One that cannot be evaluated may still be sampled, so it only skips the audit."""
    case = remote.fit.case
    if remote.fit.setup.sampler == "exact":
        return skip_audit("exact draws use no PyMC model")
    is_derived = isinstance(case, DerivedCase)
    if not is_derived and not has_density(case.posterior):
        return skip_audit("the reference gives no log density")
    needs_advice = not is_derived and case.pymc_model is not None and not _is_built_in(case.pymc_model)
    try:
        audit = _audit_sampler_densities(remote) if is_derived else _audit_against_posterior(remote)
    except WorkerLostError:
        raise
    except SamplerError as error:
        return skip_audit(f"evaluating the model raised {error}")
    except InputError as error:  # the model lacks one of the posterior's parameters
        raise (InputError(f"{error}. {OMIT_MODEL_ADVICE}") if needs_advice else error) from None
    if needs_advice and audit.status == "differs":
        return replace(audit, detail=f"{audit.detail} {OMIT_MODEL_ADVICE}")
    return audit


def _is_built_in(model: Any) -> bool:
    return str(model).startswith("exactcheck.") or (is_stan_file(str(model)) and not is_user_file(str(model)))


def _audit_sampler_densities(remote: RemoteFit) -> Audit:
    from ..derivation.audit import describe_agreement, find_discrepancy

    reference = remote.fit.case.posterior.audit_points  # type: ignore[attr-defined]
    response = remote.evaluate_sampler_densities(reference.points, reference.steps)
    if response is None:
        return skip_audit("the model has another number of free values where it was sampled")
    if discrepancy := find_discrepancy(reference, response):
        return Audit("differs", discrepancy)
    return Audit("agrees", describe_agreement(response))


def _audit_against_posterior(remote: RemoteFit) -> Audit:
    posterior, layout = remote.fit.case.posterior, remote.get_layout()
    if layout.dimension != len(posterior.parameters):
        sizes = f"{layout.dimension} free values, the posterior {len(posterior.parameters)}"
        return skip_audit(f"the model has {sizes}")
    coordinates = []
    for name in posterior.parameters:
        powers = posterior.get_form_powers(name)
        form = next(candidate for candidate in powers if candidate in layout.positions)
        marginal = posterior.marginal(name)
        lower, upper = marginal.bounds
        coordinates.append(TargetCoordinate(layout.positions[form], lower, upper, 1 / powers[form], marginal.discrete))
    response = remote.evaluate_at_targets(coordinates, choose_audit_points(posterior))
    return audit_density(posterior, ModelEvaluation(**vars(response)), normalised=remote.has_built_in_model)
