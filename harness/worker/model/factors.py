"""The factors of a PyMC model's density, which the comparison of two models uses."""

from functools import cached_property
from typing import Any

import numpy as np

from ..protocol import ModelSource
from ..server.user_code import load_code
from .batched_model import BatchedModel
from .flat import FlatModel


class FactoredModel(BatchedModel):
    """`source` is a PyMC or Bambi model, a function that returns one, or any `Code` of either."""

    def __init__(self, source: Any) -> None:
        super().__init__(load_code(source) if isinstance(source, str | bytes | ModelSource) else source)
        self._factor_functions: dict[str | None, Any] = {}

    @cached_property
    def _flat(self) -> FlatModel:
        return FlatModel(self.model)

    def evaluate_without_jacobian(self, points: np.ndarray) -> np.ndarray:
        return self._evaluate_factor(points, None)

    def compute_log_prior(self, points: np.ndarray, name: str) -> np.ndarray:
        return self._evaluate_factor(points, name)

    def _evaluate_factor(self, points: np.ndarray, name: str | None) -> np.ndarray:
        """Return the log density of the variable `name`, or of the whole model if it is None, without Jacobians."""
        if name not in self._factor_functions:
            graph = self.model.logp(None if name is None else [self.model[name]], jacobian=False)
            self._factor_functions[name] = self._flat.interpret([graph])
        return np.array([self._factor_functions[name](point.astype(self._flat.dtype))[0] for point in points], float)

    def get_observations(self) -> dict[str, np.ndarray]:
        observed = self.model.observed_RVs
        function = self._flat.interpret([self.model.rvs_to_values[rv] for rv in observed])
        return {rv.name: np.array(values) for rv, values in zip(observed, function(self._flat.get_initial_vector()))}

    def count_truncations(self) -> int:
        return sum("Truncated" in type(rv.owner.op).__name__ for rv in self.model.basic_RVs)
