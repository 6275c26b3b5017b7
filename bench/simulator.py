"""The simulator's speed and memory, beside htsim's if a build of it is given."""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from cost import ROOT, Cost, measure

# htsim's default fat tree and packet sizes.
FAT_TREE = """
fabric = { gpus = 1024, tiers = 3, radix = 16, link_rate = "100Gbps" }
transport = { payload = "4086B", overhead = "64B", control_size = "64B", paths = 128 }
job = [{ kind = "trace", file = "permutation.cm" }]
"""
HTSIM_FLAGS = ["-sender_cc_only", "-paths", 128, "-end", 1000]


def sennit(scenario: object, threads: int, *settings: str) -> Cost:
    flags = [word for setting in ("engine=packet", *settings) for word in ("--set", setting)]
    return measure(
        ROOT / "build/sennit", "run", scenario, "--threads", threads, "--json", "-", *flags
    )


def two_tiers(gpus: int, threads: int, *settings: str) -> Cost:
    radix = round((2 * gpus) ** 0.5)
    shape = (f"fabric.gpus={gpus}", f"fabric.radix={radix + radix % 2}")
    return sennit(ROOT / "examples/131072-gpus.toml", threads, *shape, *settings)


def write_permutation(hosts: int) -> None:
    order = random.Random(1).sample(range(hosts), hosts)
    flows = [f"{order[i - 1]}->{order[i]} id {i + 1} start 0 size 2000000" for i in range(hosts)]
    Path("permutation.cm").write_text(
        "\n".join([f"Nodes {hosts}", f"Connections {hosts}", *flows, ""])
    )


def race(label: str, settings: list[str], peer: list[object] | None, target: int) -> None:
    """Our runs go on both sides of the peer's, so that a drift in the machine's speed cancels."""
    write_permutation(1024)
    Path("fat-tree.toml").write_text(FAT_TREE)
    ours = [sennit("fat-tree.toml", 1, *settings).cpu_s for _ in range(3)]
    theirs = measure(*peer, "-tm", "permutation.cm") if peer else None
    ours += [sennit("fat-tree.toml", 1, *settings).cpu_s for _ in range(3)]
    cpu_s = statistics.median(ours)
    print(f"{label}, 1,024-host permutation, one thread: {cpu_s:.3f} CPU s")
    if theirs is None:
        print("  no htsim binary was given, so there is no ratio")
    elif theirs.output.count("finished at") < 1024:
        sys.exit("htsim did not finish every flow")
    else:
        ratio = theirs.cpu_s / cpu_s
        print(f"  htsim: {theirs.cpu_s:.1f} CPU s, {ratio:.0f} times ours (target {target})")


def mrc(options: argparse.Namespace) -> None:
    race("MRC", [], [options.htsim, *HTSIM_FLAGS] if options.htsim else None, 30)


def roce(options: argparse.Namespace) -> None:
    flags = ["-nodes", 1024, "-strat", "ecmp_host", "-paths", 1, "-q", 1000, "-end", 5000]
    # PFC alone, with htsim's packets, pausing at about its 15 packets.
    settings = [
        'transport={kind="roce",cc="none",payload="4000B",overhead="64B",control_size="64B"}',
        "switch.buffer=1.7MB",
    ]
    race("RoCE", settings, [options.htsim_roce, *flags] if options.htsim_roce else None, 15)


def threads(_: argparse.Namespace) -> None:
    pairs = [(two_tiers(8192, 1), two_tiers(8192, 2)) for _ in range(5)]
    digests = {json.loads(cost.output)["digest"] for pair in pairs for cost in pair}
    if len(digests) != 1:
        sys.exit("the result depends on the thread count")
    gain = statistics.median(one.wall_s / two.wall_s for one, two in pairs)
    print(f"8,192 GPUs: two threads are {gain:.2f} times as fast as one (target 1.5), same digest")


def scale(size: str, targets: str) -> None:
    small, large = (two_tiers(gpus, 2, f"job.0.size={size}") for gpus in (8192, 131072))
    packets = json.loads(large.output)["network"]["data_packets"]
    gibibytes = large.peak_bytes / 2**30
    print(f"131,072 GPUs, {size} flows: {large.wall_s:.1f} s, {gibibytes:.2f} GiB")
    print(
        f"  {large.cpu_s / packets * 1e9:.0f} ns of CPU a packet, "
        f"{large.cpu_s / small.cpu_s / 16:.2f} times that of 8,192 GPUs ({targets})"
    )


def ring(_: argparse.Namespace) -> None:
    cost = two_tiers(1024, 1, 'job=[{kind="collective",algorithm="ring",size="16MiB"}]')
    messages = json.loads(cost.output)["jobs"][0]["flows"]["completed"]
    print(
        f"1,024-rank ring all-reduce, {messages:,} messages: {cost.cpu_s:.1f} CPU s, "
        f"{cost.peak_bytes / 1e6:.0f} MB (target 200)"
    )


CASES: dict[str, Callable[[argparse.Namespace], None]] = {
    "mrc": mrc,
    "roce": roce,
    "threads": threads,
    "scale": lambda _: scale("512KiB", "targets 4 GiB and 2.5"),
    "ring": ring,
    "scale-4MB": lambda _: scale("4MB", "no target"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--htsim", type=os.path.abspath, help="a Release build of htsim_uec")
    parser.add_argument("--htsim-roce", type=os.path.abspath, help="likewise of htsim_roce")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # htsim leaves files where it runs.
        for case in options.cases or CASES:
            CASES[case](options)


if __name__ == "__main__":
    main()
