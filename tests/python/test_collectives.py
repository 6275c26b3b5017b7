import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sennit


def own(rank, dtype="float32", count=6):
    return (np.arange(count) % 5 + rank + 1).astype(dtype)


def test_reductions_agree_with_numpy(on_ranks):
    references = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min, "avg": np.mean}

    def body(comm):
        for dtype in ("uint8", "int32", "uint32", "int64", "uint64", "float16", "float64"):
            everyone = np.stack([own(rank, dtype) for rank in range(3)])
            for op, reference in references.items():
                expected = reference(everyone, axis=0)
                array, part = own(comm.rank, dtype), np.empty(2, dtype)
                comm.reduce_scatter(array, part, op)
                assert_array_equal(part, expected.reshape(3, 2)[comm.rank])
                comm.reduce(array, op=op, root=1)
                assert_array_equal(array, expected if comm.rank == 1 else everyone[comm.rank])
                comm.all_reduce(everyone[comm.rank], array, op)
                assert_array_equal(array, expected)

    on_ranks(3, body)


@pytest.mark.parametrize("algorithm", ["ring", "halving-doubling", "tree", "direct", "pairwise"])
def test_every_operation_takes_an_algorithm(on_ranks, algorithm):
    everyone = np.stack([own(rank) for rank in range(3)])

    def body(comm):
        mine, whole, part = everyone[comm.rank], np.zeros_like(everyone), np.zeros(6, "float32")
        comm.reduce(mine, part, root=2, algorithm=algorithm)
        comm.broadcast(part, 2, algorithm=algorithm)
        assert_array_equal(part, everyone.sum(axis=0))
        comm.gather(mine, whole, 1, algorithm=algorithm)
        comm.scatter(whole, part, 1, algorithm=algorithm)
        assert_array_equal(part, mine)
        if algorithm == "tree":
            with pytest.raises(sennit.InputError, match="all-to-all has no tree algorithm"):
                comm.all_to_all(mine, part, algorithm=algorithm)
        else:
            comm.all_to_all(mine, part, algorithm=algorithm)
            assert_array_equal(part, everyone.reshape(3, 3, 2)[:, comm.rank].ravel())

    on_ranks(3, body)


@pytest.mark.parametrize("dtype", ["float32", "bool", "complex128", ">i4", "datetime64[s]"])
def test_any_type_can_be_moved(on_ranks, dtype):
    everyone = np.arange(18).reshape(3, 3, 2).astype(dtype)

    def body(comm):
        mine, whole, part = everyone[comm.rank], np.empty_like(everyone), np.empty(2, dtype)
        comm.all_gather(mine, whole)
        assert_array_equal(whole, everyone)
        comm.all_to_all(mine, whole[0])
        assert_array_equal(whole[0], everyone[:, comm.rank])
        comm.gather(mine, whole if comm.rank == 2 else None, root=2)
        assert comm.rank != 2 or (whole == everyone).all()
        comm.scatter(mine if comm.rank == 1 else None, part, root=1)
        assert_array_equal(part, everyone[1, comm.rank])
        comm.broadcast(part, root=2)
        assert_array_equal(part, everyone[1, 2])
        comm.all_to_all_v(mine, [1, 0, 2], whole, [[1] * 3, [0] * 3, [2] * 3][comm.rank])
        expected = [everyone[:, 0, 0], [], everyone.reshape(3, 6)[:, 1:3].ravel()][comm.rank]
        assert list(whole.ravel()[: len(expected)]) == list(expected)

    on_ranks(3, body)


def test_a_view_is_reduced_where_it_lies(on_ranks):
    def body(comm):
        for array in (np.zeros((3, 20_000), "float32"), comm.zeros((3, 20_000))):
            array += 1
            comm.all_reduce(array[1])
            comm.all_reduce(array[:0])
            assert_array_equal(array.mean(axis=1), [1, 2, 1])
        return array

    # The communicator's own memory outlives it.
    assert on_ranks(2, body)[0].sum() == 4 * 20_000


def test_a_request_keeps_its_arrays_alive_and_no_longer(on_ranks):
    posted = threading.Event()

    def body(comm):
        send, recv = own(comm.rank, count=100_000), np.empty(100_000, "float32")
        watched = weakref.ref(send)
        if comm.rank == 1:
            posted.wait()
        request = comm.all_reduce(send, recv, wait=False)
        del send
        if comm.rank == 0:
            gc.collect()
            assert watched() is not None and not request.done()
            with pytest.raises(TimeoutError):
                request.wait(timeout=0.01)
            for timeout in (float("nan"), "1s"):
                with pytest.raises(sennit.InputError, match="write a number of seconds"):
                    request.wait(timeout)
            posted.set()
        request.wait()
        assert watched() is None and request.done()
        assert_array_equal(recv, own(0, count=100_000) + own(1, count=100_000))

    on_ranks(2, body)


def test_error_feedback_keeps_a_running_total_of_fp8_sums_true(on_ranks):
    values = np.random.default_rng(1).normal(size=(2, 1000)).astype("float32")

    def body(comm):
        errors = []
        for feedback in (None, np.zeros(1000, "float32")):
            total, result = np.zeros(1000), np.empty(1000, "float32")
            for _ in range(50):
                comm.all_reduce(values[comm.rank], result, precision="fp8", error_feedback=feedback)
                total += result
            errors.append(
                np.linalg.norm(total / 50 - values.sum(0)) / np.linalg.norm(values.sum(0))
            )
        return errors

    plain, fed_back = on_ranks(2, body)[0]
    assert 0.02 < plain < 0.05
    assert fed_back < plain / 10


def test_dynamic_counts_are_read_when_the_operation_runs(on_ranks):
    def body(comm):
        counts, arrived = np.array([comm.rank, 1]), np.empty(2, "int64")
        send, recv = own(comm.rank), np.zeros(4, "float32")
        comm.all_reduce(counts, wait=False)
        comm.all_to_all_v_dynamic(send, counts, recv, arrived, wait=False).wait()
        assert list(arrived) == [[1, 1], [2, 2]][comm.rank]
        assert list(recv) == [[1, 2, 0, 0], [2, 3, 3, 4]][comm.rank]
        with pytest.raises(sennit.CommError, match="recv_capacity is 4") as caught:
            comm.all_to_all_v_dynamic(send, counts + 1, recv, arrived)
        assert caught.value.status == "capacity-exceeded"
        comm.barrier()

    on_ranks(2, body)


def test_a_router_gives_each_token_the_weighted_sum_of_its_experts(on_ranks):
    def body(comm):
        router = sennit.Router(
            comm, experts_per_rank=2, top_k=2, hidden=3, token_capacity=8, row_capacity=24
        )
        random, count = np.random.default_rng(comm.rank), [5, 0, 7][comm.rank]
        tokens = random.random((count, 3), "float32")
        experts, weights = random.integers(6, size=(count, 2)), random.random((count, 2), "float32")
        rows, row_counts = np.zeros((24, 3), "float32"), np.empty(2, "int64")
        router.dispatch(tokens, experts, rows, row_counts)
        # Expert e multiplies by e.
        rows[: row_counts.sum()] *= np.repeat(2 * comm.rank + np.arange(2), row_counts)[:, None]
        result = np.empty_like(tokens)
        with pytest.raises(sennit.InputError, match="tokens has 27 elements"):
            router.combine(rows, np.empty((9, 3), "float32"))
        router.combine(rows, result, weights)
        assert_allclose(result, tokens * (experts * weights).sum(1, keepdims=True), rtol=1e-5)

    on_ranks(3, body)


def test_messages_are_matched_by_tag_and_from_any_rank(on_ranks):
    def body(comm):
        if comm.rank > 0:
            comm.send(np.full(100_000, comm.rank), 0, tag=1, wait=False)
            comm.send(np.array([-comm.rank]), 0, tag=2)
            return
        short, long = np.empty(1, "int64"), np.empty(100_000, "int64")
        for peer in (2, 1):
            comm.recv(short, peer, tag=2)
            assert short == -peer
        sources = [(comm.recv(long, tag=1).source, long.mean()) for _ in range(2)]
        assert sorted(sources) == [(1, 1), (2, 2)]

    on_ranks(3, body)


def test_closing_lets_a_receive_take_a_message_that_has_come(on_ranks):
    sent = threading.Event()

    def body(comm):
        array = np.array([comm.rank])
        if comm.rank == 1:
            comm.send(array, 0)
            return sent.set()
        sent.wait()
        request = comm.recv(array, 1, wait=False)
        comm.close()
        return request.source, array[0]

    assert on_ranks(2, body)[0] == (1, 1)


def test_split_orders_by_key_and_leaves_out_no_color(on_ranks):
    def body(comm):
        part = comm.split(None if comm.rank == 1 else 0, key=-comm.rank)
        if part is None:
            return None
        with part:
            ranks = np.empty(2, "int64")
            part.all_gather(np.array([comm.rank]), ranks)
            return list(ranks)

    assert on_ranks(3, body) == [[2, 0], None, [2, 0]]


def test_shrink_leaves_out_ranks_that_are_named_or_gone(on_ranks):
    def body(comm):
        if comm.rank in (0, 2):
            return None
        with comm.shrink([2]) as survivors:
            ranks = np.empty(2, "int64")
            survivors.all_gather(np.array([comm.rank]), ranks)
            return list(ranks)

    assert on_ranks(4, body) == [None, [1, 3], None, [1, 3]]


def test_paths_count_what_crossed_the_network(on_ranks, transport):
    def body(comm):
        comm.broadcast(np.zeros(50_000, "uint8"))
        return sum(path["bytes_sent"] for path in comm.paths())

    sent = on_ranks(2, body)[0]
    assert sent >= 50_000 if transport == "mrc" else sent == 0


def test_ranks_meet_through_any_store_and_hear_what_it_raises():
    class Store(dict):
        set = dict.__setitem__

    class Broken(Store):
        def get(self, key):
            raise KeyError("the store is down")

    def rank_main(rank, store):
        with sennit.Communicator(rank, 2, store=store, timeout=30) as comm:
            comm.all_reduce(array := np.array([rank + 1]))
            return array[0]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(rank_main, range(2), [Store()] * 2)) == [3, 3]
    with pytest.raises(KeyError, match="the store is down"):
        rank_main(0, Broken())
