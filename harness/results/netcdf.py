"""Convert a `StoredFit` to and from ArviZ's groups and netCDF. The group `exact` is exactcheck's own."""

import json
from collections.abc import Iterable, Mapping
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ...analytic.distributions.discrete import Categorical
from ...analytic.distributions.scores import Array
from ...analytic.distributions.tabulated import Tabulated, build_score_grid
from ...analytic.marginals import Marginal
from ...analytic.variables import Axis, Form, Variable, infer_axes, split_name
from ..cases.case import Case
from ..draws.alignment import DIVISION_SLASH, SLASH
from ..draws.builder import DrawsBuilder
from ..draws.record import Arrays, Draws
from ..errors import InputError
from ..families import format1
from .files import write_file
from .hdf5 import serialize_groups
from .results import Result
from .stored_fit import JointScores, StoredFit, build_stored_fit

DRAW_GROUPS = ("posterior", "posterior_predictive")
# Marginals are stored as their quantiles at these scores, which is beyond the range of any figure.
TABLE_SCORES = build_score_grid(5)
# Counts over a wider range than this are plotted as continuous.
MAX_COUNT_RANGE = 10_000
# The attribute of a group that maps stored names to the original ones, where a slash was replaced.
ORIGINAL_NAMES = "original_names"


def to_datatree(stored_fit: StoredFit) -> xr.DataTree:
    """Return the draws, statistics and data of `stored_fit` in ArviZ's groups."""
    return xr.DataTree.from_dict(_build_arviz_groups(stored_fit))


def save_netcdf(path: Path, stored_fit: StoredFit, quantities: Iterable[str]) -> None:
    """Write `stored_fit` to `path`, with quantile tables of the marginals of `quantities`."""
    groups = {**_build_arviz_groups(stored_fit), "exact": _build_exact_group(stored_fit, quantities)}
    write_file(path, serialize_groups(groups))


def load_netcdf(path: Path, result: Result) -> StoredFit:
    """Read the file that `save_netcdf` wrote for `result`, in any released format."""
    try:
        groups = {name: node.to_dataset() for name, node in xr.load_datatree(path, engine="h5netcdf").children.items()}
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
    try:
        return _parse_groups({name: _restore_names(group) for name, group in groups.items()}, result)
    except KeyError as error:
        raise InputError(f"{path} is not as exactcheck wrote it: it has no {error}") from None


def _parse_groups(groups: Mapping[str, xr.Dataset], result: Result) -> StoredFit:
    builder = DrawsBuilder()
    for name, array in (*groups["posterior"].items(), *groups.get("posterior_predictive", {}).items()):
        builder.add_labelled_array(str(name), array)
    stats = {str(name): array.values for name, array in groups.get("sample_stats", {}).items()}
    draws = Draws(builder.arrays, result.dependence, stats=stats)
    if "exact" not in groups:
        return build_stored_fit(
            Case(result.model, format1.read_case_data(groups), result.prior, name=result.case), draws
        )
    exact, metadata = groups["exact"], json.loads(groups["exact"].attrs["about"])
    marginals = {
        name: _restore_marginal(exact["quantile"].values[index], exact["score"].values[index], **entry)
        for index, (name, entry) in enumerate(metadata["marginals"].items())
    }
    contours = dict(zip(metadata["contours"], exact["contour"].values)) if metadata["contours"] else {}
    joint = JointScores(tuple(metadata["joint"]), exact["joint"].values, contours) if metadata["joint"] else None
    variables = tuple(
        Variable(str(name), _get_axes(groups[group][name]), role="parameter" if group == "posterior" else "prediction")
        for group in DRAW_GROUPS
        for name in groups.get(group, ())
    )
    data = {
        group: {
            str(name): (tuple(map(str, variable.dims)), variable.values) for name, variable in dataset.variables.items()
        }
        for group, dataset in groups.items()
        if group not in (*DRAW_GROUPS, "sample_stats", "exact")
    }
    return StoredFit(
        draws, variables, marginals, {name: Form(*form) for name, form in metadata["forms"].items()}, joint, data
    )


def _get_axes(array: xr.DataArray) -> tuple[Axis, ...]:
    return tuple(Axis(str(dim), tuple(map(str, array[dim].values))) for dim in array.dims[2:])


def _build_arviz_groups(stored_fit: StoredFit) -> dict[str, xr.Dataset]:
    predictions = {variable.name for variable in stored_fit.variables if variable.role == "prediction"}
    predicted = {name: values for name, values in stored_fit.draws.arrays.items() if split_name(name)[0] in predictions}
    groups = {
        "posterior": _build_dataset(
            {name: values for name, values in stored_fit.draws.arrays.items() if name not in predicted}, stored_fit
        ),
        "posterior_predictive": _build_dataset(predicted, stored_fit),
        "sample_stats": _build_dataset(stored_fit.draws.stats, stored_fit),
        **{name: xr.Dataset(variables) for name, variables in stored_fit.data.items()},
    }
    return {name: _escape_names(group) for name, group in groups.items() if group.data_vars}


def _list_names(dataset: xr.Dataset) -> list[str]:
    return list(dict.fromkeys(map(str, (*dataset.variables, *dataset.dims))))


def _escape_names(dataset: xr.Dataset) -> xr.Dataset:
    """Replace each slash in a name by a division slash, because in netCDF a slash starts a new group."""
    names = _list_names(dataset)
    if not any(SLASH in name or DIVISION_SLASH in name for name in names):
        return dataset
    original_names: dict[str, str] = {}
    for name in (name for name in names if SLASH in name):
        stored_name = name.replace(SLASH, DIVISION_SLASH)
        while stored_name in names or stored_name in original_names:
            stored_name += "_"
        original_names[stored_name] = name
    renamed = dataset.rename({name: stored_name for stored_name, name in original_names.items()})
    return renamed.assign_attrs({ORIGINAL_NAMES: json.dumps(original_names)})


def _restore_names(dataset: xr.Dataset) -> xr.Dataset:
    """Undo `_escape_names`. Release 0.3.0 recorded no original names, so there each division slash is a slash."""
    if ORIGINAL_NAMES in dataset.attrs:
        return dataset.rename(json.loads(dataset.attrs[ORIGINAL_NAMES]))
    escaped_names = [name for name in _list_names(dataset) if DIVISION_SLASH in name]
    return dataset.rename({name: name.replace(DIVISION_SLASH, SLASH) for name in escaped_names})


def _build_dataset(arrays: Arrays, stored_fit: StoredFit) -> xr.Dataset:
    """Stack the elements in `arrays` into variables, in the declared shape if all of the elements are present."""
    declared = {variable.name: variable for variable in stored_fit.variables}
    variable_names = {element: variable.name for variable in stored_fit.variables for element in variable.elements}
    elements: dict[str, list[str]] = {}
    for name in arrays:
        elements.setdefault(variable_names.get(name) or split_name(name)[0], []).append(name)
    variables: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    for variable_name, names in elements.items():
        is_complete = variable_name in declared and set(names) == set(declared[variable_name].elements)
        variable = declared[variable_name] if is_complete else Variable(variable_name, infer_axes(names))
        values = np.stack([arrays[name] for name in variable.elements], axis=-1)
        dims = ("chain", "draw", *(axis.name for axis in variable.axes))
        variables[variable_name] = dims, values.reshape(*values.shape[:2], *variable.shape)
        coords |= {axis.name: list(axis.labels) for axis in variable.axes}
        coords |= dict(zip(("chain", "draw"), map(np.arange, values.shape)))
    return xr.Dataset(variables, coords, {"created_by": "exactcheck"})


def _build_exact_group(stored_fit: StoredFit, quantities: Iterable[str]) -> xr.Dataset:
    joint = stored_fit.joint
    marginals = {name: stored_fit.marginals[name] for name in (*quantities, *(joint.contours if joint else ()))}
    tables = np.reshape([_tabulate_marginal(marginal) for marginal in marginals.values()], (-1, 2, len(TABLE_SCORES)))
    arrays: dict[str, Any] = {
        "quantile": (("quantity", "knot"), tables[:, 0]),
        "score": (("quantity", "knot"), tables[:, 1]),
    }
    if joint:
        arrays["joint"] = ("joint_score", "point"), joint.scores.astype(np.float32)
    if joint and joint.contours:
        arrays["contour"] = ("coordinate", "curve", "angle"), np.stack(list(joint.contours.values()))
    metadata = {
        "marginals": {
            name: {key: getattr(marginal, key) for key in ("mean", "sd", "bounds", "tail_index", "discrete")}
            for name, marginal in marginals.items()
        },
        "forms": {name: (form.parameter, form.power) for name, form in stored_fit.forms.items()},
        "joint": joint and joint.names,
        "contours": list(joint.contours) if joint else [],
    }
    return xr.Dataset(arrays, attrs={"about": json.dumps(metadata, default=float)})


def _tabulate_marginal(marginal: Marginal) -> tuple[Array, Array]:
    """Return the quantiles of `marginal` at `TABLE_SCORES`, and their scores (of the CDF, if it is discrete)."""
    quantiles = marginal.from_score(TABLE_SCORES)
    return quantiles, marginal.to_score(quantiles + 0.5) if marginal.discrete else TABLE_SCORES


def _restore_marginal(quantiles: Array, scores: Array, discrete: bool, bounds: list[float], **moments: Any) -> Marginal:
    if discrete and np.ptp(quantiles) <= MAX_COUNT_RANGE:
        counts = np.arange(quantiles[0], quantiles[-1] + 1)
        cumulative_probabilities = np.interp(counts, quantiles, special.ndtr(scores))
        return Categorical(np.diff(cumulative_probabilities, prepend=0), int(counts[0]))
    lower, upper = (-inf, inf) if discrete else bounds
    return Tabulated(quantiles, scores, bounds=(lower, upper), **moments)
