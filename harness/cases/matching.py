"""Match supplied draws to the quantities of a case by name and label, and note what is not judged."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...analytic.posterior import Posterior
from ...analytic.variables import Variable, split_name
from ..draws.alignment import AlignmentError, align_elements, normalize_labels, normalize_name
from ..draws.layout import ArrayLayout, Layouts, get_layout
from ..draws.record import Arrays, Draws
from ..errors import InputError, create_unknown_name_error, format_list
from ..readers.draws import read_draws
from ..readers.selection import is_internal
from .case import Case

# A note lists at most this many variables that are not judged, which is a few lines of text.
MAX_NAMED_VARIABLES = 60


def load_draws(source: Any, case: Case, var: Mapping[str, str] | None = None, decimal: Any = None) -> Draws:
    """Read the quantities of `case` from a `source` that `read_draws` accepts. `var` maps them to its names."""
    var = dict(var or {})
    supplied = read_draws(source, {normalize_name(name) for name in list_requested_names(case, var)}, decimal)
    draws = match_draws(supplied, case, var)
    return replace(draws, stats={name: values for name, values in draws.stats.items() if values.shape == draws.shape})


def list_requested_names(case: Case, var: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that could hold a quantity of `case`."""
    variables = (*case.posterior.variables, *case.posterior.unscored_variables)
    spellings = [spelling for variable in variables for spelling in _list_spellings(variable.name)]
    aliases = [alias for quantity_aliases in case.dataset.aliases.values() for alias in quantity_aliases]
    return sorted({split_name(name)[0] for name in (*spellings, *aliases, *var.values())})


def match_draws(supplied: Draws, case: Case, var: Mapping[str, str], *, note_unknown: bool = True) -> Draws:
    """Return `supplied` with its arrays keyed by the quantities of `case`, and notes on what cannot be judged.

    Parameters
    ----------
    supplied
        Draws under their source's names. Every parameter must be there, in one form at least.
    case
        The case whose posterior defines the quantities.
    var
        By quantity or variable, its name in `supplied`.
    note_unknown
        Whether a note lists the supplied variables and elements that the posterior does not have.
    """
    posterior, supplied_arrays, layouts, names = (
        case.posterior,
        supplied.arrays,
        supplied.layouts,
        supplied.source.variable_names,
    )
    variables = {variable.name: variable for variable in (*posterior.unscored_variables, *posterior.variables)}
    for target in var:
        if target not in variables and target not in posterior.marginals:
            raise create_unknown_name_error("quantity", target, variables)
    source_layouts = {element: ArrayLayout((), (element,)) for element in supplied_arrays} | layouts
    # A source name that `var` maps is not also matched by its own name.
    mapped_names = set(var.values())
    unmapped = {
        name: layout for name, layout in source_layouts.items() if mapped_names.isdisjoint((name, split_name(name)[0]))
    }
    variable_sources = _find_variables(variables, unmapped)
    explicit_sources = {
        name: _get_mapped_element(name, var, source_layouts, names) for name in var if name not in variables
    }
    sources = _find_aliases(unmapped.keys() & supplied_arrays.keys(), case) | explicit_sources
    exclusion_notes: list[str] = []
    excluded_elements: set[str] = set()
    for name, variable in variables.items():
        source = _find_mapped_variable(name, var, source_layouts, names) if name in var else variable_sources.get(name)
        if source is None:
            continue
        try:
            if name not in var and (
                form := next((form for form in posterior.get_form_powers(name) if form in var), None)
            ):
                raise _NotJudgedError(f"{name} is left out, because {var[form]} was given as {form}")
            if variable.role == "prediction" and not variable.axes:
                sources |= _match_repeated_prediction(name, source, supplied_arrays)
            else:
                sources |= _align_variable(variable, source, source_layouts[source], case, sources.keys())
        except _NotJudgedError as reason:
            exclusion_notes.append(str(reason))
            excluded_elements.update(source_layouts[source].elements)
    sources |= explicit_sources
    _require_parameters(sources, posterior, names)
    arrays, shape_notes = _validate_shapes(
        {name: supplied_arrays[source] for name, source in sources.items()}, posterior
    )
    notes = [*supplied.notes, *dict.fromkeys([*exclusion_notes, *shape_notes])]
    if note_unknown and (unknown_names := _list_unknown_names(layouts, names, {*sources.values(), *excluded_elements})):
        listed_names = format_list(unknown_names, MAX_NAMED_VARIABLES)
        notes.append(f"Supplied but not judged, because the reference has no such quantity: {listed_names}.")
    if supplied.source.unread_groups:
        notes.append(f"Groups that were supplied but not judged: {format_list(supplied.source.unread_groups)}.")
    return split_unscored(replace(supplied, arrays=arrays, layouts={}, groups={}, notes=tuple(notes)), posterior)


class _NotJudgedError(Exception):
    """A variable is supplied and cannot be judged. The message is a note of the result."""


def _describe_names(names: Sequence[str]) -> str:
    return f"their variables are {format_list(repr(name) for name in names if name)}"


def _list_spellings(name: str) -> Iterator[str]:
    """Yield `name`, and then its variants in R: with a dot for an underscore, or a dot or caret before a power."""
    yield name
    yield name.replace("_", ".")
    for separator in ".^":
        yield re.sub(r"(?<=[a-z])(?=\d$)", separator, name)


def _find_variables(names: Collection[str], available: Collection[str]) -> dict[str, str]:
    """Map each of `names` to its source in `available`. An exact match is exclusive: `Sigma` is not also `sigma`."""
    sources = {name: name for name in names if name in available}
    unmatched_names = [name for name in available if name not in names]
    by_normalized_name: dict[str, list[str]] = {}
    for name in unmatched_names:
        by_normalized_name.setdefault(normalize_name(name), []).append(name)
    targets: dict[str, str] = {}
    for name in (name for name in names if name not in sources):
        for spelling in _list_spellings(name):
            if source := _select_spelling(spelling, by_normalized_name.get(normalize_name(spelling), [])):
                if targets.setdefault(source, name) != name:
                    raise InputError(f"the draws' {source!r} could be {targets[source]} or {name}; choose with --var")
                sources[name] = source
                break
    return sources


def _select_spelling(spelling: str, similar_names: Sequence[str]) -> str | None:
    """Return `spelling` if it is among `similar_names`, or else the only one of them, or None if there are none."""
    if spelling in similar_names:
        return spelling
    if len(similar_names) > 1:
        raise InputError(f"{spelling!r} is ambiguous among the draws: {format_list(similar_names)}")
    return similar_names[0] if similar_names else None


def _find_mapped_variable(target: str, var: Mapping[str, str], source_layouts: Layouts, names: Sequence[str]) -> str:
    source = _select_spelling(
        var[target], [name for name in source_layouts if normalize_name(name) == normalize_name(var[target])]
    )
    if source is None:
        raise InputError(f"the draws have no {var[target]!r} for {target}; {_describe_names(names)}")
    return source


def _get_mapped_element(target: str, var: Mapping[str, str], source_layouts: Layouts, names: Sequence[str]) -> str:
    elements = source_layouts[_find_mapped_variable(target, var, source_layouts, names)].elements
    if len(elements) != 1:
        raise InputError(f"the draws have no {var[target]!r} that fits {target}; {_describe_names(names)}")
    return elements[0]


def _find_aliases(available: Collection[str], case: Case) -> dict[str, str]:
    unmatched_names = set(available) - case.posterior.marginals.keys()
    sources = {
        name: next((alias for alias in aliases if alias in unmatched_names), None)
        for name, aliases in case.dataset.aliases.items()
    }
    return {name: source for name, source in sources.items() if source}


def _match_repeated_prediction(name: str, source: str, elements: Collection[str]) -> dict[str, str]:
    """Map each supplied element of a scalar prediction to a quantity, as a separate new observation."""
    supplied = [element for element in elements if element == source or element.startswith(f"{source}[")]
    if len(supplied) == 1:
        return {name: supplied[0]}
    return {name + element[len(source) :]: element for element in supplied}


def _align_variable(
    variable: Variable, source: str, supplied: ArrayLayout, case: Case, already_matched: Collection[str]
) -> dict[str, str]:
    """Map each quantity of `variable` to the supplied element that holds it."""
    if variable.name in case.dataset.label_only_variables:
        if sources := _match_whole_labels(variable, source, supplied):
            return sources
        advice = f"nothing says that it was made at {format_list(variable.elements)}; give its rows with --at"
        raise _NotJudgedError(f"{format_list(supplied.elements, 4)} is left out: {advice}")
    full_variable = variable.full_variable or variable
    expected, quantities = get_layout(full_variable), set(variable.elements)
    is_user_model = any(axis.coordinate is not None for axis in full_variable.axes)
    try:
        return align_elements(supplied, expected, require_same_names=is_user_model)
    except AlignmentError as error:
        reason = f"{error}: the model has {expected}, and the draws' {source} has {supplied}"
    # Individually named elements may be a subset: a simplex without its last element, or only the scored ones.
    sources = _match_whole_labels(variable, source, supplied)
    are_names = all(dimension.kind in ("key", "heading") for dimension in supplied.dimensions)
    are_numbers = all(label.isdecimal() for dimension in supplied.dimensions for label in dimension.labels)
    missing = quantities.intersection(case.posterior.parameters).difference(sources, already_matched)
    is_judged_part = variable.full_variable is not None and len(sources) == len(quantities)
    if sources and not missing and (is_judged_part or (are_names and not are_numbers)):
        return sources
    if variable.role == "prediction":
        raise _NotJudgedError(f"{variable.name} is left out, because {reason}")
    raise InputError(f"the draws of {variable.name} do not match the model, because {reason}")


def _match_whole_labels(variable: Variable, source: str, supplied: ArrayLayout) -> dict[str, str]:
    """Match elements by the text between their brackets. Return {} unless every supplied element has a match."""
    if not supplied.dimensions or any(dimension.kind == "index" for dimension in supplied.dimensions):
        return {}
    labels = normalize_labels(
        [element[len(source) + 1 : -1] for element in supplied.elements],
        [element[len(variable.name) + 1 : -1] for element in variable.elements],
    )
    if labels is None:
        return {}
    elements = dict(zip(labels[0], supplied.elements))
    return {name: elements[label] for name, label in zip(variable.elements, labels[1]) if label in elements}


def _list_unknown_names(layouts: Layouts, names: Sequence[str], used_elements: set[str]) -> tuple[str, ...]:
    """Return the variables that are entirely unused, and the unused elements of the others."""
    unused_names = []
    for name, layout in layouts.items():
        unused = [element for element in layout.elements if element not in used_elements]
        unused_names += [name] if len(unused) == len(layout.elements) else unused
    loaded_names = {split_name(name)[0] for name in layouts}
    unused_names += [name for name in names if split_name(name)[0] not in loaded_names]
    return tuple(name for name in dict.fromkeys(unused_names) if not is_internal(name))


def _require_parameters(quantities: Collection[str], posterior: Posterior, names: Sequence[str]) -> None:
    for parameter in posterior.parameters:
        forms = posterior.get_form_powers(parameter)
        if not any(form in quantities for form in forms):
            raise InputError(
                f"the draws have no variable called {' or '.join(forms)}; {_describe_names(names)}. "
                f"If one of those is it, say so with --var {posterior.get_variable(parameter).name}=NAME"
            )


def _validate_shapes(arrays: Arrays, posterior: Posterior) -> tuple[Arrays, list[str]]:
    """Return `arrays` in float64 and of one (chain, draw) shape, and a note for each prediction of another shape."""
    first = next(name for name in arrays if posterior.get_variable(name).role == "parameter" or name in posterior.forms)
    shape, valid_arrays, notes = arrays[first].shape, {}, []
    for name, values in arrays.items():
        variable = posterior.get_variable(name)
        if values.dtype.kind not in "fiub":
            raise InputError(f"the draws of {name} are not real numbers")
        if values.shape == shape:
            valid_arrays[name] = values.astype(float, copy=False)
        elif variable.role == "prediction":
            notes.append(f"{variable.name} is left out: its shape is {values.shape}, and that of {first} {shape}")
        else:
            raise InputError(f"ragged draws: {name} has shape {values.shape}, {first} {shape}")
    if arrays[first].size == 0:
        raise InputError("there are no draws")
    return valid_arrays, notes


def split_unscored(draws: Draws, posterior: Posterior) -> Draws:
    """Return `draws` with the quantities that have a marginal in `arrays`, and the others in `unscored`."""
    elements = {name for variable in posterior.unscored_variables for name in variable.elements}
    unscored_names = elements - posterior.marginals.keys()
    arrays = draws.arrays | draws.unscored
    return replace(
        draws,
        arrays={name: values for name, values in arrays.items() if name not in unscored_names},
        unscored={name: values for name, values in arrays.items() if name in unscored_names},
    )
