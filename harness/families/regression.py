"""Linear regression, under the flat prior or the conjugate one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import sqrt
from typing import Any, Self

import numpy as np

from ...analytic import simulate
from ...analytic.distributions.scores import Array
from ...analytic.posteriors import regression
from ...analytic.stats import Design, Stats
from ..cases.case import Case
from ..cases.data import Groups, PredictionInputs, apply_defaults
from ..cases.family import Family, Prior, Ranges, Simulator
from ..errors import InputError
from ..readers.data import DataFile
from ..readers.predictors import build_predictors, get_numeric_column
from ..readers.values import validate_numbers
from ..validation import NAMES, ArgumentRule
from . import counts
from .base import UnorderedData
from .normal import simulation
from .normal.examples import EXAMPLES
from .normal.mistakes import MISTAKES

# Judging compares every pair of coefficients, which takes seconds at this size.
MAX_COEFFICIENTS = 1_000
# A generated X of this many cells takes 0.8 GB.
MAX_GENERATED_CELLS = 1e8
MISSING_TABLE_MESSAGE = "a regression needs a table of data, a response and predictors"
_MATRIX = ArgumentRule("a matrix of numbers", normalise=lambda values: np.array(values, float))
_ROWS = ArgumentRule(
    "a dict of rows by label", normalise=lambda rows: {key: np.array(row, float) for key, row in {**rows}.items()}
)


@dataclass(frozen=True, eq=False)
class PredictorData(UnorderedData):
    """A response with its predictors. `coefficient_aliases` are other programs' names for each coefficient."""

    coefficient_aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def from_file(cls, file: DataFile, **options: Any) -> Self:
        if "response" not in options:
            raise InputError(MISSING_TABLE_MESSAGE)
        numeric_columns = [options["response"]]
        if counts.is_column_name(options.get("trials")):
            numeric_columns.append(options["trials"])
        columns = file.read_columns(numeric_columns, options.get("predictors", ()))
        return replace(cls.from_value(columns.values, **options), read_notes=columns.read_notes)

    @property
    def size(self) -> int:
        return len(self.value.y)

    @property
    def aliases(self) -> Mapping[str, Sequence[str]]:
        return {f"beta[{name}]": aliases for name, aliases in self.coefficient_aliases.items()}


class RegressionData(PredictorData):
    """`value` is a `Design`."""

    options = ("response", "predictors", "intercept", "at")

    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        if isinstance(value, Design):
            return cls(validate_design(value))
        response, predictors = options.get("response"), options.get("predictors", ())
        if response is None or isinstance(value, Stats):
            raise InputError(MISSING_TABLE_MESSAGE)
        if response in predictors:
            raise InputError(f"{response!r} is both the response and a predictor")
        y = get_numeric_column(value, response)
        encoded = build_predictors(value, len(y), predictors, options.get("intercept", True), options.get("at", ()))
        return cls(validate_design(Design(encoded.matrix, y, encoded.names, encoded.at)), encoded.aliases)

    @classmethod
    def from_design(cls, design: Mapping[str, float]) -> Self:
        settings = apply_defaults("design key", design, {"coefficients": None, "condition": 10, "rows": 0, "seed": 1})
        if not all(isinstance(value, int | float) and 0 <= value < 1e15 for value in settings.values()):
            raise InputError("a design's values must be finite numbers, not negative")
        coefficient_count = int(settings["coefficients"])
        row_count = int(settings["rows"]) or 2 * coefficient_count + 30
        is_valid_shape = 1 <= coefficient_count <= min(row_count, MAX_COEFFICIENTS)
        if not (is_valid_shape and row_count * coefficient_count <= MAX_GENERATED_CELLS and settings["condition"] >= 1):
            raise InputError(
                f"a design needs 1 to {MAX_COEFFICIENTS} coefficients, at least as many rows, "
                "at most 1e8 cells, and a condition number of at least 1"
            )
        rng = np.random.default_rng(int(settings["seed"]))
        return cls.from_value(simulate.simulate_design(coefficient_count, settings["condition"], row_count, rng))

    def get_model_inputs(self) -> dict[str, Any]:
        return {"X": self.value.X, "y": self.value.y, "names": self.value.names}

    def get_prediction_inputs(self) -> PredictionInputs:
        at = self.value.at
        return PredictionInputs(
            {"X": np.array(list(at.values())), "y": np.zeros(len(at)), "names": self.value.names}, list(at)
        )

    def compute_fingerprint(self) -> bytes:
        # Single precision hides the last bits, in which generated data differ between machines.
        return b"".join(part.astype(np.float32).tobytes() for part in (self.value.X, self.value.y))

    def to_groups(self) -> Groups:
        design = self.value
        return {
            "observed_data": {"y": (("observation",), design.y)},
            "constant_data": {
                "X": (("observation", "coefficient"), design.X),
                "X_new": (("row", "coefficient"), list(design.at.values())),
                "coefficient": (("coefficient",), list(design.names)),
                "row": (("row",), list(design.at)),
            },
        }

    def to_table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        predictors = {f"x{k + 1}": column for k, column in enumerate(self.value.X.T)}
        return {"y": self.value.y, **predictors}, {"response": "y", "predictors": list(predictors), "intercept": False}

    @property
    def label_only_variables(self) -> tuple[str, ...]:
        return ("y_new",) if list(self.value.at) == ["mean"] else ()


def validate_design(design: Design) -> Design:
    """Return `design` with validated arrays. Without rows to predict at, it predicts at the mean row."""
    y, X = validate_numbers(design.y, "the responses"), _MATRIX.apply("X", design.X)
    names, at = NAMES.apply("names", design.names), _ROWS.apply("at", {} if design.at is None else design.at)
    if any(row.shape != (len(names),) for row in at.values()):
        raise InputError.for_argument("at", f"a dict of rows of {len(names)} values", design.at)
    if X.shape != (len(y), len(names)) or not np.isfinite(X).all():
        raise InputError("X must be finite, with a row for each response and a column for each name")
    if len(names) > MAX_COEFFICIENTS:
        raise InputError(f"the regression has {len(names):,} coefficients; the limit is {MAX_COEFFICIENTS:,}")
    if len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise InputError(f"the columns are collinear: {duplicate!r} is there twice")
    return Design(X, y, names, at or {"mean": X.mean(axis=0)})


def expand_coefficient_prior(prior: Prior, design: Any) -> Prior:
    """Return `prior` with beta0 as a vector and V0 as a matrix. V0 may be given as a scalar or a diagonal."""
    if "V0" not in prior:
        return prior
    mean, covariance, coefficient_count = np.asarray(prior["beta0"]), np.asarray(prior["V0"]), len(design.names)
    if mean.shape not in ((), (coefficient_count,)):
        raise InputError(f"beta0 must be one number or {coefficient_count}, one for each coefficient")
    if covariance.shape not in ((), (coefficient_count,), (coefficient_count, coefficient_count)):
        raise InputError(
            f"V0 must be one number, a diagonal of {coefficient_count}, "
            f"or a {coefficient_count} x {coefficient_count} matrix"
        )
    matrix = covariance if covariance.ndim == 2 else np.eye(coefficient_count) * covariance
    if not np.allclose(matrix, matrix.T, rtol=1e-8, atol=1e-12 * np.abs(matrix).max()):
        raise InputError("V0 must be symmetric and positive definite, but it is not symmetric")
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError("V0 is not positive definite") from None
    return {**prior, "beta0": np.full(coefficient_count, mean, dtype=float), "V0": matrix}


def _complete_ranges(case: Case, ranges: Ranges) -> Ranges:
    defaults = simulation.get_default_ranges(0, case.posterior.marginal("sigma").median)
    return simulation.complete_ranges(case, ranges, defaults)


def _simulate_data(case: Case, ranges: Ranges, rng: np.random.Generator) -> tuple[Design, dict[str, float]]:
    """Draw new responses for the same X. Under the flat prior, location shifts the first coefficient's estimate."""
    design, names = case.data, case.posterior.parameters
    if "scale" in ranges:
        beta = np.array([case.posterior.marginal(name).median for name in names[1:]])
        beta[0] += rng.uniform(*ranges["location"]) / np.sqrt((design.X[:, 0] ** 2).mean())
        truth = dict(zip(names, [simulation.draw_log_uniform(ranges["scale"], rng) ** 2, *beta]))
    else:
        parameters = regression.build_prior(design, **case.arguments).from_scores(rng.standard_normal(len(names)))
        truth = {name: float(value) for name, value in parameters.items()}
    y = rng.normal(design.X @ [truth[name] for name in names[1:]], sqrt(truth["sigma2"]))
    return replace(design, y=y), truth


_PREDICTORS = {"sat": ("expend", "frac"), "longley": ("GNPDEFL", "GNP", "UNEMP", "ARMED", "POP", "YEAR")}

FAMILIES = (
    Family(
        "regression",
        regression.compute_posterior,
        "exactcheck.models.regression:model",
        priors=((), ("beta0", "V0", "nu0", "sigma0_sq")),
        positive=("nu0", "sigma0_sq"),
        arrays=("beta0", "V0"),
        translate=expand_coefficient_prior,
        data=RegressionData,
        examples={
            name: replace(EXAMPLES[name], options={"response": EXAMPLES[name].options["column"], "predictors": columns})
            for name, columns in _PREDICTORS.items()
        },
        mistakes=MISTAKES,
        simulator=Simulator(_simulate_data, _complete_ranges, simulation.compute_coordinates),
        symbolic=True,
    ),
)
