"""Tile programs that name their threads: indices, barriers, shuffles, atomics, loops of their own, messages."""

import numpy as np
import pytest

import anywarp as aw
import anywarp.tile.language as T
from anywarp import tile


@T.macro
def collatz_step(number: T.Ref):
    number = T.if_then_else(number % 2 == 0, number // 2, 3 * number + 1)


def collatz_steps(number):
    steps = 0
    while number != 1:
        number, steps = number // 2 if number % 2 == 0 else 3 * number + 1, steps + 1
    return steps


@tile.jit
def threads_apart(x, totals):
    """48 threads, so the last warp has spare lanes on every card."""
    x: T.Tensor((2, 48, 8), T.int32)
    totals: T.Tensor((3,), T.int32)
    out = T.empty((2, 6, 48), T.int32)
    with T.Kernel(2, threads=(16, 3)) as block:
        col, row = T.get_thread_binding(0), T.get_thread_binding(1)
        thread = row * 16 + col
        own, shown = T.alloc_local(8, T.int32), T.alloc_shared(48, T.int32)
        for i in T.vectorized(8):
            own[i] = x[block, thread, i]
        T.atomic_add(totals[0], 1)
        out[block, 0, thread] = T.atomic_add(totals[1], 1, return_prev=True)

        number, steps = T.alloc_var(T.int32, own[0]), T.alloc_var(T.int32)
        while number != 1:
            collatz_step(number)
            steps += 1
        out[block, 1, thread] = steps

        odd_sum = T.alloc_var(T.int32)
        for i in T.serial(8):
            if own[i] > 40:
                break
            if own[i] % 2 == 0:
                continue
            odd_sum += own[i]
        out[block, 2, thread] = odd_sum

        shown[thread] = own[1]
        out[block, 3, thread] = shown[47 - thread]
        if row == 0:  # a scan by some of the threads, whose barriers are in the branch
            for step in T.serial(4):
                earlier = T.if_then_else(col >= 1 << step, shown[col - (1 << step)], 0)
                T.sync_threads(1, 16)
                shown[col] += earlier
        out[block, 4, thread] = shown[thread]
        out[block, 5, thread] = T.syncthreads_count(own[2] > 25)
        if thread == 47:
            T.atomic_max(totals[2], own[3])
    return out


def test_indices_barriers_atomics_and_loops_of_single_threads(device):
    x = np.random.default_rng(0).integers(1, 50, (2, 48, 8)).astype(np.int32)
    totals = aw.zeros(3, "int32")
    tickets, steps, odd_sums, mirrored, scanned, counts = threads_apart(aw.asarray(x), totals).get().transpose(1, 0, 2)
    assert totals.tolist() == [96, 96, x[:, 47, 3].max()]
    assert sorted(tickets.ravel()) == list(range(96))
    np.testing.assert_array_equal(steps, np.vectorize(collatz_steps)(x[..., 0]))
    np.testing.assert_array_equal(odd_sums, (x * (x % 2) * ((x > 40).cumsum(-1) == 0)).sum(-1))
    np.testing.assert_array_equal(mirrored, x[:, ::-1, 1])
    np.testing.assert_array_equal(scanned, np.hstack([x[:, :16, 1].cumsum(1), x[:, 16:, 1]]))
    np.testing.assert_array_equal(counts.T, np.tile((x[..., 2] > 25).sum(1), (48, 1)))
    assert "load_wide<4>(&x[" in threads_apart.compile().get_kernel_source()


@tile.jit
def warps_apart(x):
    x: T.Tensor((7, 32), T.float32)
    out, sums, filled = T.empty((9, 96), T.float32), T.empty(7, T.float32), T.empty((4, 8), T.float32)
    with T.Kernel(1, threads=96):
        thread, lane, warp = T.get_thread_binding(), T.get_lane_idx(), T.get_warp_idx()
        value = x[warp, lane]
        out[0, thread] = T.shfl_xor(value, 5)
        out[1, thread] = T.shfl_down(value, 3, width=8)
        out[2, thread] = T.shfl_up(value, 2)
        out[3, thread] = T.shfl_sync(value, 7 - warp)
        out[4, thread] = T.warp_reduce_max(value)
        out[5, thread] = 0
        if lane % 2 == 0:
            out[5, thread] = T.popcount(T.ballot_sync(value > 0, 0x55555555))
        out[6, thread] = T.any_sync(thread == 40) + 2 * T.all_sync(thread != 70)
        out[7, thread] = T.popcount(T.match_any_sync(lane % 5))
        reduced = T.alloc_local(1, T.float32)
        with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", None):
            T.tvm_thread_allreduce(1, value, True, reduced[0], thread)
        out[8, thread] = reduced[0]
        for row in T.serial(warp, 7, 3):  # the first warp has one turn more
            total = T.warp_reduce_sum(x[row, lane])
            if lane == 0:
                sums[row] = total
        T.clear(filled)
        for turn in T.serial(4):  # the threads agree, but the compiler cannot know that
            if T.shfl_sync(turn, 0) == 2:
                break
            T.fill(filled[turn, :], 1)
    return out, sums, filled


def test_shuffles_and_votes_in_warps_of_32(device):
    x = np.random.default_rng(1).integers(-9, 10, (7, 32)).astype(np.float32)
    out, sums, filled = (one.get() for one in warps_apart(aw.asarray(x)))
    own, lane, warp = x[:3], np.arange(32), np.arange(3)[:, None]
    expected = [
        own[:, lane ^ 5],
        own[:, np.where(lane % 8 < 5, lane + 3, lane)],
        own[:, np.where(lane >= 2, lane - 2, lane)],
        own[warp, 7 - warp],
        own.max(1, keepdims=True),
        (own[:, ::2] > 0).sum(1, keepdims=True) * (lane % 2 == 0),
        [[2], [3], [0]],
        np.where(lane % 5 < 2, 7, 6),
        own.sum(),
    ]
    np.testing.assert_array_equal(out.reshape(9, 3, 32), [np.broadcast_to(one, (3, 32)) for one in expected])
    np.testing.assert_array_equal(sums, x.sum(1))
    assert filled.sum(1).tolist() == [8, 8, 0, 0]


@tile.jit
def reporting(x, halves, peak, wide, least):
    n = T.dynamic("n")
    x: T.Tensor((n,), T.float32)
    halves: T.Tensor((3,), T.float16)
    peak: T.Tensor((1,), T.float32)
    wide: T.Tensor((1,), T.int64)
    least: T.float32
    assert n % 2 == 0, "n is even"
    with T.Kernel(1, threads=2):
        thread, pair = T.get_thread_binding(), T.alloc_fragment(2, T.float32)
        T.copy(x[-2], pair)
        T.print(pair, "last")
        T.print(thread - 1, "before")
        T.device_assert(x[thread] >= least, "too small")
        for i in T.Parallel(n):
            T.atomic_add(halves[i % 3], x[i])
            T.atomic_max(peak[0], x[i])
            T.atomic_add(wide[0], T.int64(1) << 31, memory_order="release")


def test_messages_assertions_and_atomics_of_other_types(device, capsys):
    x = np.arange(1030, dtype=np.float32) % 4 - 1.5
    halves, peak, wide = aw.zeros(3, "float16"), aw.full(1, -9, "float32"), aw.zeros(1, "int64")
    reporting(aw.asarray(x), halves, peak, wide, -2)
    assert halves.tolist() == [x[first::3].sum() for first in range(3)]
    assert (peak.item(), wide.item()) == (1.5, 1030 << 31)
    assert capsys.readouterr().out.splitlines() == [
        "block 0, thread 0: last pair[0] -1.5",
        "block 0, thread 0: last pair[1] -0.5",
        "block 0, thread 0: before -1",
        "block 0, thread 1: before 0",
    ]
    with pytest.raises(AssertionError, match=r"test_tile_threads.py:\d+: too small"):
        reporting(aw.asarray(x), halves, peak, wide, -1)
    with pytest.raises(AssertionError, match="n is even"):
        reporting(aw.asarray(x[:3]), halves, peak, wide, -2)
