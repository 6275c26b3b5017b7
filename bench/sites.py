"""Reruns the simulations of several sites in docs/sites.md and docs/validation.md."""

import argparse
import csv
from collections.abc import Callable
from typing import Any

from validation import clos, flows, run, simulate

LONG_HAUL = "site0/site1/port0"
ENDLESS = "100GB"


def long_haul(result: Any) -> Any:
    return next(link for link in result["network"]["hottest_links"] if link["port"] == LONG_HAUL)


def hpe_steady_state(*settings: str, rtt_us: int) -> str:
    """Four senders on one 100G link, from 1 s to 1.5 s. A probe each millisecond sees the queue."""
    probes = ",".join(f'{{from=4,to=12,size="1B",start="{at}ms"}}' for at in range(1000, 1480))
    senders = ",".join(f'{{from={gpu},to={gpu + 8},size="{ENDLESS}"}}' for gpu in range(4))
    fixed = [
        clos(16, 8),
        f'sites={{distance="{rtt_us / 10}km",port_rate="100Gbps"}}',
        'transport={kind="roce",queue_pairs=16}',
        f'job=[{{kind="flows",flows=[{senders}]}},{{kind="flows",flows=[{probes}]}}]',
    ]
    first, both = (simulate(*fixed, *settings, f"time_limit={end}") for end in ("1s", "1.5s"))
    gbps = (long_haul(both)["bytes"] - long_haul(first)["bytes"]) * 8 / 0.5e9
    queue = (both["jobs"][1]["flows"]["max_s"] * 1e6 - 8) / rtt_us - 1
    pauses = both["network"]["pfc_pauses"] - first["network"]["pfc_pauses"]
    return (
        f"{gbps:.1f} Gb/s on the wire, a peak wait of {queue:.2f} round trips, "
        f"{both['network']['drops']} drops, {pauses} pauses"
    )


def hpe() -> None:
    """HPE's timer could space DCQCN's rises, or its cuts as well."""
    for km, rtt_us, timer in (50, 632, "5ms"), (200, 2138, "5ms"), (500, 5179, "7ms"):
        print(f"{km} km, our defaults: {hpe_steady_state(rtt_us=rtt_us)}")
        for reading, cut_period in ("rises", "4us"), ("rises and cuts", timer):
            # ConnectX's defaults, but for those that HPE changed.
            dcqcn = (
                f'transport.dcqcn={{g=0.0048828125,alpha_period="1us",cut_period="{cut_period}",'
                'byte_counter="2097088B",additive_step="5Mbps",hyper_step="50Mbps",'
                f'least_kept=0.95,clamp_target=true,rate_timer="{timer}"}}'
            )
            print(f"  a timer for {reading}: {hpe_steady_state(dcqcn, rtt_us=rtt_us)}")


def bifrost() -> None:
    """A far and a near sender to one receiver under PFC alone. Each is due 50 Gb/s."""
    headroom = 10_020_000
    job = flows([(0, 8)] * 400, "1MB")[:-3] + f',{{from=9,to=8,size="{ENDLESS}"}}]}}]'
    fixed = [clos(16, 8), 'transport={kind="roce",cc="none"}', "time_limit=50ms"]
    for xoff, room in [*((mb * 10**6, headroom) for mb in range(1, 8)), (6 * 10**6, 4 * 10**6)]:
        sites = (
            f'sites={{distance="80km",port_rate="100Gbps",buffer="{xoff + room}B",'
            f'headroom="{room}B"}}'
        )
        rows = csv.DictReader(run(*fixed, job, sites, output="--flows").splitlines())
        megabytes = sum(1 for row in rows if row["end_s"] and float(row["end_s"]) > 0.01)
        drops = simulate(*fixed, job, sites)["network"]["drops"]
        print(
            f"XOFF at {xoff / 1e6:g} MB, {room / 1e6:g} MB of headroom: the far sender has "
            f"{megabytes * 8 / 40 * 4178 / 4096:.1f} Gb/s on the wire; {drops} drops"
        )


def crosspipe() -> None:
    """Eight stages of 70B-size layers. Delays are in forward passes of one micro-batch."""
    activation_bits = 4096 * 8192 * 2 * 8
    fixed = [
        "engine=flow",
        clos(32, 32, rate="800Gbps"),
        "node={gpus=4}",
        'job=[{kind="training",sequence=4096,global_batch=16,tp=4,pp=8,recompute="none",'
        'across_sites="pipeline",model={layers=64,hidden=8192,heads=64,kv_heads=8,ffn=28672,'
        "vocabulary=256}}]",
    ]

    def step(latency_s: float, transfer_s: float, schedule: str = "1f1b") -> Any:
        rate = round(activation_bits / transfer_s / 1e6) if transfer_s else 3_200_000
        sites = f'sites={{distance="{latency_s / 5e-6:.3f}km",port_rate="{rate}Mbps"}}'
        return simulate(*fixed, sites, f"job.0.schedule={schedule}")["jobs"][0]["training"]

    base = step(0, 0)
    # With no delay, the measured step takes 151 ms a micro-batch, and a forward pass 38 ms.
    forward_s = base["step_times_s"][0] / 16 * 38 / 151
    print(f"forward pass {forward_s * 1e3:.1f} ms; {base['step_times_s'][0] / 16:.3f} s")
    for schedule in "1f1b", "delay-aware":
        for latency, transfer in (0, 0), (0.25, 0.25), (0.25, 2), (2, 0.25), (2, 2):
            time_s = step(latency * forward_s, transfer * forward_s, schedule)["step_s"]
            ratio = time_s / base["step_s"]
            print(f"{schedule}, latency {latency}, transfer {transfer}: {ratio:.2f} x")


def distance() -> None:
    """32 GPUs at 400G in two sites, on one 800G link of 100 km."""
    fixed = [clos(32, 32, rate="400Gbps"), 'sites={distance="100km"}']
    incast = flows([(gpu, gpu + 16) for gpu in range(8)], "400MB")
    one = flows([(0, 16)], "2GB")
    roce, notices, shallow = "transport.kind=roce", "sites.near_source=true", "sites.buffer=10MB"
    loss = 'fault=[{{kind="loss",target="site0/site1",probability={}}}]'
    cut = 'fault=[{{kind="down",target="site0/site1/{}",at="5ms"{}}}]'
    cases = {
        "incast": [incast],
        "incast, notices": [incast, notices],
        "incast, 10 MB": [incast, shallow],
        "incast, 10 MB, notices": [incast, shallow, notices],
        "near and far": [flows([(0, 16), (17, 16)], "2GB")],
        "one flow": [one],
        "one flow, 2,000 km": [one, "sites.distance=2000km"],
        "one flow, loss 1e-4": [one, loss.format(1e-4)],
        "one flow, cut for 20 ms": [one, cut.format("fibre0", ',until="25ms"')],
        "incast, one of 2 ports cut": [incast, "sites.ports=2", cut.format("port1", "")],
    }
    for name, settings in cases.items():
        for kind in ("transport.kind=mrc", roce):
            result = simulate(*fixed, kind, *settings, "engine=packet")
            network, times = result["network"], result["jobs"][0]["flows"]
            queue = max(link["peak_queue_bytes"] for link in network["hottest_links"])
            line = (
                f"{name}, {kind[-4:].strip('=')}: {times['min_s'] * 1e3:.1f} to "
                f"{result['time_s'] * 1e3:.1f} ms, queue {queue / 1e6:.0f} MB, "
                f"{network['retransmits']} resent, {network['pfc_pauses']} pauses"
            )
            if notices not in settings:
                fluid = simulate(*fixed, kind, *settings, "engine=flow")
                line += f"; as flows {fluid['time_s'] * 1e3:.1f} ms"
            print(line)


def main() -> None:
    cases: dict[str, Callable[[], None]] = {
        case.__name__: case for case in (distance, hpe, bifrost, crosspipe)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; default: all")
    chosen = parser.parse_args().cases
    if unknown := set(chosen) - cases.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    for case in chosen or cases:
        cases[case]()


if __name__ == "__main__":
    main()
