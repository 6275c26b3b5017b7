import math
import os
import signal

import pytest

import sennit

JOB = {
    "fabric": {"gpus": 16, "radix": 8, "link_rate": "100Gbps"},
    "node": {"gpu": "h100", "gpus": 2},
    "job": [
        {
            "kind": "training",
            "model": {"layers": 4, "hidden": 1024, "heads": 8, "ffn": 4096, "vocabulary": 8192},
            "sequence": 2048,
            "global_batch": 16,
        }
    ],
}


def test_a_planned_layout_runs_as_planned() -> None:
    plan = sennit.plan_layout(JOB, {"job.0.tp": 2}, top=2, runs=4, export="megatron")
    best = plan["layouts"][0]
    assert sennit.run(best["scenario"])["jobs"][0]["training"]["step_s"] == best["step_s"]
    assert "--tensor-model-parallel-size 2" in best["export"]
    assert str(plan).startswith(plan["conclusion"])


def test_a_planned_fabric_runs_as_planned() -> None:
    plan = sennit.plan_fabric(JOB, within=0.1, judge="tidy", runs=6)
    first = plan["designs"][0]
    assert sennit.run(first["scenario"])["jobs"][0]["training"]["step_s"] == first["step_s"]
    assert first["step_s"] <= 1.1 * plan["best_step_s"]


def test_ctrl_c_gives_the_best_so_far() -> None:
    def interrupt(_runs: int, _max_runs: int, best_step_s: float) -> None:
        if math.isfinite(best_step_s):
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.warns(sennit.SimulationWarning, match="best so far"):
        plan = sennit.plan_layout(JOB, top=1000, runs=2000, progress=interrupt)
    assert plan["interrupted"]
    assert plan["layouts"]


def test_other_exceptions_pass_through() -> None:
    with pytest.raises(ZeroDivisionError):
        sennit.plan_layout(JOB, progress=lambda *_: 1 / 0)


def test_bad_arguments_are_named() -> None:
    with pytest.raises(sennit.InputError, match='did you mean "tp"'):
        sennit.plan_layout(JOB, free="TP")
    with pytest.raises(sennit.InputError, match="top = 0"):
        sennit.plan_layout(JOB, top=0)
    with pytest.raises(sennit.InputError, match="within = nan"):
        sennit.plan_fabric(JOB, within=math.nan)
