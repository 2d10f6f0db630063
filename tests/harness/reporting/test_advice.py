"""Advice depends on what was tried, and the options that it prints are accepted."""

import html
import re
import shlex

import numpy as np
import pytest

import exactcheck as ec
from exactcheck.harness.execution.setup import Setup
from exactcheck.harness.reporting import advice
from exactcheck.harness.results.results import Result
from exactcheck.harness.worker.samplers.catalogue import SAMPLERS


def create_result(verdict="fail", sampler="nutpie", **options):
    fields = {
        "case": "a",
        "model": "b",
        "n": 1,
        "case_digest": "",
        "at_fault": "sampler" if verdict == "fail" else None,
    }
    return Result(sampler=sampler, verdict=verdict, options=options, settings={"tune": 1500}, **fields)


@pytest.mark.parametrize(("tried", "expected"), [([0.8], ["0.95"]), ([0.8, 0.95], ["0.99"]), ([0.9, 0.99], [])])
def test_advice_exceeds_every_setting_that_failed(tried, expected):
    (step,) = advice.list_next_steps([create_result(target_accept=value) for value in tried])
    assert re.findall(r"target_accept=([\d.]+)", step) == expected
    assert "--tune 3000" in step


def test_advice_names_setup_that_passes():
    (step,) = advice.list_next_steps([create_result(), create_result("pass", "pymc")])
    assert step.endswith("use a setup that passes: pymc.")


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_sampler_accepts_advised_options(sampler):
    text = advice.describe_sampler_changes(sampler, [{}])
    options = {key: float(value) for key, value in re.findall(r"--set (\w+)=([\d.]+)", text)}
    tune = next(map(int, re.findall(r"--tune (\d+)", text)), None)
    assert Setup(sampler, options, tune=tune).options == options


def test_missing_neck_of_funnel_is_advised_to_non_centre():
    case = ec.example("schools")
    scores = np.random.default_rng(0).normal(size=(10, 4, 1000))
    without_neck, shifted_mean = scores.copy(), scores.copy()
    without_neck[0] = np.abs(scores[0] + 0.8) - 0.8
    shifted_mean[1] += 0.5
    results = [ec.check(case.posterior.from_scores(z), case) for z in (without_neck, shifted_mean)]
    assert [result.verdict for result in results] == ["fail", "fail"]
    assert [advice.list_next_steps([result])[0] for result in results] == [advice.FUNNEL, advice.UNATTRIBUTED]
    assert "mean + tau * z" in results[0].findings[-1]


def test_command_on_page_repeats_run(cli, tmp_path):
    first = cli("run --model flat --example sat --sampler exact --json --out first", cwd=tmp_path)
    (command,) = re.findall(r"<pre>exactcheck (.*)</pre>", (tmp_path / "first" / "report.html").read_text())
    second = cli("", *shlex.split(html.unescape(command)), "--json", cwd=tmp_path)
    assert second.json["results"][0]["draws_digest"] == first.json["results"][0]["draws_digest"]
