"""How time and memory grow when each part of a job is made ten times its usual size."""

import argparse
import os
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from cost import ROOT, Cost, measure

Command = list[object]

FABRIC = '[fabric]\ngpus = 1024\nplanes = 4\nradix = 256\nlink_rate = "100Gbps"\n'
ONE_SITE = ROOT / "examples/studies/failures/healthy.toml"
PACKETS, FLOWS, ROCE = "engine=packet", "engine=flow", "transport.kind=roce"


def write(name: str, lines: Iterable[str]) -> str:
    """Line by line, since a child's peak memory begins at ours."""
    with open(name, "w") as file:
        file.writelines(line + "\n" for line in lines)
    return name


def run(scenario: object, *settings: str) -> Command:
    return ["run", scenario, "--threads", 1, *(f"--set={setting}" for setting in settings)]


def run_job(job: Iterable[str], *settings: str) -> Command:
    return run(write("scenario.toml", chain([FABRIC, "[[job]]"], job)), *settings)


def replay(file: str, *settings: str) -> Command:
    return run_job(['kind = "trace"', f'file = "{file}"'], *settings)


def random_flows(count: int, gpus: int = 1024) -> Iterator[tuple[int, int, int]]:
    draw = random.Random(1)
    for _ in range(count):
        source, destination = draw.sample(range(gpus), 2)
        yield source, destination, draw.randint(1000, 20_000)


def permutation(gpus: int, size: int, *settings: str) -> Command:
    return run_job(['kind = "permutation"', f'size = "{size}B"'], f"fabric.gpus={gpus}", *settings)


def hashed_all_to_all(gpus: int) -> Command:
    job = ['kind = "collective"', 'op = "all-to-all"', 'algorithm = "direct"', 'size = "1GB"']
    return run_job(job, f"fabric.gpus={gpus}", FLOWS, ROCE)


def training(gpus: int, steps: int, *settings: str) -> Command:
    shape = (f"fabric.gpus={gpus}", "fabric.radix=256", f"job.0.global_batch={gpus // 4}")
    return run(ONE_SITE, *shape, f"job.0.steps={steps}", FLOWS, *settings)


def listed_flows(count: int) -> Command:
    flows = (f'{{from={a},to={b},size="{size}B"}},' for a, b, size in random_flows(count))
    return run_job(chain(['kind = "flows"', "flows = ["], flows, ["]"]), PACKETS)


def htsim_flows(count: int, *settings: str) -> Command:
    flows = (
        f"{a}->{b} id {index + 1} start {index / 100} size {size}"
        for index, (a, b, size) in enumerate(random_flows(count))
    )
    return replay(write("flows.cm", chain(["Nodes 1024"], flows)), *settings)


def htsim_triggers(count: int) -> Command:
    def lines() -> Iterator[str]:
        yield "Nodes 1024"
        for index, (a, b, size) in enumerate(random_flows(count)):
            start = f"trigger {index}" if index else "start 0"
            yield f"{a}->{b} {start} size {size} send_done_trigger {index + 1}"
            yield f"trigger id {index + 1} oneshot"

    return replay(write("chain.cm", lines()), PACKETS)


def ns3_incast(count: int) -> Command:
    flows = (f"{1 + index % 1023} 0 3 100 {1000 + index} 2" for index in range(count))
    return replay(write("flows.txt", chain([str(count)], flows)), FLOWS)


def ns3_topology(hosts: int) -> Command:
    leaves = range(hosts, hosts + hosts // 32)
    spines = range(leaves.stop, leaves.stop + 32)
    links = [(host, leaves[host // 32]) for host in range(hosts)]
    links += [(leaf, spine) for leaf in leaves for spine in spines]
    head = [f"{spines.stop} {spines.stop - hosts} {len(links)}", *map(str, [*leaves, *spines])]
    write("fabric.txt", chain(head, (f"{a} {b} 100Gbps 1us 0" for a, b in links)))
    job = ['kind = "permutation"', 'size = "200kB"']
    return run_job(job, 'fabric={file="fabric.txt"}', PACKETS, ROCE)


def goal(ranks: int, rounds: int) -> Command:
    def lines() -> Iterator[str]:
        yield f"num_ranks {ranks}"
        for rank in range(ranks):
            yield f"rank {rank} {{"
            for step in range(rounds):
                yield f"s{step}: send 4096b to {(rank + 1) % ranks} tag {step}"
                yield f"r{step}: recv 4096b from {(rank - 1) % ranks} tag {step}"
                if step:
                    yield f"s{step} requires r{step - 1}"
            yield "}"

    return replay(write("ring.goal", lines()), PACKETS)


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def message(fields: dict[int, int | bytes]) -> bytes:
    return b"".join(
        varint(8 * key) + varint(value)
        if isinstance(value, int)
        else varint(8 * key + 2) + varint(len(value)) + value
        for key, value in fields.items()
    )


def chakra(nodes: int) -> Command:
    """Compute and all-reduce by turns on 16 ranks, by the field numbers of Chakra's schema."""
    all_reduce = message({10: message({1: b"comm_type", 9: 0})})
    all_reduce += message({10: message({1: b"comm_size", 9: 1 << 20})})
    records = [message({1: b"0.0.4"}), message({1: 1, 3: 4, 7: 10})]
    for node in range(2, nodes + 1):
        work = message({3: 4, 7: 10}) if node % 2 else message({3: 7}) + all_reduce
        records.append(message({1: node, 5: node - 1}) + work)
    for rank in range(16):
        Path(f"step.{rank}.et").write_bytes(b"".join(varint(len(one)) + one for one in records))
    return replay("step.0.et", FLOWS)


def jobs(count: int) -> Command:
    one = 'kind = "permutation"\nsize = "100kB"\nplacement = "{0}-{1}"\nstart = "{2}us"'
    tables = (one.format(index % 960, index % 960 + 63, index * 10) for index in range(count))
    return run_job(["\n[[job]]\n".join(tables)], PACKETS)


def faults(count: int, engine: str) -> Command:
    """The run grows with its faults."""
    fault = '[[fault]]\nkind = "down"\ntarget = "plane0/leaf{}/up{}"\nat = "{}us"\nuntil = "{}us"'
    tables = (fault.format(i % 8, i % 127, 20 * i, 20 * i + 10) for i in range(count))
    stream = ['kind = "requests"', 'size = "20kB"', "per_second = 5000000"]
    return run_job(chain(stream, [f'duration = "{20 * count}us"'], tables), engine)


def circuits(ports: int) -> Command:
    rows = (f"{a},{b},{size}" for a, b, size in random_flows(16 * ports, ports))
    demand = write("demand.csv", chain(["source,destination,amount"], rows))
    return ["plan", "optical", demand, "--switches", 4, "--reconfiguration", 100]


def sweep(points: int) -> Command:
    scenario = run_job(['kind = "permutation"', 'size = "10kB"'], "fabric.gpus=64")[1:]
    return ["sweep", *scenario, "--vary", f"seed=1..{points}", "--out", tempfile.mkdtemp(dir=".")]


def goodput(days: int) -> Command:
    return ["goodput", *training(1024, 1, f"failures.days={days}")[1:]]


@dataclass
class Case:
    usual: int
    command: Callable[[int], Command]


CASES = {
    "packets/gpus": Case(2048, lambda n: permutation(n, 10**6, PACKETS)),
    "packets/bytes": Case(2 * 10**6, lambda n: permutation(1024, n, PACKETS)),
    "roce/gpus": Case(2048, lambda n: permutation(n, 10**6, PACKETS, ROCE)),
    "roce/bytes": Case(2 * 10**6, lambda n: permutation(1024, n, PACKETS, ROCE)),
    "flows/gpus": Case(3072, lambda n: permutation(n, 10**8, FLOWS)),
    "flows/hashed-gpus": Case(3072, lambda n: permutation(n, 10**8, FLOWS, ROCE)),
    "flows/incast": Case(10_000, ns3_incast),
    "all-to-all/hashed-gpus": Case(1024, hashed_all_to_all),
    "training/gpus": Case(2048, lambda n: training(n, 1)),
    "training/hashed-gpus": Case(2048, lambda n: training(n, 1, ROCE)),
    "training/steps": Case(3, lambda n: training(1024, n)),
    "training/outputs": Case(
        3, lambda n: [*training(1024, n), "--report=r.html", "--timeline=t.json", "--flows=f.csv"]
    ),
    "scenario/flows": Case(10_000, listed_flows),
    "scenario/jobs": Case(400, jobs),
    "scenario/faults": Case(200, partial(faults, engine=PACKETS)),
    "scenario/flow-faults": Case(200, partial(faults, engine=FLOWS)),
    "htsim/flows": Case(100_000, lambda n: htsim_flows(n, PACKETS)),
    "htsim/fluid-flows": Case(100_000, lambda n: htsim_flows(n, FLOWS)),
    "htsim/triggers": Case(20_000, htsim_triggers),
    "ns3/hosts": Case(2048, ns3_topology),
    "goal/ranks": Case(100, lambda n: goal(n, 500)),
    "goal/operations": Case(5000, lambda n: goal(16, n)),
    "chakra/nodes": Case(10_000, chakra),
    "optical/ports": Case(256, circuits),
    "sweep/points": Case(100, sweep),
    "goodput/days": Case(30, goodput),
}


def cheapest(command: Command, runs: int) -> Cost:
    costs = (measure(ROOT / "build/sennit", *command) for _ in range(runs))
    return min(costs, key=lambda cost: cost.cpu_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="the beginnings of their names; default: all")
    parser.add_argument("--runs", type=int, default=3, help="of which the fastest counts")
    options = parser.parse_args()
    names = [name for name in CASES if name.startswith(tuple(options.cases) or "")]
    if not names:
        parser.error(f"choose from: {', '.join(CASES)}")
    print(f"{'':22}{'usual':>10}{'CPU s':>8}{'MB':>6}   times as much at ten times the size")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in names:
            case = CASES[name]
            # A second run of a sweep would only resume it.
            runs = 1 if name.startswith("sweep") else options.runs
            usual, large = (cheapest(case.command(case.usual * n), runs) for n in (1, 10))
            time, memory = large.cpu_s / usual.cpu_s, large.peak_bytes / usual.peak_bytes
            print(
                f"{name:22}{case.usual:10,}{usual.cpu_s:8.2f}{usual.peak_bytes / 1e6:6.0f}"
                f"{time:8.1f} time{memory:6.1f} memory",
                flush=True,
            )


if __name__ == "__main__":
    main()
