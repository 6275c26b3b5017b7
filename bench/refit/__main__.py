"""Refits the figures in presets/, judges them, and redraws docs/accuracy.png."""

import argparse
import subprocess
from pathlib import Path

from measured_steps import Run, read_lines, read_table, split

from refit import kernels
from refit.judge import judge
from refit.plot import draw
from refit.presets import ROOT, save
from refit.steps import Runs, refit_memory, refit_steps
from refit.unknown_stacks import judge_unknown_stacks

PARTS = ("kernels", "steps", "memory", "judge")


def rebuild() -> None:
    """The presets are built into the programs."""
    save()
    targets = ("--target", "sennit_program", "bench_figures")
    subprocess.run(["cmake", "--build", ROOT / "build", *targets], check=True, capture_output=True)


def all_runs(folder: Path) -> list[Run]:
    """A run that both sources hold is taken once."""

    def identity(run: Run) -> tuple[object, ...]:
        work = (run.job[key] for key in ("sequence", "global_batch"))
        return (run.scenario["fabric"]["gpus"], *work, f"{run.step_s:.3g}")

    runs = read_lines(folder / "steps/runs.jsonl")
    known = set(map(identity, runs))
    return split(runs + [run for run in read_table() if identity(run) not in known])


def judge_all(runs: list[Run]) -> None:
    outcomes = judge(runs)
    draw(outcomes, ROOT / "docs/accuracy.png")
    judge_unknown_stacks(outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="the measurements, laid out as docs/accuracy.md says"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()

    runs = all_runs(arguments.folder)
    seen = [run.fully_stated() for run in runs if not run.is_kept_aside]
    actions = {
        "kernels": lambda: kernels.refit(arguments.folder / "kernels"),
        "steps": lambda: refit_steps(Runs(seen)),
        "memory": lambda: refit_memory(Runs(seen)),
        "judge": lambda: judge_all(runs),
    }
    rebuild()
    for part in PARTS:
        if part in arguments.only:
            actions[part]()
            rebuild()


if __name__ == "__main__":
    main()
