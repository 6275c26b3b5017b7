"""Runs random bursts between sites under MRC on both engines, and prints how far apart they are."""

import argparse
import random
import statistics

from validation import simulate, simulate_as_flows

ALGORITHMS = {
    "all-to-all": ("direct", "pairwise"),
    "all-reduce": ("ring", "tree", "halving-doubling", "hierarchical", "direct"),
    "all-gather": ("ring", "direct", "halving-doubling"),
    "gather": ("ring", "direct"),
    "broadcast": ("ring", "tree"),
    "reduce": ("tree", "direct"),
}
PATTERNS = ("incast", "permutation")


def random_job(rng: random.Random, gpus: int) -> str:
    kind = rng.choice([*ALGORITHMS, *PATTERNS])
    size = f'size="{int(2 ** rng.uniform(22, 28) / (1 if kind == "gather" else gpus))}B"'
    if kind in PATTERNS:
        return f'{{kind="{kind}",{size}}}'
    return f'{{kind="collective",op="{kind}",algorithm="{rng.choice(ALGORITHMS[kind])}",{size}}}'


def random_scenario(rng: random.Random) -> list[str]:
    sites = rng.choice([2, 2, 3, 4])
    gpus = sites * rng.choice([3, 4, 6, 8, 16])
    planes = rng.choice([1, 1, 2, 4])
    jobs = [random_job(rng, gpus) for _ in range(rng.choice([1, 1, 1, 2]))]
    settings = [
        f"fabric={{gpus={gpus},planes={planes},radix={rng.choice([8, 16, 64])}}}",
        f"fabric.link_rate={rng.choice([100, 200, 400]) // planes}Gbps",
        f"fabric.oversubscription={rng.choice([1, 1, 3])}",
        f"sites={{count={sites},ports={rng.choice([1, 1, 2, 4])}}}",
        f"sites.distance={rng.choice([10, 30, 80, 200, 1000])}km",
        f"sites.port_rate={rng.choice([100, 200, 400, 800])}Gbps",
        f"job=[{','.join(jobs)}]",
    ]
    if rng.random() < 0.5:
        settings.append(f"sites.buffer={int(2 ** rng.uniform(7.5, 12))}kB")
    return settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=300)
    arguments = parser.parse_args()
    ratios: dict[bool, list[float | None]] = {False: [], True: []}
    for case in range(arguments.cases):
        settings = random_scenario(random.Random(f"{arguments.seed}-{case}"))
        packets, fluid = simulate(*settings), simulate_as_flows(*settings)
        ratio = fluid["time_s"] / packets["time_s"] if fluid else None
        ratios[packets["network"]["trims"] > 0].append(ratio)

    print("| Packets | Scenarios | Refused | Mean | Over 20% | Flows / packets |")
    print("|---|--:|--:|--:|--:|--:|")
    for is_trimmed, found in ratios.items():
        answered = [ratio for ratio in found if ratio is not None]
        if not answered:
            continue
        differences = [max(ratio, 1 / ratio) - 1 for ratio in answered]
        print(
            f"| {'Some' if is_trimmed else 'None'} are trimmed | {len(found)} "
            f"| {len(found) - len(answered)} | {statistics.mean(differences):.1%} "
            f"| {sum(difference > 0.2 for difference in differences)} "
            f"| {min(answered):.2f} to {max(answered):.2f} |"
        )


if __name__ == "__main__":
    main()
