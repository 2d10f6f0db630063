"""The features suite on the installed PyMC. With correct draws, the run fails with probability at most 0.001."""

from collections import defaultdict

import pytest

import exactcheck as ec
from exactcheck.harness.features.cases import list_features

# Sampling and its compilation dominate the suite's time, so one in this many of those features runs.
SAMPLED_STRIDE = 4


def select_features_by_area():
    """Return by area the names of all features that do not sample, and of a spread over each kind of sampling call."""
    groups, names_by_area = defaultdict(list), defaultdict(list)
    for feature in list_features():
        groups[feature.area, feature.call].append(feature)
    for (area, _), features in groups.items():
        stride = SAMPLED_STRIDE if features[0].is_sampled else 1
        names_by_area[area] += [feature.name for feature in features[::stride]]
    return names_by_area


NAMES_BY_AREA = select_features_by_area()


@pytest.fixture(scope="module")
def results(request):
    """One run of the areas that pytest selected, so that its workers stay busy and `-k AREA` stays quick."""
    areas = [item.callspec.params["area"] for item in request.session.items if item.path == request.path]
    return ec.run("features", only=[name for area in areas for name in NAMES_BY_AREA[area]], seed=1).results


@pytest.mark.slow
@pytest.mark.parametrize("area", NAMES_BY_AREA)
def test_run_passes_the_features_of_an_area(area, results):
    """Only a known failure may fail. The test extra installs every back end, so nothing may be skipped."""
    area_results = [result for result in results if result.model == area]
    assert {result.case for result in area_results} == set(NAMES_BY_AREA[area])
    assert [result for result in area_results if result.outcome != "pass"] == []
