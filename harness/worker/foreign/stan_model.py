"""A Stan program: its density through bridge.cpp, and its sampler through cmdstanpy."""

import json
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

from ..model_data import parse_model_data
from ..protocol import ModelSource, SamplerSettings
from ..server.user_code import UsageError
from .base import DEFAULT_TUNE, ForeignDraws, ForeignModel, create_named_variable
from .bridge import Bridge, Operation, StanError
from .cmdstan import FILE_PLACEHOLDER, StanProgram

# The blocks whose variables Stan writes, in order, as `stanc --info` names them.
OUTPUT_BLOCKS = ("parameters", "transformed parameters", "generated quantities")
# A generated quantity is random if it differs between two seeds at any of this many points.
RANDOMNESS_PROBE_COUNT = 64
# CmdStan's default is 8 digits. With these, draws are exactly the sampler's own.
SIGNIFICANT_DIGITS = 17


@dataclass(frozen=True)
class _Output:
    """A variable of the block `OUTPUT_BLOCKS[block]`. `columns` has its shape, and indexes a row of Stan's output."""

    block: int
    columns: np.ndarray
    is_integer: bool


class StanModel(ForeignModel):
    def __init__(self, source: ModelSource) -> None:
        self._program = StanProgram.parse(source)
        # Stan would refuse a value that only a Python function takes, such as a list of labels.
        inputs = {
            name: value for name, value in json.loads(source.data).items() if name in self._program.info["inputs"]
        }
        self._data_text = json.dumps(inputs)
        self._file_name, data = Path(source.code).name, parse_model_data(source.data)
        if missing := [name for name in self._program.info["inputs"] if name not in data]:
            self._validate_missing_data(missing, data)
        self.data = {name: value for name, value in data.items() if name in self._program.info["inputs"]}
        self._bridge = Bridge(self._program.build_bridge())
        coordinates, elements, shapes = self._load_data(seed=0).split("\n")
        self.coordinate_counts = dict(Counter(map(_get_variable_name, coordinates.split())))
        if not self.coordinate_counts:
            raise UsageError(f"{self._file_name} has no parameters, so it has no posterior")
        self._outputs = _locate_outputs(self._program.info, elements.split(), shapes.split())
        sizes = [sum(x.columns.size for x in self._outputs.values() if x.block == block) for block in range(3)]
        self._widths = np.cumsum(sizes).tolist()
        self._validate_determinism()
        random_names = self._find_random_outputs()
        self.named_variables = {
            name: create_named_variable(name, output.columns.shape, "int64" if output.is_integer else "float64")
            for name, output in self._outputs.items()
            if name not in random_names
        }
        self.code_digest = sha256(f"{self._program.digest} {self._data_text}".encode()).digest()

    def _validate_missing_data(self, missing: Sequence[str], data: Mapping[str, Any]) -> None:
        """Raise UsageError before compiling. An array may be left out if it is empty, which only Stan can tell."""
        if any(self._program.info["inputs"][name]["dimensions"] == 0 for name in missing) or not data:
            supplied = f"the data have only {', '.join(data)}" if data else "give them with --model-data"
            raise UsageError(f"{self._file_name} needs the data {', '.join(missing)}; {supplied}")

    def _load_data(self, seed: int) -> str:
        """Construct the model, and return its description."""
        try:
            self._bridge.load(self._data_text, seed)
        except StanError as error:
            missing = [name for name in self._program.info["inputs"] if name not in self.data]
            cause = next((f"they have no {name}" for name in missing if f"name={name};" in str(error)), None)
            raise UsageError(
                f"the data do not match {self._file_name}: {cause or self._clean_message(error)}"
            ) from None
        return self._bridge.message

    def _clean_message(self, message: object) -> str:
        text = re.sub(r"Exception: |program_namespace::\w+: ", "", str(message))
        return " ".join(text.replace(FILE_PLACEHOLDER, self._file_name).split())

    def _call(self, operation: Operation, rows: np.ndarray, width: int, *arguments: Any) -> np.ndarray:
        try:
            return self._bridge.call(operation, rows, width, *arguments)
        except StanError as error:
            raise UsageError(f"{self._file_name} cannot be evaluated: {self._clean_message(error)}") from None

    @cached_property
    def _source_text(self) -> str:
        text = "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in self._program.files)
        return re.sub(r"//.*?$|/\*.*?\*/", "", text, flags=re.DOTALL | re.MULTILINE)

    def _validate_determinism(self) -> None:
        if "_rng" not in self._source_text:
            return
        points = np.random.default_rng(0).uniform(-1, 1, (4, self.dimension)) + self.initial_point
        log_densities = self.evaluate(points)
        self._load_data(seed=1)
        if not np.array_equal(log_densities, self.evaluate(points)):
            raise UsageError(f"{self._file_name} draws random transformed data, so each seed has another posterior")

    def _find_random_outputs(self) -> set[str]:
        """Return the generated quantities that are not functions of the parameters."""
        if "_rng" not in self._source_text:
            return set()
        points = np.random.default_rng(0).uniform(-1, 1, (RANDOMNESS_PROBE_COUNT, self.dimension)) + self.initial_point
        first, second = (self._call(Operation.CONSTRAIN, points, self._widths[2], 3, seed) for seed in (0, 1))
        is_repeated = (first == second).any(axis=0) & ((first == second) | np.isnan(first - second)).all(axis=0)
        # An integer may be random and yet take one value at every probe.
        return {
            name
            for name, output in self._outputs.items()
            if output.block == 2 and (output.is_integer or not is_repeated[output.columns].all())
        }

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        return np.fmax(self._call(Operation.EVALUATE, points, 1)[:, 0], -np.inf)

    def evaluate_without_jacobian(self, points: np.ndarray) -> np.ndarray:
        return np.fmax(self._call(Operation.EVALUATE_WITHOUT_JACOBIAN, points, 1)[:, 0], -np.inf)

    def compute_full_gradient(self, points: np.ndarray) -> np.ndarray:
        return self._call(Operation.GRADIENT, points, self.dimension)

    def compute_values(self, points: np.ndarray, names: Sequence[str]) -> np.ndarray:
        if not names:
            return np.empty((len(points), 0))
        block = max(self._outputs[name].block for name in names)
        columns, width = np.concatenate([self._outputs[name].columns.ravel() for name in names]), self._widths[block]
        # Stan writes whole blocks, which may be far wider than `names`. A batch has 32 MB.
        batches = np.array_split(points, max(1, len(points) * width // 2**22))
        return np.vstack([self._call(Operation.CONSTRAIN, batch, width, block + 1)[:, columns] for batch in batches])

    def unconstrain(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        rows = np.ones((len(next(iter(values.values()))), self._widths[0]))  # a simplex of length 1 has no coordinate
        for name, output in self._outputs.items():
            if output.block == 0 and (name in values or name in self.coordinate_counts):
                rows[:, output.columns.ravel()] = np.reshape(values[name], (len(rows), output.columns.size))
        return self._call(Operation.UNCONSTRAIN, rows, self.dimension)

    def get_observations(self) -> dict[str, np.ndarray]:
        """Return every input, since Stan does not say which of them are observations."""
        arrays = {name: np.asarray(value) for name, value in self.data.items() if not isinstance(value, dict | list)}
        return {name: values for name, values in arrays.items() if values.dtype.kind in "fiub"}

    def count_observations(self) -> int:
        """Return the length of the longest input."""
        return max((len(values) for values in self.get_observations().values() if values.ndim), default=0)

    def count_truncations(self) -> int:
        return len(re.findall(r"\)\s*T\s*\[|-=?[^;]*_lc?cdf\s*\(", self._source_text))

    def explain_rejection(self) -> str:
        return self._bridge.message and f": {self._clean_message(self._bridge.message)}"

    def get_versions(self) -> dict[str, str]:
        return {"cmdstan": self._program.toolchain.variables["CMDSTAN_VERSION"][0]}

    @cached_property
    def native_model(self) -> Any:
        import cmdstanpy

        cmdstanpy.utils.get_logger().setLevel(logging.CRITICAL)
        cmdstanpy.set_cmdstan_path(str(self._program.toolchain.home))
        return cmdstanpy.CmdStanModel(exe_file=self._program.build_cmdstan_executable())

    def sample(self, settings: SamplerSettings, names: Sequence[str]) -> ForeignDraws:
        model, tune = self.native_model, DEFAULT_TUNE if settings.tune is None else settings.tune
        with TemporaryDirectory() as directory:
            Path(directory, "data.json").write_text(self._data_text, encoding="utf-8")
            start_time = perf_counter()
            try:
                fit = model.sample(
                    str(Path(directory, "data.json")),
                    chains=settings.chains,
                    parallel_chains=settings.options.get("cores", 1),
                    seed=settings.seed % 2**31,
                    iter_warmup=tune,
                    iter_sampling=settings.draws,
                    adapt_engaged=tune > 0,
                    adapt_delta=settings.options.get("target_accept"),
                    max_treedepth=settings.options.get("max_treedepth"),
                    sig_figs=SIGNIFICANT_DIGITS,
                    output_dir=directory,
                    show_progress=False,
                )
            except RuntimeError as error:
                raise RuntimeError(self._clean_message(error)) from None
            seconds, table = perf_counter() - start_time, np.swapaxes(fit.draws(), 0, 1)
        statistics = {name: table[..., index] for index, name in enumerate(fit.column_names) if name.endswith("__")}
        outputs = table[..., len(statistics) :]
        applied = {"sampler": "stan", "method": "NUTS", "tune": tune, "route": "CmdStan, through cmdstanpy"}
        values = {name: outputs[..., self._outputs[name].columns] for name in names}
        return ForeignDraws(values, statistics, seconds, applied)


def _get_variable_name(element: str) -> str:
    return re.split("[.:]", element, maxsplit=1)[0]


def _locate_outputs(info: Mapping[str, Any], elements: Sequence[str], shapes: Sequence[str]) -> dict[str, _Output]:
    """Locate each variable among `elements`, where Stan's first index varies fastest. `shapes` are like "name,2,3".

    A tuple or a complex variable becomes a vector of its real numbers.
    """
    sizes = Counter(map(_get_variable_name, elements))
    declared_shapes = {name: tuple(map(int, lengths)) for name, *lengths in (text.split(",") for text in shapes)}
    declarations = {name: (index, x) for index, block in enumerate(OUTPUT_BLOCKS) for name, x in info[block].items()}
    outputs, offset = {}, 0
    for name, size in sizes.items():
        block, declaration = declarations[name]
        shape = declared_shapes[name] if declaration["type"] in ("real", "int") else (size,)
        columns = offset + np.arange(prod(shape)).reshape(shape, order="F")
        outputs[name], offset = _Output(block, columns, declaration["type"] == "int"), offset + size
    return outputs
