"""Holds predicted steps to a sample of measured ones, which no fit has seen."""

import statistics
import sys
from pathlib import Path

import pytest

import sennit

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

from measured_steps import read_table


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("steps") / "run.json"
    runs = [run for run in read_table() if run.series.startswith("Sample")]
    return [(run.step_s, sennit.run(run.save(path))["jobs"][0]["training"]) for run in runs]


def test_steps_are_near_the_measured_ones(sample):
    errors = [abs(ours["step_s"] / measured - 1) for measured, ours in sample]
    assert len(errors) == 17
    assert statistics.mean(errors) < 0.09
    assert statistics.median(errors) < 0.07


def test_the_range_holds_most_of_them(sample):
    ranges = [(measured, *ours["step_range_s"]) for measured, ours in sample]
    assert statistics.mean(low <= measured <= high for measured, low, high in ranges) >= 0.7
    assert statistics.median(high / low for _, low, high in ranges) < 1.35


def test_what_ran_is_said_to_fit(sample):
    assert all(ours["fits_in_memory"] for _, ours in sample)
