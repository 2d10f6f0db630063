"""A sample of normal data, or its sufficient statistics."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ....analytic.stats import Stats
from ...cases.data import Groups, PredictionInputs
from ...readers.values import validate_numbers
from ..base import UnorderedData


class NormalData(UnorderedData):
    @classmethod
    def from_value(cls, value: Any, **options: Any) -> Self:
        return super().from_value(value if isinstance(value, Stats) else validate_numbers(value), **options)

    @cached_property
    def summary(self) -> Stats:
        return self.value if isinstance(self.value, Stats) else Stats.of(self.value)

    def get_prediction_inputs(self) -> PredictionInputs:
        return PredictionInputs({"y": np.zeros(1)})

    def to_groups(self) -> Groups:
        if isinstance(self.value, Stats):
            return super().to_groups()
        return {"observed_data": {"y": (("observation",), self.value)}}
