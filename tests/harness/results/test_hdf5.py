"""The netCDF writer against xarray's own."""

from io import BytesIO

import numpy as np
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from exactcheck.harness.results.hdf5 import serialize_groups

LABELS = st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6), min_size=1, max_size=4)


@settings(max_examples=8, deadline=None)
@given(LABELS, st.sampled_from([bool, np.int64, np.float32, np.float64]), st.integers(0, 3))
def test_serialize_groups_reads_back_like_xarrays_file(labels, dtype, row_count):
    values = np.arange(2 * len(labels)).reshape(2, -1).astype(dtype)
    variables = {"β x": (("chain", "label"), values), "scalar": ((), 1.5), "y": ("row", np.full(row_count, np.nan))}
    groups = {
        "posterior": xr.Dataset(variables, {"label": labels, "chain": [0, 1]}, {"about": "ü"}),
        "other": xr.Dataset({"z": ("row", np.arange(5))}),
    }
    contents = serialize_groups(groups), xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    xr.testing.assert_identical(*(xr.load_datatree(BytesIO(content), engine="h5netcdf") for content in contents))
