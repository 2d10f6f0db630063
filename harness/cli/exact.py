"""The command exact."""

import json
from typing import Annotated

from typer import Option

from ..errors import InputError
from .options import CaseOptions, Json, ModelOptions, get_model_flag


def exact(
    *,
    case_options: CaseOptions,
    model_options: ModelOptions,
    tolerance: Annotated[float, Option(help="For your own model: a smaller one is more precise.")] = 0.1,
    level: Annotated[float, Option(help="The probability between lower and upper.")] = 0.95,
    as_json: Json = False,
) -> None:
    """Print the exact posterior."""
    from ..derivation.case import convert_to_case, get_refusal_reason
    from ..judging.reference_terms import MCMC_NOTICE
    from ..reporting import formatting

    model = model_options.load_model()
    if model and case_options.model:
        raise InputError(f"exact prints one posterior: give either --model or {get_model_flag(model)}")
    case = convert_to_case(case_options.load_case(model), tolerance)
    if reason := get_refusal_reason(case):
        raise InputError(reason)
    summary, log_evidence = formatting.summarize_posterior(case.posterior, level), case.posterior.log_evidence
    posterior = case.posterior
    if as_json:
        metadata = {
            "case": case.name,
            "model": case.model,
            "n": case.size,
            "level": level,
            "read": case.dataset.read_notes,
        }
        metadata["reference"] = {"kind": posterior.kind, "method": posterior.method, "error": posterior.error}
        metadata["notes"] = posterior.notes
        print(json.dumps({"quantities": summary, "log_evidence": log_evidence, **metadata}, indent=1, allow_nan=False))
        return
    from .terminal import print_line, print_table

    print_line(f"{case.name} / {case.model}: {formatting.describe_case(case.size, case.prior)}", "bold")
    for sentence in filter(None, [case.family.about, *case.dataset.read_notes, *posterior.notes]):
        print_line(sentence)
    headings = ["quantity", "mean", "sd", "median", f"{50 - 50 * level:g}%", f"{50 + 50 * level:g}%"]
    print_table(headings, ([name, *formatting.format_summary_cells(row)] for name, row in summary.items()), 1)
    if posterior.error:
        print_line(f"method: {formatting.describe_reference(posterior.method, posterior.error)}")
    if posterior.kind == "mcmc":
        print_line(MCMC_NOTICE)
    print_line(
        "log evidence: "
        + ("none, as the prior is improper or unknown" if log_evidence is None else f"{log_evidence:.4f}")
    )
