"""Holds `sennit schema` to the reader, with a validator that is none of ours."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

import sennit

ROOT = Path(__file__).parents[2]
FABRIC = {"gpus": 16, "radix": 8, "link_rate": "100Gbps"}
JOB = {"kind": "permutation", "size": "1kB"}


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(subprocess.check_output([sys.executable, "-m", "sennit", "schema"]))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_every_example_is_valid(validator):
    examples = [*ROOT.glob("examples/**/*.toml"), ROOT / "tests/released/v1/scenario.toml"]
    assert len(examples) > 20
    for example in examples:
        validator.validate(tomllib.loads(example.read_text()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["mrc", "roce"])
@pytest.mark.parametrize(
    "job",
    [
        JOB,
        {"kind": "collective", "size": "1kB", "algorithm": "hierarchical"},
        {"kind": "inference", "model": "llama3.1-8b", "prompt": 1, "output": 1},
    ],
)
def test_a_scenario_with_every_default_filled_in_is_valid(validator, kind, job):
    scenario = {
        "fabric": FABRIC,
        "node": {"gpus": 2},
        "sites": {"distance": "1km"},
        "transport": {"kind": kind},
        "job": [job],
        "prices": {},
        "failures": {},
    }
    validator.validate(sennit.run(scenario)["scenario"])


@pytest.mark.parametrize(
    "slip",
    [
        {"sead": 1},
        {"engine": "fluid"},
        {"fabric": {**FABRIC, "planes": 9}},
        {"fabric": {**FABRIC, "radix": [8, 8.5]}},
        {"fabric": {**FABRIC, "link_rate": "100"}},
        {"transport": {"cc": "reno"}},
        {"transport": {"kind": "roce", "dcqcn": {"g": 2}}},
        {"job": [{**JOB, "sise": "1kB"}]},
        {"job": [{**JOB, "tp": 2}]},
        {"job": JOB},
    ],
)
def test_the_schema_and_the_reader_refuse_the_same_slips(validator, slip):
    scenario = {"fabric": FABRIC, "job": [JOB], **slip}
    assert not validator.is_valid(scenario)
    with pytest.raises(sennit.InputError):
        sennit.run(scenario)
