"""All-reduce between two hosts beside Gloo, in alternating batches. beside_gloo.sh starts it."""

import os
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist

import sennit.torch  # noqa: F401


def sennit_group(encryption: str) -> dist.ProcessGroup:
    os.environ["SENNIT_ENCRYPTION"] = encryption
    group: dist.ProcessGroup = dist.new_group(backend="sennit")
    return group


def compare(title: str, size: int, batches: int, calls: int, clock: Callable[[], float]) -> None:
    """Prints the median over batches of the ranks' mean for a call. One more batch warms up."""
    groups = {"Gloo": None, "Sennit": sennit_group("off"), "encrypted": sennit_group("on")}
    tensor = torch.empty(size // 4)
    times = torch.zeros(len(groups), 1 + batches, dtype=torch.float64)
    for batch in range(1 + batches):
        for index, group in enumerate(groups.values()):
            tensor.fill_(1)
            dist.barrier()
            start = clock()
            for _ in range(calls):
                dist.all_reduce(tensor, group=group)
            times[index, batch] = (clock() - start) / calls
            assert (tensor == 2**calls).all()
    dist.all_reduce(times, dist.ReduceOp.SUM)
    if dist.get_rank() != 0:
        return
    print(title)
    for name, own in zip(groups, times[:, 1:], strict=True):
        share = (own / times[0, 1:]).median()
        print(f"{name:>12}{500 * own.median():10.1f} ms{share:8.2f} of Gloo's")


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    if sys.argv[1] == "cost":
        compare("A rank's CPU time for 32 MiB", 32 << 20, 15, 4, time.process_time)
    else:
        compare("The time of 4 MiB", 4 << 20, 5, 2, time.perf_counter)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
