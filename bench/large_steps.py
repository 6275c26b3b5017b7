"""The time that large training steps take to simulate, beside another build if one is given."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from cost import ROOT, Cost, measure

# Only keys that every release has.
LLAMA = """
fabric = { gpus = 16384, planes = 8, tiers = 2, radix = 512, link_rate = "100Gbps" }
node = { gpus = 8, gpu = "h100" }

[[job]]
kind = "training"
model = "llama3.1-405b"
sequence = 8192
global_batch = 2048
tp = 8
pp = 16
interleave = 4
"""
EIGHT_TIMES = ["fabric.gpus=131072", "job.0.global_batch=16384"]
FAULTS = [
    'kind="down",target="plane0/spine4",at="1s"',
    'kind="down",target="plane3/spine100",at="2s",until="3s"',
    'kind="down",target="plane1/leaf17",at="2.5s"',
    'kind="down",target="plane2/leaf300/up7"',
    'kind="down",target="gpu70001/plane2",at="0.5s"',
    'kind="down",target="gpu123456/plane7",at="4s"',
    'kind="flap",target="plane5/leaf77/up9",period="500ms"',
    'kind="flap",target="gpu9000/plane1",period="1s"',
    'kind="slow",target="gpu100003/plane4",rate="25Gbps"',
    'kind="slow",target="plane6/leaf411/up100",rate="50Gbps",at="3s"',
    'kind="loss",target="plane7/leaf200/up3",probability=0.001',
    'kind="loss",target="gpu45678/plane0",probability=0.0001',
]
CASES = {
    "405b": [],
    "405b-131072": EIGHT_TIMES,
    "405b-131072-faults": [
        *EIGHT_TIMES,
        "fault=[" + ",".join(f"{{{fault}}}" for fault in FAULTS) + "]",
    ],
    "deepseek-v3": [
        'job=[{kind="training",model="deepseek-v3",sequence=4096,global_batch=16384,pp=16,ep=64}]'
    ],
    "405b-65536-roce": [
        'fabric={gpus=65536,tiers=3,radix=64,link_rate="400Gbps"}',
        "transport.kind=roce",
        "job.0.global_batch=8192",
    ],
}


def simulate(program: object, settings: list[str]) -> Cost:
    flags = [f"--set={setting}" for setting in settings]
    return measure(program, "run", "llama.toml", "--threads", 1, "--json", "-", *flags)


def describe(cost: Cost) -> str:
    step_s = json.loads(cost.output)["time_s"]
    return f"{cost.cpu_s:.2f} CPU s, {cost.peak_bytes / 2**30:.2f} GiB, a step of {step_s:.3f} s"


def race(case: str, peer: str | None) -> None:
    """Our runs go on both sides of the peer's, so that a drift in the machine's speed cancels."""
    ours = [simulate(ROOT / "build/sennit", CASES[case])]
    print(f"{case}: {describe(ours[0])}", flush=True)
    if peer is None:
        return
    theirs = simulate(peer, CASES[case])
    ours.append(simulate(ROOT / "build/sennit", CASES[case]))
    ratio = 2 * theirs.cpu_s / sum(cost.cpu_s for cost in ours)
    print(f"  the other build: {describe(theirs)}, {ratio:.1f} times our time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--peer", type=os.path.abspath, help="another build of sennit")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("llama.toml").write_text(LLAMA)
        for case in options.cases or CASES:
            race(case, options.peer)


if __name__ == "__main__":
    main()
