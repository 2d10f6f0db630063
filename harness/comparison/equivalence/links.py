"""Pair the variables of two models: by `--var`, by name, by a naming convention, or as a guess by shape."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations, product

import numpy as np
from scipy import special

from ....analytic.distributions.scores import Array
from ....analytic.variables import NamedVariable
from ...derivation.model_density import ModelDensity
from ...errors import InputError, create_unknown_name_error

SIDE_NAMES = ("A", "B")
# Each candidate costs a few evaluations of both models. This many cover the orders of four renamed scalars.
MAX_CANDIDATES = 24


@dataclass(frozen=True)
class Form:
    """An invertible function of a variable. `template` shows it applied to a name."""

    template: str = "{}"
    forward: Callable[[Array], Array] = np.asarray
    inverse: Callable[[Array], Array] = np.asarray


def create_power_form(power: float) -> Form:
    def raise_positive(values: Array, exponent: float) -> Array:
        return np.where(values >= 0, np.abs(values) ** exponent, np.nan)

    return Form(f"{{}}**{power:g}", lambda x: raise_positive(x, power), lambda x: raise_positive(x, 1 / power))


IDENTITY = Form()
FUNCTION_FORMS = {
    "log": Form("log({})", np.log, np.exp),
    "exp": Form("exp({})", np.exp, np.log),
    "logit": Form("logit({})", special.logit, special.expit),
    "sqrt": create_power_form(0.5),
}
# A variable with one of these names, where the other model has only NAME, is taken to be that function of it.
NAMING_CONVENTIONS = {
    **dict.fromkeys(("log_{}", "{}_log", "log{}"), FUNCTION_FORMS["log"]),
    **dict.fromkeys(("logit_{}", "{}_logit"), FUNCTION_FORMS["logit"]),
    **dict.fromkeys(("{}2", "{}_sq", "{}sq", "{}_squared"), create_power_form(2)),
}
# Between the one variable of each model that is left: an sd, a variance or a precision, or a logarithm or a logit.
GUESSED_FORMS = [
    *((IDENTITY, create_power_form(power)) for power in (2, 0.5, -2, -0.5, -1)),
    *(forms for name in ("log", "logit") for forms in permutations((IDENTITY, FUNCTION_FORMS[name]))),
]
_REFERENCE = re.compile(r"(?P<name>.+?)(\[(?P<index>\d+(,\s*\d+)*)\])?")
_EXPRESSION = re.compile(
    r"(?P<function>log|exp|logit|sqrt)\((?P<argument>.+)\)|(?P<base>.+?)(\*\*|\^)(?P<power>-?\d*\.?\d+)"
)


@dataclass(frozen=True, eq=False)
class Selection:
    """`form` of the elements `indices` of the flattened `variable`. `indices` has the shape of the link."""

    variable: str
    indices: Array
    form: Form = IDENTITY
    subscript: str = ""

    def __str__(self) -> str:
        return self.form.template.format(self.variable + self.subscript)


@dataclass(frozen=True, eq=False)
class Link:
    """Values that both models have. `remark` says what was assumed to pair them, if more than their names."""

    selections: tuple[Selection, Selection]
    remark: str = ""

    @property
    def name(self) -> str:
        return self.selections[0].variable

    @property
    def size(self) -> int:
        return self.selections[0].indices.size

    def __str__(self) -> str:
        first, second = map(str, self.selections)
        return first if first == second else f"{first} ({second} in B)"


def list_free_names(model: ModelDensity) -> list[str]:
    return [variable.reported_name for variable in model.free_variables if variable.size]


def count_free_sides(link: Link, models: Sequence[ModelDensity]) -> int:
    """Return the number of `models` in which `link` is a free variable, and not a derived one."""
    return sum(selection.variable in list_free_names(model) for selection, model in zip(link.selections, models))


def list_unlinked_names(models: Sequence[ModelDensity], links: Sequence[Link], side: int) -> list[str]:
    """Return the free variables of `models[side]` that are in none of `links`."""
    linked = {link.selections[side].variable for link in links}
    return [name for name in list_free_names(models[side]) if name not in linked]


def format_element(model: ModelDensity, name: str, flat_index: int) -> str:
    """Return the name of an element as the model's language writes it: Stan counts from 1."""
    shape, origin = model.named_variables[name].shape, int(model.library == "stan")
    return f"{name}[{','.join(str(k + origin) for k in np.unravel_index(flat_index, shape))}]" if shape else name


def propose_links(models: Sequence[ModelDensity], var: Mapping[str, str]) -> list[list[Link]]:
    """Return sets of links. The first rests on names alone; the others are guesses, which count only if they pass."""
    choices = [_link_assignment(models, left, right) for left, right in var.items()]
    for normalise in (str, lambda name: name.casefold().rstrip("_")):
        unused = _list_unused(models, choices)
        names_in_second = {normalise(name): name for name in unused[1]}
        pairs = [
            (name, names_in_second.pop(normalise(name))) for name in unused[0] if normalise(name) in names_in_second
        ]
        choices += filter(None, (_link_variables(models, pair) for pair in pairs))
    choices += _link_by_convention(models, choices)
    by_name = [list(links) for links in islice(product(*choices), MAX_CANDIDATES)]
    guesses = ([*by_name[0], *guess] for guess in _guess_links(models, choices))
    return [*by_name, *_drop_auxiliary_links(models, by_name[0]), *islice(guesses, MAX_CANDIDATES)]


def _list_unused(models: Sequence[ModelDensity], choices: Sequence[Sequence[Link]]) -> list[list[str]]:
    used = [{links[0].selections[side].variable for links in choices} for side in (0, 1)]
    return [
        [name for name, variable in model.named_variables.items() if name not in used[side] and variable.size]
        for side, model in enumerate(models)
    ]


def _select_whole(variable: NamedVariable, form: Form = IDENTITY) -> Selection:
    return Selection(variable.name, np.arange(variable.size).reshape(variable.shape), form)


def _link_variables(
    models: Sequence[ModelDensity], names: Sequence[str], forms: Sequence[Form] = (IDENTITY, IDENTITY), remark: str = ""
) -> list[Link]:
    """Return the ways to pair the elements of two variables, the likeliest first. There are none if sizes differ."""
    variables = [model.named_variables[name] for model, name in zip(models, names)]
    first, second = (_select_whole(variable, form) for variable, form in zip(variables, forms))
    if variables[0].shape == variables[1].shape:
        second = replace(second, indices=_order_by_labels(second.indices, *variables))
    return _align_shapes(first, second, remark)


def _order_by_labels(indices: Array, first: NamedVariable, second: NamedVariable) -> Array:
    """Reorder each axis of `indices`, which are `second`'s, whose labels are those of `first` in another order."""
    for axis, (expected, labels) in enumerate(zip(first.labels, second.labels)):
        if expected and labels and sorted(expected) == sorted(set(labels)) and len(labels) == indices.shape[axis]:
            position_by_label = {label: position for position, label in enumerate(labels)}
            indices = indices.take([position_by_label[label] for label in expected], axis)
    return indices


def _align_shapes(first: Selection, second: Selection, remark: str) -> list[Link]:
    expected, indices = first.indices.squeeze(), second.indices.squeeze()
    orders: list[tuple[Array, str]] = []
    if expected.shape == indices.shape:
        orders = [(indices, "")]
    elif sorted(expected.shape) == sorted(indices.shape):
        transposes = (indices.transpose(axes) for axes in reversed(list(permutations(range(indices.ndim)))))
        orders = [(array, "with its axes in another order") for array in transposes if array.shape == expected.shape]
    elif expected.size == indices.size and 1 in (expected.ndim, indices.ndim):
        orders = [
            (indices.reshape(expected.shape, order="C"), "flattened in row-major order"),
            (indices.reshape(expected.shape, order="F"), "flattened in column-major order"),
        ]
    return [
        Link(
            (first, replace(second, indices=array.reshape(first.indices.shape))),
            ", ".join(filter(None, [remark, order])),
        )
        for array, order in orders
    ]


def _link_assignment(models: Sequence[ModelDensity], left: str, right: str) -> list[Link]:
    """Return the links of `--var LEFT=RIGHT`, whose sides are in A and B, or else in B and A."""
    errors = []
    for texts in ((left, right), (right, left)):
        try:
            first, second = (_parse_selection(models[side], SIDE_NAMES[side], texts[side]) for side in (0, 1))
        except InputError as error:
            errors.append(error)
            continue
        if links := _align_shapes(first, second, ""):
            return links
        raise InputError(f"--var {left}={right}: their shapes are {first.indices.shape} and {second.indices.shape}")
    raise InputError(f"--var {left}={right}: {errors[0]}")


def _parse_selection(model: ModelDensity, side_name: str, text: str) -> Selection:
    """Parse NAME or NAME[I,J], perhaps in log(), exp(), logit() or sqrt(), or with **POWER."""
    if text in model.named_variables:
        return _select_whole(model.named_variables[text])
    if (expression := _EXPRESSION.fullmatch(text)) and float(expression["power"] or 1):
        form = FUNCTION_FORMS.get(expression["function"]) or create_power_form(float(expression["power"]))
        argument = _parse_selection(model, side_name, expression["argument"] or expression["base"])
        if argument.form is IDENTITY:
            return replace(argument, form=form)
    reference = _REFERENCE.fullmatch(text)
    if not reference or reference["name"] not in model.named_variables:
        raise create_unknown_name_error(f"variable of {side_name}", text, model.named_variables)
    whole, origin = _select_whole(model.named_variables[reference["name"]]), int(model.library == "stan")
    index = tuple(int(part) - origin for part in reference["index"].split(","))
    shape = whole.indices.shape
    if len(index) > len(shape) or not all(0 <= k < length for k, length in zip(index, shape)):
        raise InputError(f"{text} is outside the shape {shape}; {side_name}'s indices count from {origin}")
    return replace(whole, indices=np.asarray(whole.indices[index]), subscript=f"[{reference['index']}]")


def _link_by_convention(models: Sequence[ModelDensity], choices: Sequence[Sequence[Link]]) -> list[list[Link]]:
    """Link free variables that have no counterpart, and whose names differ as sigma and log_sigma do."""
    unlinked = [list_unlinked_names(models, [links[0] for links in choices], side) for side in (0, 1)]
    new_choices = []
    for side, (template, form) in product((0, 1), NAMING_CONVENTIONS.items()):
        for name in list(unlinked[side]):
            if (other_name := template.format(name)) in unlinked[1 - side]:
                step = 1 if side == 0 else -1
                if links := _link_variables(
                    models, (name, other_name)[::step], (form, IDENTITY)[::step], "by its name"
                ):
                    new_choices.append(links)
                    unlinked[side].remove(name)
                    unlinked[1 - side].remove(other_name)
    return new_choices


def _guess_links(models: Sequence[ModelDensity], choices: Sequence[Sequence[Link]]) -> Iterator[list[Link]]:
    """Yield each way to give all unlinked free variables of one model a counterpart of their shape in the other."""
    unused = _list_unused(models, choices)

    def extend_guess(side: int, names: Sequence[str], available: Sequence[str]) -> Iterator[list[Link]]:
        if not names:
            yield []
            return
        for other_name in available:
            pair = (names[0], other_name) if side == 0 else (other_name, names[0])
            for link in _link_variables(models, pair, remark="as a guess"):
                remaining = [name for name in available if name != other_name]
                yield from ([link, *rest] for rest in extend_guess(side, names[1:], remaining))

    unlinked = [list_unlinked_names(models, [links[0] for links in choices], side) for side in (0, 1)]
    if len(unlinked[0]) == len(unlinked[1]) == 1:
        for forms in GUESSED_FORMS:
            yield from ([link] for link in _link_variables(models, (*unlinked[0], *unlinked[1]), forms, "as a guess"))
    for side, names in enumerate(unlinked):
        sizes, other_sizes = (
            [models[k].named_variables[name].size for name in group]
            for k, group in ((side, names), (1 - side, unused[1 - side]))
        )
        # Without enough counterparts of each size, the search would try every order of the others in vain.
        if names and all(sizes.count(size) <= other_sizes.count(size) for size in sizes):
            yield from islice(extend_guess(side, names, unused[1 - side]), MAX_CANDIDATES)


def _drop_auxiliary_links(models: Sequence[ModelDensity], links: Sequence[Link]) -> list[list[Link]]:
    """Return `links` without the free variables that derived ones could replace, as `theta` can replace `z`."""
    derived_sizes = {link.size for link in links if count_free_sides(link, models) == 0 and link.size > 1}
    auxiliary = [link for link in links if count_free_sides(link, models) == 2 and link.size in derived_sizes]
    omissions = [[link] for link in auxiliary] + [auxiliary] * (len(auxiliary) > 1)
    return [[link for link in links if link not in omitted] for omitted in omissions]
