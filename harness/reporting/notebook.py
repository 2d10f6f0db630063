"""Display methods for posteriors in a notebook."""

from copy import copy
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from ...analytic.posterior import DrawArrays, Posterior
from ..judging.reference_terms import MCMC_NOTICE, get_reference_terms
from ..validation import ArgumentRule, to_tuple, validate_arguments
from . import formatting

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SIZE = ArgumentRule(
    "a non-negative integer or a tuple of them",
    lambda size: all(
        isinstance(length, Integral) and not isinstance(length, bool) and int(length) >= 0 for length in size
    ),
    to_tuple,
)
_SEED = ArgumentRule("a non-negative integer or a NumPy Generator", np.random.default_rng)


class DisplayablePosterior(Posterior):
    """Adds tables and figures to a posterior's own class, so that `analytic` needs no plotting code."""

    _base_class: type[Posterior]

    @property
    def posterior(self) -> Posterior:
        """A shallow copy without the display methods."""
        posterior = object.__new__(self._base_class)
        vars(posterior).update(vars(self))
        return posterior

    def __reduce__(self) -> tuple[Any, ...]:
        # The combined class is created at run time, so pickle cannot import it by name.
        return add_display_methods, (self.posterior,)

    @validate_arguments(size=_SIZE, seed=_SEED)
    def draw(self, size: int | tuple[int, ...], seed: int | np.random.Generator | None = None) -> DrawArrays:
        """Exact independent draws of shape `size`: the parameters, what is derived from them, and predictions."""
        return super().draw(size, seed)

    @validate_arguments()
    def summary(self, level: float = 0.95) -> dict[str, dict[str, float | None]]:
        """Mean, sd, median and equal-tailed interval of each quantity; None where there is none."""
        return formatting.summarize_posterior(self, level)

    def plot(self) -> "Figure":
        """The densities of the first few quantities."""
        from .plotting import plot_posterior

        return plot_posterior(self)

    def _repr_html_(self) -> str:
        from .document import Section, render_fragment

        rows = [[name, *formatting.format_summary_cells(row)] for name, row in self.summary().items()]
        method = formatting.describe_reference(self.method, self.error)
        headings = ["quantity", *formatting.STATISTICS.values()]
        title, notes = f"The {get_reference_terms(self.kind).noun}", [MCMC_NOTICE] if self.kind == "mcmc" else []
        return render_fragment(Section(title, headings=headings, rows=rows, notes=notes, legend=f"Method: {method}."))


def add_display_methods(posterior: Posterior) -> DisplayablePosterior:
    """A shallow copy of `posterior` that is an instance of both its own class and `DisplayablePosterior`."""
    displayable: Any = copy(posterior)
    if not isinstance(displayable, DisplayablePosterior):
        object.__setattr__(displayable, "__class__", _create_displayable_class(type(posterior)))  # it may be frozen
    return displayable


@cache
def _create_displayable_class(base_class: type) -> type:
    namespace = {"_base_class": base_class, "__module__": base_class.__module__, "__doc__": base_class.__doc__}
    return type(base_class.__name__, (DisplayablePosterior, base_class), namespace)
