"""Reads training steps that others measured, and runs their scenarios."""

import json
import subprocess
import tempfile
import tomllib
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PROGRAM = HERE.parent / "build/sennit"
TABLE = HERE / "measured_steps.toml"
MODEL_KEYS = ("hidden", "layers", "heads")

# What a run did that its scenario does not say, and the keys that say it.
UNSTATED: dict[str, dict[str, Any]] = {
    "routing:natural": {"expert_skew": "natural"},
    "cp:all-to-all": {"context_exchange": "all-to-all"},
    "recompute:moe": {"recompute_modules": ["norms", "experts"]},
}


@dataclass(frozen=True)
class Run:
    series: str
    scenario: dict[str, Any]
    step_s: float
    memory_bytes: float | None = None
    memory_kind: str = "reserved"  # Or "allocated", or "total" with what the driver holds.
    unstated: tuple[str, ...] = ()
    is_kept_aside: bool = False

    @property
    def job(self) -> dict[str, Any]:
        return dict(self.scenario["job"][0])

    @property
    def stack(self) -> str | None:
        return self.job.get("software")

    @property
    def layout(self) -> str:
        """The same for runs that differ only in their batch or their number of GPUs."""
        keys = ("model", "sequence", "dtype", "tp", "cp", "pp", "ep")
        return json.dumps([self.job.get(key, 1) for key in keys], sort_keys=True)

    def with_job(self, **keys: Any) -> "Run":
        return replace(self, scenario=self.scenario | {"job": [self.job | keys]})

    def fully_stated(self) -> "Run":
        return self.with_job(
            **{k: v for u in self.unstated for k, v in UNSTATED.get(u, {}).items()}
        )

    def save(self, path: Path) -> Path:
        path.write_text(json.dumps(self.with_job(measured_step=f"{self.step_s}s").scenario))
        return path


def split(runs: list[Run]) -> list[Run]:
    """Keeps aside every third layout of a stack on a GPU, and all runs of stacks with no preset."""
    layouts = defaultdict(set)
    for run in runs:
        layouts[run.stack, run.scenario["node"]["gpu"]].add(run.layout)
    aside = {
        (*key, layout)
        for key, group in layouts.items()
        for layout in sorted(group, key=lambda text: zlib.crc32(text.encode()))[2::3]
    }
    return [
        replace(
            run,
            is_kept_aside=run.stack is None
            or (run.stack, run.scenario["node"]["gpu"], run.layout) in aside,
        )
        for run in runs
    ]


def read_table(path: Path = TABLE) -> list[Run]:
    runs = []
    for series in tomllib.loads(path.read_text())["series"]:
        for row in series["runs"]:
            job = {"kind": "training", **series["job"]}
            job |= dict(zip(series["columns"], row, strict=True))
            gpus, step = job.pop("gpus"), job.pop("step_s")
            if isinstance(job["model"], dict):
                job["model"] = job["model"] | {k: job.pop(k) for k in MODEL_KEYS if k in job}
            node = {"gpu": series["gpu"], "gpus": 8} | series.get("node", {})
            node["gpus"] = min(node["gpus"], gpus)
            fabric = {"gpus": gpus, "radix": 64, "link_rate": series["nic"]}
            runs.append(Run(series["name"], {"fabric": fabric, "node": node, "job": [job]}, step))
    return runs


def read_lines(path: Path) -> list[Run]:
    """Reads a file of JSON lines, as docs/accuracy.md describes it."""
    runs = []
    for row in map(json.loads, path.read_text().splitlines()):
        notes = " ".join(row["assumed"])
        kind = "total" if "nvidia-smi" in notes else "reserved"
        kind = "allocated" if "peak allocated" in notes else kind
        memory = row["memory_gb"] * 1e9 if "memory_gb" in row else None
        if row["step_s"]:
            unstated = tuple(row["unstated"])
            runs.append(Run(row["series"], row["scenario"], row["step_s"], memory, kind, unstated))
    return runs


def sennit(*arguments: str | Path) -> Any:
    done = subprocess.run([PROGRAM, *arguments, "--json", "-"], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def predict(run: Run, settings: Sequence[str] = ()) -> Any:
    """Returns the result's `training` table."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--set={setting}" for setting in settings]
        result = sennit("run", run.save(Path(folder, "run.json")), *flags)
    return result["jobs"][0]["training"]
