import pickle

import pytest

import exactcheck as ec
from exactcheck.harness.judging.findings import Finding, create_error_finding


def test_finding_keeps_its_values_and_renders_them_last():
    name, shift = "beta[{x}]", 0.12345
    size = t"{shift:.2f} sd"
    finding = pickle.loads(pickle.dumps(Finding("value", t"{name} is {size} too high", name)))
    assert finding.message.values[1].values == (shift,)
    assert str(finding) == "beta[{x}] is 0.12 sd too high"


def test_check_labels_each_finding(exact_draws, rainfall):
    exact_draws["mu"][1] = exact_draws["mu"][1, 0]
    result = ec.Result.model_validate_json(ec.check(exact_draws, rainfall).model_dump_json())
    labels = [(label.kind, label.subject) for label in result.finding_labels]
    assert len(labels) == len(result.findings)
    assert (labels[0], labels[-1]) == (("stuck", "mu"), ("likely cause", "stuck chain"))
    assert result.select_findings("likely cause") == result.findings[-1:]


def test_select_findings_recovers_causes_of_a_result_without_labels(exact_draws, rainfall):
    exact_draws["mu"][1] = exact_draws["mu"][1, 0]
    stored = ec.check(exact_draws, rainfall).model_dump(exclude={"finding_labels"})
    result = ec.Result.model_validate(stored)
    assert result.select_findings("likely cause") == result.findings[-1:]
    assert result.model_dump() == stored


@pytest.mark.parametrize(
    ("message", "expected"),
    [("pymc: ImportError: no jax", "ImportError"), ("nutpie: timed out after 5 s", "timed out"), ("no draws", "")],
)
def test_error_type_is_the_same_with_and_without_labels(message, expected, exact_draws, rainfall):
    labelled = ec.check(exact_draws, rainfall).prepend_findings(create_error_finding(message))
    unlabelled = ec.Result.model_validate(labelled.model_dump(exclude={"finding_labels"}))
    assert labelled.error_type == unlabelled.error_type == expected
