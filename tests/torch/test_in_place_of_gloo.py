import json
import os
import pickle
import signal
import time

import pytest
import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

import sennit
import sennit.torch
from sennit.torch._backend import HAS_PYTHON_BACKENDS

NEEDS_A_BACKEND = pytest.mark.skipif(not HAS_PYTHON_BACKENDS, reason="needs PyTorch 2.16")


def join_again(folder, rank, backend, size=2):
    dist.destroy_process_group()
    dist.init_process_group(backend, f"file://{folder}/again", world_size=size, rank=rank)


def test_one_line_replaces_gloo_and_the_program_does_not_notice(on_ranks, tmp_path):
    def body(rank):
        sennit.torch.replace_gloo()
        sennit.torch.replace_gloo()
        join_again(tmp_path, rank, "gloo")
        for group in (None, dist.new_group(), dist.new_group(backend="cpu:gloo")):
            assert sennit.torch.communicator(group).size == 2
            dist.all_reduce(tensor := torch.tensor([rank + 1]), group=group)
            assert tensor == 3
        assert dist.get_backend() == "gloo"
        dist.monitored_barrier()

    on_ranks(2, body)


def test_ranks_with_different_tokens_refuse_each_other(on_ranks, transport):
    def body(rank):
        os.environ["SENNIT_TOKEN"] = f"secret {rank}"
        with pytest.raises(sennit.InputError, match="SENNIT_TOKEN differs"):
            dist.new_group()

    on_ranks(2, body)


def test_options_that_are_meant_for_another_backend_pass(on_ranks):
    on_ranks(2, lambda _: dist.barrier(dist.new_group(pg_options=dist.ProcessGroupGloo._Options())))


def test_a_straggler_shows_in_the_profile(on_ranks):
    def body(rank):
        with torch.profiler.profile() as profile:
            dist.barrier()
            for async_op in (False, True):
                time.sleep(0.3 * rank)
                work = dist.all_reduce(torch.ones(3), async_op=async_op)
                if async_op:
                    work.get_future().wait()
            dist.barrier()
        return [e for e in profile.events() if e.name == "sennit:all_reduce"]

    def spans(rank):
        return [event.time_range.elapsed_us() for event in body(rank)]

    punctual, late = on_ranks(2, spans)
    assert len(punctual) == len(late) == 2
    assert sum(punctual) > sum(late)


def test_the_flight_record_is_kept_by_default_as_gloos_is(on_ranks):
    def body(rank):
        gloo = dist.new_group(backend="gloo")
        for group in (gloo, None):
            dist.all_reduce(torch.ones(2, 3), group=group)
            dist.broadcast(torch.ones(4, dtype=torch.int64), 0, group=group, async_op=True).wait()
        keys = ("profiling_name", "input_sizes", "input_dtypes", "collective_seq_id", "is_p2p")
        entries = json.loads(c10d._dump_fr_trace_json())["entries"]
        ours = [entry for entry in entries if entry["process_group"][1] == "sennit"]
        assert [entry["state"] for entry in ours] == ["completed"] * 2
        return [[entry[key] for key in keys] for entry in entries]

    for entries in on_ranks(2, body):
        assert len(entries) == 4 and entries[:2] == entries[2:]


def test_the_flight_record_names_the_rank_that_stayed_away(on_ranks, tmp_path, monkeypatch, caplog):
    from torch.distributed.flight_recorder import fr_trace
    from torch.distributed.flight_recorder.components.fr_logger import FlightRecorderLogger

    monkeypatch.setenv("TORCH_FR_BUFFER_SIZE", "100")
    (dumps := tmp_path / "dumps").mkdir()

    def body(rank):
        dist.all_reduce(torch.ones(2, 3))
        dist.all_gather([torch.ones(4), torch.ones(4)], torch.ones(4))
        dist.barrier()
        if rank == 0:
            work = dist.broadcast(torch.ones(5), 0, async_op=True)
        (dumps / f"trace_{rank}").write_bytes(c10d._dump_fr_trace())
        active = json.loads(c10d._dump_fr_trace_json(onlyActive=True))["entries"]
        store = dist.distributed_c10d._get_default_store()
        if rank == 0:
            store.set("dumped", "yes")
            work.wait()
        else:
            store.wait(["dumped"])
            dist.broadcast(torch.ones(5), 0)
        return [entry["profiling_name"] for entry in active]

    assert on_ranks(2, body) == [["gloo:broadcast"], []]
    first = pickle.loads((dumps / "trace_1").read_bytes())["entries"][0]
    assert first["input_sizes"] == [[2, 3]] and first["input_dtypes"] == ["Float"]
    assert "body" in [frame["name"] for frame in first["frames"]]
    assert first["state"] == "completed" and first["collective_seq_id"] == 1

    FlightRecorderLogger().logger.addHandler(caplog.handler)
    fr_trace.main([str(dumps), "--prefix", "trace_"])
    assert "missing ranks: {1}" in caplog.text and "broadcast" in caplog.text
    assert "mismatch" not in caplog.text.lower().replace("mismatching", "")


@pytest.mark.python_backend
@NEEDS_A_BACKEND
def test_shrink_group_goes_on_without_a_dead_rank(on_ranks, transport):
    def body(rank):
        dist.barrier()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(dist.DistBackendError, match="rank 1 died"):
            for _ in range(2):
                dist.barrier()
        dist.shrink_group([1])
        dist.all_reduce(tensor := torch.tensor([rank + 1]))
        return dist.get_world_size(), tensor.item()

    first, _, last = on_ranks(3, body)
    assert first == last == (2, 4)


@pytest.mark.trainer
def test_hugging_faces_trainer_learns_as_it_does_on_gloo(on_ranks, tmp_path):
    transformers = pytest.importorskip("transformers")
    trainer_type, model_type = transformers.Trainer, transformers.GPT2LMHeadModel

    def train(rank, port):
        dist.destroy_process_group()
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
        os.environ.update(LOCAL_WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        arguments = transformers.TrainingArguments(
            str(tmp_path),
            ddp_backend="gloo",
            use_cpu=True,
            max_steps=6,
            learning_rate=0.01,
            per_device_train_batch_size=2,
            logging_steps=1,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        torch.manual_seed(0)
        config = transformers.GPT2Config(vocab_size=32, n_embd=16, n_layer=1, n_head=2)
        texts = [{"input_ids": row, "labels": row} for row in torch.randint(4, (24, 8))]
        trainer = trainer_type(model_type(config), arguments, train_dataset=texts)
        trainer.train()
        losses = [step["loss"] for step in trainer.state.log_history if "loss" in step]
        return dist.get_backend_config(), losses

    def replaced(rank):
        sennit.torch.replace_gloo()
        return train(rank, port)

    port = dist.TCPStore("127.0.0.1", 0, is_master=True).port
    _, expected = on_ranks(2, lambda rank: train(rank, port))[0]
    backend, losses = on_ranks(2, replaced)[0]
    assert backend == "cpu:sennit"
    assert losses == pytest.approx(expected, rel=1e-3) and losses[-1] < losses[0]
