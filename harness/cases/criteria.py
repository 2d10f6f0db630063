"""The strictness of a check, and the number of draws that it requires."""

from dataclasses import dataclass
from math import ceil, log2

# Each round doubles the fits, so this is 32 of them: enough for a sampler with a twentieth of NUTS's efficiency.
DEFAULT_ROUNDS = 6
# In the self-test, NUTS passes a tolerance of 0.1 with 4,000 draws 99 times in 100.
DRAWS_AT_UNIT_TOLERANCE = 40


@dataclass(frozen=True)
class Criteria:
    """`alpha` bounds the chance that a correct sampler fails. `tolerance` is the error that a pass rules out."""

    alpha: float = 0.001
    tolerance: float = 0.1

    @property
    def required_draw_count(self) -> int:
        """The approximate number of draws with which a well-tuned NUTS passes."""
        return round(DRAWS_AT_UNIT_TOLERANCE / self.tolerance**2)

    def get_default_rounds(self, draws_per_fit: int) -> int:
        """Return the number of rounds that allows at least 32 fits and four times `required_draw_count`."""
        return max(DEFAULT_ROUNDS, 1 + ceil(log2(4 * self.required_draw_count / draws_per_fit)))
