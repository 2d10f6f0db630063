"""Turn named columns into the matrix of a linear predictor."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...analytic.distributions.scores import Array
from ..errors import InputError, create_unknown_name_error, format_list
from .labels import merge_spellings, validate_letter_case
from .values import decode_binary_words, is_numeral, validate_numbers

INTERCEPT = "Intercept"
# brms also saves the intercept of the centred predictors, as `Intercept`, so its own spelling must come first.
_INTERCEPT_ALIASES = ("b_Intercept", "(Intercept)", "X.Intercept.", INTERCEPT)
# What brms does to the characters that Stan does not allow in a name.
_BRMS_CHARACTERS = str.maketrans({"+": "P", "-": "M", "*": "MU", "/": "D", "^": "E", "=": "EQ", "$": "USD"})
_BRMS_REMOVED_CHARACTERS = re.compile(r"""[ ()\[\],"'?]""")
# Each level is a column of a dense matrix, and a regression may have no more coefficients than this.
MAX_LEVELS = 1_000
# With more levels than this, most of them seen once, a column holds identifiers or numbers with units.
_MAX_UNCHECKED_LEVELS = 10


@dataclass(frozen=True, eq=False)
class Predictors:
    """`matrix` has a column for each of `names`. `at` holds labelled rows at which to predict.

    `aliases` gives, for each name, the variables under which brms, rstanarm, Bambi and R's model.matrix write
    that coefficient. Where draws hold several of them, the first takes precedence.
    """

    matrix: Array
    names: tuple[str, ...]
    at: dict[str, Array]
    aliases: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Term:
    """One predictor. A categorical one has `levels`, of which `coded_levels` get a column of 0s and 1s."""

    name: str
    columns: list[Array]
    levels: tuple[str, ...] = ()
    coded_levels: tuple[str, ...] = ()

    @property
    def aliases(self) -> dict[str, tuple[str, ...]]:
        if not self.levels:
            return {self.name: _list_aliases(self.name, None)}
        return {f"{self.name}[{level}]": _list_aliases(self.name, level) for level in self.coded_levels}

    def encode_value(self, value: Any) -> list[float]:
        if not self.levels:
            return [float(validate_numbers([value], f"the values of {self.name!r}")[0])]
        level = merge_spellings([*self.levels, str(value).strip()])[-1]
        if level not in self.levels and level.capitalize() in ("True", "False"):
            level = level.capitalize()
        if level not in self.levels:
            raise create_unknown_name_error(f"level of {self.name}", level, self.levels)
        return [float(level == coded_level) for coded_level in self.coded_levels]


def get_numeric_column(table: Any, name: str) -> Array:
    """Return the column `name` of a DataFrame or a dict, as validated numbers."""
    return validate_numbers(decode_binary_words(_get_column(table, name)), f"the values of {name!r}")


def build_predictors(
    table: Any, row_count: int, predictors: Sequence[str], intercept: bool, at: Sequence[Mapping[str, Any]] = ()
) -> Predictors:
    """Return the design matrix of the `predictors` of a DataFrame or a dict, which must have `row_count` rows.

    Text, booleans and pandas categoricals get treatment coding, as in R and Bambi: each level but the first has
    a column of 0s and 1s, named like `group[b]`. Levels are sorted, unless a categorical gives their order. Without
    an intercept, the first categorical predictor has a column for every level.
    """
    terms: list[_Term] = []
    for name in predictors:
        has_baseline = intercept or any(term.levels for term in terms)
        terms.append(_build_term(str(name), _get_column(table, name), has_baseline))
    columns = [column for term in terms for column in term.columns]
    if any(len(column) != row_count for column in columns):
        raise InputError("the response and the predictors differ in length")
    names = [name for term in terms for name in term.aliases]
    aliases = {name: spellings for term in terms for name, spellings in term.aliases.items()}
    if intercept:
        columns, names = [np.ones(row_count), *columns], [INTERCEPT, *names]
        aliases = {INTERCEPT: _INTERCEPT_ALIASES} | aliases
    if not names:
        raise InputError("a regression without an intercept needs at least one predictor")
    constant = [1.0] if intercept else []
    prediction_rows = {f"row {index + 1}": np.array(constant + _encode_row(row, terms)) for index, row in enumerate(at)}
    return Predictors(np.column_stack(columns), tuple(names), prediction_rows, _drop_ambiguous_aliases(aliases))


def _get_column(table: Any, name: str) -> Any:
    if not hasattr(table, "keys"):
        raise InputError("these data must be a DataFrame or a dict of columns")
    if name not in table:
        raise create_unknown_name_error("column", name, map(str, table.keys()))
    return table[name]


def _build_term(name: str, column: Any, has_baseline: bool) -> _Term:
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    if categories is None and not _is_text_or_boolean(column):
        return _Term(name, [validate_numbers(column, f"the values of {name!r}")])
    cells = np.char.strip(np.asarray(column).astype(str))
    spellings, codes = np.unique(cells, return_inverse=True)
    observed_levels = spellings.tolist()
    if categories is None:  # a categorical declares its levels to be distinct
        merged = merge_spellings(observed_levels)
        cells, observed_levels = np.array(merged)[codes], sorted(set(merged))
        validate_letter_case(observed_levels, f"the levels of {name!r}")
    order = observed_levels if categories is None else [str(category).strip() for category in categories]
    if categories is not None and np.asarray(column.isna()).any():
        raise InputError(f"the values of {name!r} hold a missing one; remove or fill it")
    if "" in observed_levels or cells.ndim != 1:
        raise InputError(f"the values of {name!r} must be one column, with none missing")
    levels = tuple(level for level in order if level in observed_levels)
    if len(levels) < 2:
        raise InputError(f"the predictor {name!r} has only the level {format_list(levels)}, so it can explain nothing")
    if len(levels) > MAX_LEVELS:
        raise InputError(f"the predictor {name!r} has {len(levels):,} levels; the limit is {MAX_LEVELS:,}")
    if categories is None and len(levels) > max(_MAX_UNCHECKED_LEVELS, len(cells) / 2):
        raise InputError(
            f"the predictor {name!r} is text with {len(levels)} different values in {len(cells)} rows "
            f"({format_list(levels, 3)}), too many for categories; if they are numbers, write them without units"
        )
    coded_levels = levels[1:] if has_baseline else levels
    return _Term(name, [(cells == level).astype(float) for level in coded_levels], levels, coded_levels)


def _is_text_or_boolean(column: Any) -> bool:
    """Return whether `column` is categorical. Numerals are not, and mixed types are rejected later as numbers."""
    if getattr(getattr(column, "dtype", None), "kind", "O") in "fiumMc":
        return False
    cells = np.asarray(column, dtype=object).ravel().tolist()
    if all(isinstance(cell, bool | np.bool_) for cell in cells):
        return bool(cells)
    return all(isinstance(cell, str) for cell in cells) and not any(map(is_numeral, set(cells)))


def _encode_row(row: Mapping[str, Any], terms: Sequence[_Term]) -> list[float]:
    values, expected_names = {str(name): value for name, value in row.items()}, [term.name for term in terms]
    if set(values) != set(expected_names):
        raise InputError(f"a row to predict at needs exactly {format_list(expected_names)}, not {format_list(row)}")
    return [value for term in terms for value in term.encode_value(values[term.name])]


def _list_aliases(name: str, level: str | None) -> tuple[str, ...]:
    """Return the names of the coefficient of `name` at `level` in brms, Bambi and R, in order of preference."""
    suffix = level.upper() if level in ("True", "False") else level or ""
    # read.csv makes a heading syntactic; other readers keep it, and model.matrix then puts it in backticks.
    r_names = [name + suffix, _make_r_name(name) + suffix]
    if _make_r_name(name) != name:
        r_names.append(f"`{name}`{suffix}")
    brms_names = [
        "b_" + _BRMS_REMOVED_CHARACTERS.sub("", name_in_r).translate(_BRMS_CHARACTERS) for name_in_r in r_names[:2]
    ]
    bambi_names = [name] if level is None else [f"{name}[{level}]"]
    if level == "True":  # Bambi takes booleans as numbers
        bambi_names.append(name)
    return tuple(dict.fromkeys([*brms_names, *bambi_names, *r_names, *map(_make_r_name, r_names)]))


def _make_r_name(name: str) -> str:
    """Return R's `make.names(name)`, which `data.frame` applies to every heading."""
    prefix = "" if re.match(r"[^\W\d_]|\.(?!\d)", name) else "X"
    return prefix + re.sub(r"[^\w.]", ".", name)


def _drop_ambiguous_aliases(aliases: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Remove each alias that two coefficients share, as `x[1]` and `x1` share `x1`, unless it is one's own name."""
    names_by_alias: dict[str, list[str]] = {}
    for name, spellings in aliases.items():
        for spelling in spellings:
            names_by_alias.setdefault(spelling, []).append(name)
    return {
        name: tuple(alias for alias in spellings if names_by_alias[alias] == [name] or alias == name)
        for name, spellings in aliases.items()
    }
