"""Products that run while their threads go on, and the shortcuts around products.

The simulator lets a product take effect only when it is awaited, so a missing wait gives a wrong result.
"""

import runpy
from pathlib import Path

import numpy as np
import pytest

import anywarp as aw
import anywarp.tile.language as T
from anywarp import tile
from anywarp.kernels.loading import target_of
from anywarp.tile.planning import coarsening
from anywarp.tile.writing.source import write_source
from support.devices import CARD, FULL, on_card

attention = runpy.run_path(str(Path(__file__).parents[3] / "examples/tile_attention.py"))["attention"]


@pytest.fixture(params=["sim:sm_90", on_card(CARD)])
def hopper(request):
    with aw.Device(request.param):
        yield


def integers(*shape, dtype="float16"):
    """Their products are exact, so a result must be too."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def cases(always, in_full):
    return always + in_full * FULL


@pytest.mark.parametrize(
    ("queries", "keys", "width", "threads", "stages"),
    cases(
        [(128, 64, 96, 256, 2)],
        [(64, 64, 64, 128, 3), (128, 64, 32, 128, 1), (128, 128, 128, 128, 1), (64, 16, 256, 128, 4)],
    ),
)
def test_the_sum_over_values_runs_beside_the_next_softmax(hopper, queries, keys, width, threads, stages):
    given = np.random.default_rng(0).standard_normal((3, 2, 3 * keys + 40, width)).astype(np.float16)
    arrays, settings = aw.asarray(given), {"queries": queries, "keys": keys, "threads": threads, "stages": stages}
    q, k, v = given.astype(np.float32)
    weights = np.tril(np.exp(q @ k.transpose(0, 2, 1) / width**0.5))
    expected = weights / weights.sum(axis=2, keepdims=True) @ v
    np.testing.assert_allclose(attention(*arrays, **settings).get(), expected, atol=3e-3)
    source = attention.compile(*arrays, **settings).get_kernel_source("sm_90")
    assert source.count("start_chained") == 1 + ("256 threads" in source)  # small blocks hide each other's waits
    assert ("GroupUnit::meet" in source) == ("256 threads" in source)


@tile.jit
def running_product(a, b, turns, rows, cols, depth, threads, flip_b, stages):
    """Block i sums its first turns[i] steps."""
    m, k, n = T.const("m, k, n")
    a: T.Tensor((m, k), T.float16)
    b: T.Tensor((n, k) if flip_b else (k, n), T.float16)
    turns: T.Tensor(4, T.int32)
    out = T.empty((4, m, n), T.float16)
    with T.Kernel(4, threads=threads) as block:
        left = T.alloc_shared((rows, depth), T.float16)
        right = T.alloc_shared((cols, depth) if flip_b else (depth, cols), T.float16)
        sums = T.alloc_fragment((rows, cols), T.float32)
        T.clear(sums)
        for step in T.Pipelined(turns[block], num_stages=stages):
            T.copy(a[0, step * depth], left)
            T.copy(b[0, step * depth] if flip_b else b[step * depth, 0], right)
            T.gemm(left, right, sums, transpose_B=flip_b)
        T.copy(sums, out[block, 0, 0])
    return out


@pytest.mark.parametrize(
    ("rows", "cols", "depth", "threads", "flip_b", "stages"),
    cases(
        [(128, 256, 32, 128, False, 3), (64, 112, 32, 128, True, 1)],
        [
            (64, 96, 32, 128, False, 2),
            (64, 64, 64, 256, True, 4),
            (128, 192, 64, 256, False, 2),
            (64, 384, 32, 256, False, 2),
        ],
    ),
)
def test_a_product_goes_on_into_the_next_turn(hopper, rows, cols, depth, threads, flip_b, stages):
    a, b, turns = integers(rows - 3, 6 * depth), integers(6 * depth, cols - 8), np.array([0, 1, 2, 6], np.int32)
    given = (*map(aw.asarray, (a, b.T if flip_b else b, turns)), rows, cols, depth, threads, flip_b, stages)
    np.testing.assert_array_equal(running_product(*given).get(), [a[:, : n * depth] @ b[: n * depth] for n in turns])
    source = running_product.compile(*given).get_kernel_source("sm_90")
    assert ("GroupUnit::await<1>" in source) == (rows * cols >= 128 * 192)  # then a core has only one block
    assert "out_staged" in source
    assert ("256 threads" in source) == (threads == 256 or rows * cols == 128 * 256)  # 256 sums would spill


@tile.jit
def biased_product(a, b, bias, flip_b=False, extra=lambda across, step, j: 0):
    m, k, n = T.const("m, k, n")
    a: T.Tensor((m, k), T.float16)
    b: T.Tensor((n, k) if flip_b else (k, n), T.float16)
    bias: T.Tensor(n, T.float16)
    out = T.empty((m, n), T.float16)
    with T.Kernel(T.ceildiv(m, 128), T.ceildiv(n, 128)) as (down, across):
        left, right = (
            T.alloc_shared((128, 32), T.float16),
            T.alloc_shared((128, 32) if flip_b else (32, 128), T.float16),
        )
        sums = T.alloc_fragment((128, 128), T.float32)
        T.clear(sums)
        for step in T.Pipelined(T.ceildiv(k, 32), num_stages=3):
            T.copy(a[down * 128, step * 32 + extra(across, step, 0)], left)
            T.copy(b[across * 128, step * 32] if flip_b else b[step * 32, across * 128], right)
            T.gemm(left, right, sums, transpose_B=flip_b)
        for i, j in T.Parallel(128, 128):
            own = bias[across * 128 + j + extra(0, 0, j)]
            out[down * 128 + i, across * 128 + j] = T.max(sums[i, j], own)
    return out


@pytest.mark.parametrize(("k", "flip_b"), cases([(120, False)], [(128, True), (96, False)]))
def test_two_blocks_of_a_large_product_become_one(hopper, monkeypatch, k, flip_b):
    monkeypatch.setattr(coarsening, "_LEAST_TERMS", 0)
    monkeypatch.setattr(coarsening, "_LEAST_BUSY", 0)
    a, b, bias = integers(130, k), integers(k, 392), integers(392)
    given = *map(aw.asarray, (a, b.T if flip_b else b, bias)), flip_b
    np.testing.assert_array_equal(biased_product(*given).get(), np.maximum(a @ b, bias))
    assert biased_product.compile(*given).sources("sm_90")[0].grid == [2, 2]


@pytest.mark.parametrize(
    ("change", "depth"),
    [
        ({}, 64),
        ({"k": 4096 + 32}, 32),  # an odd number of turns
        ({"extra": lambda across, step, j: step * 32}, 32),  # which skip columns
        ({"extra": lambda across, step, j: across * 32}, None),  # each block has a left operand of its own
        ({"extra": lambda across, step, j: j % 3}, None),  # the place in the tile counts
        ({"n": 4096 + 128}, None),
        ({"k": 256}, None),
        ({"m": 128 * 9}, None),  # the second wave would be nearly empty
    ],
)
def test_blocks_and_turns_are_merged_only_where_that_is_right_and_pays(change, depth):
    program = biased_product.compile(**{"m": 4096, "k": 4096, "n": 4096} | change).program
    written = write_source(program, program.launches[0], target_of("sm_90")._replace(cores=132), {})
    assert (f"128, 256, {depth}, " in written.source.text, written.grid) == (bool(depth), depth and [32, 16])


def test_products_that_share_sums_and_pass_a_tile_on(hopper):
    """The shape of latent attention: two groups side by side, and weights that go through shared memory."""

    @tile.jit
    def twice(q, kv, extra):
        q: T.Tensor((64, 160), T.bfloat16)
        kv: T.Tensor((96, 128), T.bfloat16)
        extra: T.Tensor((96, 32), T.bfloat16)
        out = T.empty((64, 128), T.float32)
        with T.Kernel(1, threads=256):
            wide, narrow, weights = (T.alloc_shared((64, n), T.bfloat16) for n in (128, 32, 32))
            keys, more = T.alloc_shared((32, 128), T.bfloat16), T.alloc_shared((32, 32), T.bfloat16)
            scores, mixed = T.alloc_fragment((64, 32), T.float32), T.alloc_fragment((64, 128), T.float32)
            T.copy(q[0, 0], wide)
            T.copy(q[0, 128], narrow)
            T.clear(mixed)
            for step in T.Pipelined(3, num_stages=2):
                T.copy(kv[step * 32, 0], keys)
                T.copy(extra[step * 32, 0], more)
                T.gemm(wide, keys, scores, transpose_B=True, clear_accum=True)
                T.gemm(narrow, more, scores, transpose_B=True)
                T.copy(scores, weights)
                T.gemm(weights, keys, mixed)
            T.copy(mixed, out)
        return out

    q, kv, extra = (integers(*shape, dtype="float32") for shape in ((64, 160), (96, 128), (96, 32)))
    result = twice(*(aw.asarray(one).astype("bfloat16") for one in (q, kv, extra)))
    np.testing.assert_array_equal(result.get(), q @ np.hstack([kv, extra]).T @ kv)
    assert twice.compile().get_kernel_source("sm_90").count("start_gemm") == 3


def test_pages_are_fetched_ahead_and_the_first_rows_of_sums_are_stored(hopper):
    @tile.jit
    def paged(a, pages, table):
        a: T.Tensor((64, 32), T.float16)
        pages: T.Tensor((5, 32, 32), T.float16)
        table: T.Tensor(4, T.int32)
        out = T.empty((5, 32), T.float32)
        with T.Kernel(1):
            left, right = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 32), T.float16)
            sums = T.alloc_fragment((64, 32), T.float32)
            T.copy(a, left)
            T.clear(sums)
            for step in T.Pipelined(4, num_stages=2):
                page = table[step]
                T.copy(pages[page, 0, 0], right)
                T.gemm(left, right, sums)
            T.copy(sums[:5, :], out)
        return out

    a, pages, table = integers(64, 32), integers(5, 32, 32), np.array([4, 0, 3, 3], np.int32)
    np.testing.assert_array_equal(paged(*map(aw.asarray, (a, pages, table))).get(), a[:5] @ pages[table].sum(axis=0))
    source = paged.compile().get_kernel_source("sm_90")
    assert "fetch(step + 1" in source
    assert "float sums[" in source


def test_a_thread_writes_a_long_run_into_a_permuted_operand(hopper):
    @tile.jit
    def widened(a):
        a: T.Tensor((64, 64), T.int8)
        out = T.empty((64, 64), T.float32)
        with T.Kernel(1, threads=128):
            left, sums = T.alloc_shared((64, 64), T.float16), T.alloc_fragment((64, 64), T.float32)
            thread = T.get_thread_binding()
            for i in T.vectorized(32):
                left[thread // 2, thread % 2 * 32 + i] = a[thread // 2, thread % 2 * 32 + i]
            T.gemm(left, left, sums, clear_accum=True)
            T.copy(sums, out)
        return out

    a = integers(64, 64, dtype="int8")
    np.testing.assert_array_equal(widened(aw.asarray(a)).get(), a.astype(int) @ a)


def test_masks_are_skipped_only_where_they_mask_nothing(cpu):
    masks = [
        lambda i, j: j <= i,
        lambda i, j: i > j - 1,
        lambda i, j: (i >= j) & (i < j + 9),
        lambda i, j: (2 * j < i) | (j >= 16),
        lambda i, j: (i % 5 != 0) | (j < 7),
    ]

    @tile.jit
    def masked():
        out = T.empty((len(masks), 2, 24, 24), T.float32)
        with T.Kernel(8, 12, threads=32) as (down, across):
            part = T.alloc_fragment((3, 2), T.float32)
            for number, mask in enumerate(masks):
                for side, arms in enumerate([(1, -T.infinity()), (-T.infinity(), 1)]):
                    for i, j in T.Parallel(3, 2):
                        part[i, j] = T.if_then_else(mask(down * 3 + i, across * 2 + j), *arms)
                    T.copy(part, out[number, side, down * 3, across * 2])
        return out

    holds = np.array([mask(*np.indices((24, 24))) for mask in masks])
    np.testing.assert_array_equal(masked().get(), np.where(np.stack([holds, ~holds], axis=1), 1, -np.inf))
    assert masked.compile().get_kernel_source().count("else {") == 9


def test_a_program_that_counts_its_threads_keeps_them():
    @tile.jit
    def counted():
        out = T.empty(1, T.int32)
        with T.Kernel(1, threads=512):
            out[0] = T.syncthreads_count(True)
        return out

    program, card = counted.compile().program, target_of("sm_80")
    with pytest.raises(tile.TileError, match="at most 256 threads"):
        write_source(program, program.launches[0], card._replace(fast_paths=()), {})
