import os
import signal
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn

import sennit
import sennit.torch
from sennit.torch._backend import HAS_PYTHON_BACKENDS

BRIEFLY = timedelta(milliseconds=300)


def meet(name):
    """A barrier that does not use the group."""
    store = dist.distributed_c10d._get_default_store()
    store.set(f"{name}/{dist.get_rank()}", "here")
    store.wait([f"{name}/{rank}" for rank in range(dist.get_world_size())])


def test_bad_arguments_are_named_and_cost_nothing(on_ranks):
    calls = {
        "not defined for torch.float32": lambda: dist.all_reduce(torch.ones(2), dist.ReduceOp.BOR),
        "3 tensors for 2 ranks": lambda: dist.all_gather([torch.ones(1)] * 3, torch.ones(1)),
        "does not divide": lambda: dist.all_to_all_single(torch.ones(3), torch.ones(3)),
        "do not add up": lambda: dist.all_to_all_single(*torch.ones(2, 3), [1, 1], [1, 1]),
        "only all_reduce": lambda: dist.all_gather([torch.ones(1).to_sparse()] * 2, torch.ones(1)),
        "CPU tensors": lambda: sennit.torch.communicator().broadcast(torch.ones(1, device="meta")),
        "backend is cpu:gloo": lambda: sennit.torch.Fp8State(dist.new_group(backend="gloo")),
        "no pg_options": lambda: dist.new_group(pg_options={"transport": "mrc"}),
    }

    def body(rank):
        for words, call in calls.items():
            with pytest.raises(sennit.InputError, match=words):
                call()
        dist.barrier()

    on_ranks(2, body)


def test_a_mismatch_reaches_waits_and_futures(on_ranks, transport):
    def body(rank):
        work = dist.all_reduce(torch.ones(2 + rank), async_op=True)
        with pytest.raises(RuntimeError, match="disagree on the count"):
            work.get_future().wait()
        with pytest.raises(dist.DistBackendError, match="disagree on the count") as caught:
            work.wait()
        assert work.is_completed() and caught.value.__cause__.status == "mismatch"

    on_ranks(2, body)


@pytest.mark.parametrize("way", ["group", "call", "set_timeout"])
def test_a_timeout_names_the_late_rank(on_ranks, transport, way):
    def body(rank):
        group = dist.new_group(timeout=timedelta(seconds=2 if way == "group" else 600))
        options = dist.BarrierOptions()
        if way == "call":
            options.timeout = BRIEFLY
        elif way == "set_timeout":
            group.set_timeout(BRIEFLY)
        if rank == 0:
            with pytest.raises(dist.DistBackendError, match="timed out: .* for rank 1"):
                group.barrier(options).wait()
        meet("over")

    on_ranks(2, body)


def test_a_wait_that_times_out_can_be_resumed(on_ranks):
    def body(rank):
        if rank == 1:
            meet("late")
        work = dist.all_reduce(tensor := torch.ones(1), async_op=True)
        if rank == 0:
            with pytest.raises(dist.DistBackendError, match="still running"):
                work.wait(timedelta(milliseconds=20))
            meet("late")
        work.wait()
        return tensor.item()

    assert on_ranks(2, body) == [2, 2]


def test_a_rank_that_never_joins_is_named(on_ranks):
    def body(rank):
        if rank == 0:
            with pytest.raises(dist.DistBackendError, match="rank 1 did not join"):
                dist.new_group(timeout=BRIEFLY)

    on_ranks(2, body)


def test_abort_ends_what_waits_on_every_rank(on_ranks, transport):
    def body(rank):
        work = dist.irecv(torch.ones(1), 1 - rank)
        meet("posted")
        if rank == 1:
            dist.distributed_c10d._abort_process_group()
        with pytest.raises(dist.DistBackendError, match="rank 1 aborted"):
            work.wait()

    on_ranks(2, body)


def test_ddp_names_a_rank_that_is_killed(on_ranks, transport):
    def body(rank):
        model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))
        loss = model(torch.ones(4)).sum()
        meet("ready")
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(RuntimeError, match="rank 1 died"):
            loss.backward()

    assert on_ranks(2, body) == [None, "ended with -9"]


def test_a_group_can_be_made_again_on_a_store_that_holds_its_old_keys(on_ranks, tmp_path):
    def body(rank):
        store = dist.FileStore(str(tmp_path / "kept"))
        for _ in range(3):
            dist.destroy_process_group()
            dist.init_process_group("sennit", store=store, rank=rank, world_size=3)
            dist.all_reduce(tensor := torch.ones(1))
            assert tensor == 3

    on_ranks(3, body)


@pytest.mark.python_backend
@pytest.mark.skipif(not HAS_PYTHON_BACKENDS, reason="needs PyTorch 2.16")
def test_what_only_a_true_backend_can_do(on_ranks):
    def body(rank):
        half = dist.split_group(split_ranks=[[0, 2], [1, 3]])
        dist.all_reduce(tensor := torch.tensor([rank]), group=half)
        assert tensor == [2, 4][rank % 2]

        dist.set_debug_level(dist.DebugLevel.DETAIL)
        checked = dist.new_group()
        dist.all_reduce(tensor, group=checked)
        assert tensor == 12 and sennit.torch.communicator(checked).size == 4

        dist.monitored_barrier()
        if rank < 2:
            with pytest.raises(RuntimeError, match="rank 2, rank 3"):
                dist.monitored_barrier(timeout=timedelta(seconds=1))
        meet("over")

    on_ranks(4, body, backend="cpu:sennit")
