"""Describe how the built-in families simulate the data sets of a calibration."""

from ..cases.family import Ranges


def describe_simulation(ranges: Ranges) -> str:
    """Return sentences on how data sets are drawn, given the `ranges` that the family's simulator completed."""
    limits = {key: f"between {low:.4g} and {high:.4g}" for key, (low, high) in ranges.items()}
    truth = "the true parameters were drawn from the prior"
    if "scale" in limits:
        truth = f"the true location was drawn uniformly {limits['location']}, the sd log-uniformly {limits['scale']}"
    size = f" The sample size was drawn log-uniformly {limits['n']}." if "n" in limits else ""
    return f"For each data set, {truth}, and then the data from the likelihood.{size}"
