"""The base class for the data of the built-in families."""

from ..cases.data import Data


class UnorderedData(Data):
    """Observations `y` whose order does not affect the posterior."""

    observed = "y"

    def compute_order_fingerprint(self) -> bytes:
        return b""
