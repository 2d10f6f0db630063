"""Run directories in format 1 store no exact posterior, only the data of a normal sample or of a regression."""

from collections.abc import Mapping
from typing import Any

from ...analytic.stats import Design, Stats

# Results listed these beside sigma2, without recording that they are forms of it.
FORMS = {"sigma": "sigma2", "precision": "sigma2"}


def read_case_data(groups: Mapping[str, Any]) -> Any:
    """Read a case's data from the xarray datasets of its draws file. A KeyError names what the file lacks."""
    observed = groups["observed_data"]
    if "constant_data" in groups:
        constant = groups["constant_data"]
        rows = dict(zip(constant["row"].values.tolist(), constant["X_new"].values))
        return Design(constant["X"].values, observed["y"].values, tuple(constant["coefficient"].values.tolist()), rows)
    if "y" in observed:
        return observed["y"].values
    return Stats(*(observed[name].item() for name in ("n", "mean", "variance")))
