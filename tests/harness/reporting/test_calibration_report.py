"""What a calibration's report says."""

import exactcheck as ec

PRIOR = {"mu0": 7.25, "kappa0": 2, "nu0": 5, "sigma0_sq": 3}


def test_calibrate_reports_the_prior_settings_and_inconclusive_datasets(tmp_path):
    """120 exact draws cannot pass. They fail with probability 0.001."""
    case = ec.Case("conjugate", [1.0, 2.0, 4.0], PRIOR)
    calibration = ec.calibrate(case, "exact", datasets=5, draws=30, seed=1, jobs=1, out=tmp_path)
    page = (tmp_path / "report.md").read_text()
    assert (calibration.verdict, sorted(row.index for row in calibration.not_passed)) == (
        "inconclusive",
        [0, 1, 2, 3, 4],
    )
    assert all(text in page for text in ("mu0 = 7.25", "chains = 4, draws = 30", "5 data sets that did not pass"))


def test_calibrate_reports_a_wrong_model_and_its_cause(tmp_path):
    case = ec.example("midge", "flat", pymc_model="exactcheck.models.mistakes:flat_on_sigma2")
    calibration = ec.calibrate(case, "nutpie", datasets=2, draws=200, tune=200, seed=1, jobs=1, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    headline = page.partition("<h1>")[2].partition("</h1>")[0]
    assert ("PyMC model is wrong" in headline, "nutpie" in headline) == (True, False)
    assert "the prior is flat on sigma2" in calibration.cause
    assert "Likely cause: " in page
    assert f"pymc = {calibration.versions['pymc']}" in page
