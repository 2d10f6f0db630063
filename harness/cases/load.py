"""Build a case from its description, as the command line and suite files give it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError, get_choice
from ..readers.data import DataFile
from ..validation import validate_arguments
from .case import Case
from .data import Data
from .family import FAMILY_OR_NAME, Family, Prior
from .registry import get_family


@validate_arguments(model=FAMILY_OR_NAME)
def load_case(
    model: str | Family,
    *,
    example: str | None = None,
    data: Any = None,
    stats: Mapping[str, float] | None = None,
    design: Mapping[str, float] | None = None,
    prior: Prior | None = None,
    decimal: Any = None,
    sheet: str | None = None,
    name: str | None = None,
    pymc_model: Any = None,
    **options: Any,
) -> Case:
    """Build a case from at most one source of data.

    Parameters
    ----------
    model
        A family, its name, or "FILE.py:NAME".
    example
        A built-in data set, with a prior that `prior` overrides key by key.
    data
        A file's path, or the values themselves. `decimal` and `sheet` control how a file is read.
    stats, design
        Summary statistics; or the keys of a generated regression.
    prior, name, pymc_model, options
        As for `Case`. The options of a file include its `column`.
    """
    family = get_family(model) if isinstance(model, str) else model
    sources = {"example": example, "data": data, "stats": stats, "design": design}
    specified_sources = [key for key, value in sources.items() if value is not None]
    if len(specified_sources) > 1 or (family.examples and not specified_sources):
        raise InputError(f"give one of example, data, stats or design; got {' and '.join(specified_sources) or 'none'}")
    options, prior = family.validate_options(options), prior or {}
    if options and (stats is not None or design is not None):
        raise InputError(
            f"{' and '.join(options)} cannot be used with {specified_sources[0]}; they describe a table of data"
        )

    label = specified_sources[0] if specified_sources else family.name
    if example is not None:
        example_spec = get_choice(f"{family.name} example", example, family.examples)
        data, label, options = example_spec.data, example.lower(), {**example_spec.options, **options}
        prior = {
            key: example_spec.prior[key] for key in family.get_prior_keys(prior) if key in example_spec.prior
        } | dict(prior)
    elif isinstance(data, Path | str):
        label = os.fsencode(Path(data).stem).decode(errors="replace")  # JSON cannot hold undecoded bytes

    dataset: Data
    if stats is not None:
        dataset = family.data.from_statistics(stats)
    elif design is not None:
        dataset = family.data.from_design(design)
    elif isinstance(data, Path | str):
        dataset = family.data.from_file(DataFile(Path(data), decimal, sheet), **options)
    else:
        dataset = family.data.from_value(data, **options)
    return Case(family, dataset, prior, name=name or label, pymc_model=pymc_model)
