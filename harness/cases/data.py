"""The data of a case: validation, and conversion for the exact posterior, the PyMC model and the run directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.stats import Sample, Stats
from ..errors import InputError, create_unknown_name_error
from ..readers.data import DataFile
from ..readers.values import MAX_MAGNITUDE, MAX_ROWS, validate_numbers

# By ArviZ group, then by variable: the names of its dimensions, and its values.
Groups = dict[str, dict[str, tuple[tuple[str, ...], Any]]]

# The largest n of summary statistics. float64 represents every integer up to it exactly.
MAX_SAMPLE_SIZE = 1e12


@dataclass(frozen=True, eq=False)
class PredictionInputs:
    """The inputs at which a built-in model predicts. Without `labels`, there is a single prediction."""

    inputs: dict[str, Any]
    labels: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Data:
    """Data of any kind, or none. A family with its own validation subclasses this.

    `value` is the validated data. `read_notes` are sentences on what was read from a file.
    """

    value: Any = None
    read_notes: tuple[str, ...] = field(default=(), kw_only=True)

    # The keywords of `from_value` and `from_file`, under their names in `Case`, suites and the command line.
    options: ClassVar[tuple[str, ...]] = ("column",)
    # The name under which the PyMC model gets a column of observations.
    observed: ClassVar[str] = "data"

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        """Validate a Python `value`."""
        reject_column_option(options)
        if isinstance(value, Stats):
            return cls(validate_stats(value))
        return cls(validate_numbers(value) if _is_column(value) else value)

    @classmethod
    def from_file(cls, file: DataFile, **options: Any) -> Self:
        columns = file.read_column(options.get("column"))
        (values,) = columns.values.values()
        return cls(validate_numbers(values), read_notes=columns.read_notes)

    @classmethod
    def from_statistics(cls, statistics: Mapping[str, float]) -> Self:
        return cls.from_value(
            Stats(**apply_defaults("statistic", statistics, dict.fromkeys(key.name for key in fields(Stats))))
        )

    @classmethod
    def from_design(cls, design: Mapping[str, float]) -> Self:
        raise InputError("this model has no generated data; regression has")

    @cached_property
    def summary(self) -> Any:
        """The data as the exact posterior takes them. A column is a `Sample`: its values and their statistics."""
        return Sample.of(self.value) if _is_column(self.value) else self.value

    @property
    def size(self) -> int:
        """The number of observations."""
        if isinstance(self.value, Stats):
            return self.value.size
        return max((len(values) for values in self._get_arrays().values() if values.ndim), default=0)

    def get_model_inputs(self) -> dict[str, Any]:
        """Return the keyword arguments of the PyMC model. A dict or a DataFrame also gives one for each column."""
        if self.value is None:
            return {}
        if isinstance(self.value, Stats):
            validate_row_count(self.size)
            return {self.observed: self.value.generate_points()}
        return {self.observed: self.value, **self._get_arrays()}

    def get_prediction_inputs(self) -> PredictionInputs | None:
        """Return the inputs at which a built-in model predicts. Any other model redraws its first observation."""
        return None

    def compute_fingerprint(self) -> bytes:
        """Return bytes that are equal for data with the same posterior; see also `compute_order_fingerprint`."""
        if isinstance(self.summary, Stats):
            return np.array([getattr(self.summary, key.name) for key in fields(Stats)], dtype=float).tobytes()
        return self.compute_order_fingerprint()

    def compute_order_fingerprint(self) -> bytes:
        """Return bytes that are equal only for the same values in the same order; empty if order is irrelevant."""
        return b"".join(
            repr((name, values.shape)).encode() + _to_bytes(values) for name, values in self._get_arrays().items()
        )

    def to_groups(self) -> Groups:
        """Return the data as ArviZ groups for the draws file. Points synthesized from statistics are omitted."""
        return {
            "observed_data": {
                name: (tuple(f"{name}_dim_{axis}" for axis in range(values.ndim)), values)
                for name, values in self._get_arrays().items()
                if values.dtype.kind in "biufU" and "/" not in name
            }
        }

    def to_table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return the columns of a CSV file, and the options with which `from_file` reads them back."""
        return self._get_arrays(), {}

    @property
    def aliases(self) -> Mapping[str, Sequence[str]]:
        """By quantity, the names under which other software writes it."""
        return {}

    @property
    def label_only_variables(self) -> tuple[str, ...]:
        """The variables that match only by label: exactcheck chose the labels, so positions are not comparable."""
        return ()

    def _get_arrays(self) -> dict[str, Array]:
        parts = vars(self.value) if is_dataclass(self.value) else self.value
        if hasattr(parts, "keys") and not _is_column(parts):
            return {str(name): _to_array(parts[name]) for name in list(parts.keys())}
        return {} if parts is None else {self.observed: _to_array(parts)}


def _to_array(value: Any) -> Array:
    try:
        return np.asarray(value)
    except ValueError:  # ragged
        return np.array(value, dtype=object)


def _to_bytes(values: Array) -> bytes:
    return repr(values.tolist()).encode() if values.dtype == object else values.tobytes()


def _is_column(value: Any) -> bool:
    values = _to_array(value)
    return values.ndim == 1 and values.dtype.kind in "biuf"


def reject_column_option(options: Mapping[str, Any]) -> None:
    """Raise InputError if `options` selects a column, which is impossible for data given as values."""
    if options:
        raise InputError(f"a column ({options['column']!r}) can only be chosen from a data file")


def validate_row_count(size: int) -> None:
    if size > MAX_ROWS:
        raise InputError(f"n = {size:,} is too many observations to sample; the limit is {MAX_ROWS:,}")


def validate_stats(stats: Stats) -> Stats:
    try:
        size, mean, variance = float(stats.size), float(stats.mean), float(stats.variance)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"n, mean and variance must be numbers, not {stats}") from None
    if not (size.is_integer() and 1 <= size <= MAX_SAMPLE_SIZE):
        raise InputError(f"n must be a whole number from 1 to 1e12, not {stats.size}")
    if not abs(mean) <= MAX_MAGNITUDE:
        raise InputError(f"the mean must be finite and within {MAX_MAGNITUDE:g}, not {mean}")
    if not 0 <= variance <= MAX_MAGNITUDE**2:
        raise InputError(f"the variance must be finite and not negative, not {variance}")
    return Stats(int(size), mean, variance if size > 1 else 0.0)


def apply_defaults(kind: str, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` merged into `defaults`, where None marks a required key. `kind` names keys in errors."""
    for key in values:
        if key not in defaults:
            raise create_unknown_name_error(kind, key, defaults)
    merged = {**defaults, **values}
    if missing := [key for key, value in merged.items() if value is None]:
        raise InputError(f"missing {kind}: {', '.join(missing)}")
    return merged
