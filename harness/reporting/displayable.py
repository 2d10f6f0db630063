"""`ec.Result` and `ec.Run`: the stored records, with the conversions and displays that the Python API offers."""

from typing import TYPE_CHECKING, Any, Self

from ..errors import InputError
from ..results import results as stored
from ..results.stored_fit import StoredFit
from ..results.summary_statistics import add_summary_statistics

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class DisplayableResult(stored.Result):
    """One fit's result, with the fields of results.json, its draws as `idata`, and `plot()`."""

    @classmethod
    def from_result(cls, result: stored.Result) -> Self:
        return cls.model_construct(**vars(result)).attach_fit_loader(result.load_fit)

    @property
    def idata(self) -> Any:
        """The stored draws, as a DataTree with ArviZ's groups."""
        from ..results.netcdf import to_datatree

        return to_datatree(self._require_fit())

    def plot(self) -> "Figure":
        """Return the report's figures for this fit, side by side."""
        from .plotting import plot_fit

        stored_fit = self._require_fit()
        return plot_fit(add_summary_statistics(self, stored_fit), stored_fit)

    def _require_fit(self) -> StoredFit:
        if (stored_fit := self.load_fit()) is None:
            raise InputError(f"{self.title} has no draws: {'; '.join(self.findings) or 'its file is missing'}")
        return stored_fit

    def __repr__(self) -> str:
        return "\n  ".join([f"<{self.title}: {self.verdict}>", *self.findings, *self.notes])

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from .document import render_fragment
        from .run_report import build_outcome_section

        result = self if self.table else add_summary_statistics(self, self.load_fit())
        return render_fragment(build_outcome_section(result))


class DisplayableRun(stored.Run):
    """A run's `results`, its `verdict`, and `plot()`."""

    results: list[DisplayableResult] = []  # type: ignore[assignment]

    @classmethod
    def from_run(cls, run: stored.Run) -> Self:
        results = [DisplayableResult.from_result(result) for result in run.results]
        return cls.model_construct(**{**vars(run), "results": results})

    def plot(self) -> "Figure":
        """Return a figure of each fit's worst quantity, against the tolerance."""
        from .plotting import plot_run

        return plot_run(self)

    def __repr__(self) -> str:
        return "\n".join([f"<run: {self.verdict}>", *map(repr, self.results)])

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from .document import render_fragment
        from .run_summary import build_overview_section

        return render_fragment(build_overview_section(self))


# Their names in the public interface.
Result, Run = DisplayableResult, DisplayableRun
