"""Tile programs that share memory among tiles, views and launches, or need more than a card has; reducers and scans."""

import logging

import numpy as np
import pytest

import anywarp as aw
import anywarp.tile.language as T
from anywarp import tile
from anywarp.kernels.loading import target_of
from support.devices import CARD, on_card


def integers(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


@tile.jit
def in_three_launches(x, offsets):
    n = T.dynamic("n")
    x: T.Tensor((2 * n, 40), T.float32)
    offsets: T.Tensor((n + 1,), T.int32)
    doubled = T.alloc_global((2 * n, 40), T.float32)
    mirrored, padded = T.empty((2 * n, 40)), T.empty((2 * n, 40))
    with T.Kernel(3, threads=64) as block:
        part = T.alloc_fragment((4, 16), T.float32)
        for down, across in T.Persistent([T.ceildiv(2 * n, 4), 3], 3, block, group_size=2):
            T.copy(x[down * 4, across * 16], part)
            for i, j in T.Parallel(4, 16):
                doubled[down * 4 + i, across * 16 + j] = 2 * part[i, j]
        first = block * 14
        T.sync_grid()
        for i, j in T.Parallel(2 * n, 14):
            mirrored[i, first + j] = doubled[2 * n - 1 - i, 39 - first - j]
    with T.Kernel(n) as row:
        T.annotate_safe_value({mirrored: -7})
        flat = T.reshape(padded, (n, 80))
        T.fill(flat[row, : offsets[row + 1]], 0)
        for j in T.Parallel(80 - offsets[row + 1]):
            flat[row, offsets[row + 1] + j] = mirrored[row, j]
    return mirrored, padded


def test_several_launches_with_scratch_persistent_blocks_and_dynamic_extents(device):
    x, offsets = integers(10, 40), np.array([0, 0, 3, 17, 60, 80], np.int32)
    mirrored, padded = in_three_launches(aw.asarray(x), aw.asarray(offsets))
    expected = 2 * x[::-1, ::-1]
    np.testing.assert_array_equal(mirrored.get(), expected)
    rows = [[*[0] * zeros, *row, *[-7] * 40][:80] for zeros, row in zip(offsets[1:], expected, strict=False)]
    np.testing.assert_array_equal(padded.get().reshape(5, 80), rows)


@tile.jit
def views_and_reducers(x, image):
    x: T.Tensor((32, 48), T.float16)
    image: T.Tensor((1, 5, 5, 4), T.float16)
    product, words, turned = T.empty((2, 16, 32)), T.empty((32, 24), T.uint32), T.empty((32, 48), T.float16)
    middle, scans, folded, patches = T.empty((32, 12)), T.empty((2, 32, 48)), T.empty((3, 48)), T.empty((16, 48))
    with T.Kernel(1):
        T.annotate_layout({turned: T.Layout((32, 48), lambda i, j: [j // 8, i, j % 8])})
        shown, viewed = T.alloc_shared((32, 48), T.float16), T.alloc_shared((32, 48), T.float16)
        held, sums = T.alloc_fragment((32, 48), T.float32), T.alloc_fragment((32, 32), T.float32)
        T.copy(x, shown)
        T.gemm(shown[:, 16:], shown[:, :32], sums, transpose_B=True, clear_accum=True)
        T.copy(T.reshape(sums, (2, 16, 32)), product)
        T.copy(shown, viewed)
        T.copy(T.view(viewed, (32, 24), T.uint32), words)
        T.copy(shown, turned)
        T.copy(shown, held)
        T.reduce_max(T.reshape(held, (32, 4, 12)), middle, dim=1)
        T.cumsum(held, scans[0, :, :], dim=1)
        T.cummax(shown, scans[1, :, :], dim=0, reverse=True)
        by_column, by_remainder = T.alloc_reducer(48, T.float32), T.alloc_reducer(48, T.float32, "max")
        too_short = T.alloc_fragment(2, T.float32)
        T.reducer_init(by_column, 100)
        T.reducer_init(by_remainder)
        for i, j in T.Parallel(32, 48):
            if i > 0:
                by_column[j] += held[i, j]
            T.reducer_update(by_remainder[(i + j) % 48], held[i, j] + i)
        T.finalize_reducer(by_column, folded[0, :])
        T.finalize_reducer(by_remainder, folded[1, :])
        for j in T.Parallel(48):
            too_short[j] = T.any_of(x[0:2, j]) + 2 * T.all_of(x[0:2, j])
        for j in T.Parallel(48):
            folded[2, j] = too_short[j]
        T.im2col(image, patches, 0, 0, 3, 2, 1, 1)
    return product, words, turned, middle, scans, folded, patches


def test_views_slices_layouts_scans_and_reducers(device):
    x, image = integers(32, 48, dtype="float16"), integers(1, 5, 5, 4, dtype="float16")
    results = views_and_reducers(aw.asarray(x), aw.asarray(image))
    product, words, turned, middle, scans, folded, patches = (one.get() for one in results)
    np.testing.assert_array_equal(product.reshape(32, 32), x[:, 16:] @ x[:, :32].T)
    np.testing.assert_array_equal(words, x.view(np.uint32))
    np.testing.assert_array_equal(turned.reshape(6, 32, 8), x.reshape(32, 6, 8).transpose(1, 0, 2))
    np.testing.assert_array_equal(middle, x.reshape(32, 4, 12).max(1))
    np.testing.assert_array_equal(scans, [x.cumsum(1), np.maximum.accumulate(x[::-1])[::-1]])
    by_remainder = np.max([np.roll(row + i, i) for i, row in enumerate(x)], 0)
    np.testing.assert_array_equal(folded, [100 + x[1:].sum(0), by_remainder, x[:2].any(0) + 2 * x[:2].all(0)])
    framed, expected = np.pad(image[0], ((1, 1), (1, 1), (0, 0))), np.zeros((16, 48))
    expected[:9, :36] = [framed[y : y + 3, x : x + 3].ravel() for y in (0, 2, 4) for x in (0, 2, 4)]
    np.testing.assert_array_equal(patches, expected)


@tile.jit
def in_turns(x, rows):
    """Each tile takes 40% of the shared memory. The first lives across the turns, and the others within one."""
    x: T.Tensor((rows, 64), T.float32)
    out = T.empty((rows, 64), T.float32)
    with T.Kernel(1, threads=256):
        kept, first, second = (T.alloc_shared((rows, 64), T.float32) for _ in range(3))
        for turn in T.serial(2):
            if turn == 0:
                T.clear(kept)
            T.copy(x, first)
            for i, j in T.Parallel(rows, 64):
                kept[i, j] += first[rows - 1 - i, j]
            for i, j in T.Parallel(rows, 64):
                second[i, j] = kept[i, j] * 2
            for i, j in T.Parallel(rows, 64):
                kept[i, j] += second[i, 63 - j]
        T.copy(kept, out)
    return out


def test_tiles_that_are_never_alive_together_share_memory(device):
    x = integers(int(0.4 * target_of(device).shared_bytes) // 256, 64)
    expected = np.zeros_like(x)
    for _ in range(2):
        expected += x[::-1]
        expected += 2 * expected[:, ::-1]
    np.testing.assert_array_equal(in_turns(aw.asarray(x), len(x)).get(), expected)
    assert not in_turns.compile(rows=len(x)).sources(device)[0].overflow


def test_a_tile_without_room_overflows_into_global_memory(device, caplog, monkeypatch):
    depth = target_of(device).shared_bytes // 160 // 64 * 64 + 64

    @tile.jit
    def deep(a, b):
        a: T.Tensor((3, 16, depth), T.float16)
        b: T.Tensor((2, depth, 64), T.float16)
        c = T.empty((3, 2, 16, 64), T.float32)
        with T.Kernel(3, 2) as (i, j):
            left, right = T.alloc_shared((16, depth), T.float16), T.alloc_shared((depth, 64), T.float16)
            sums = T.alloc_fragment((16, 64), T.float32)
            T.copy(a[i, 0, 0], left)
            T.copy(b[j, 0, 0], right)
            T.gemm(left, right, sums, clear_accum=True)
            T.copy(sums, c[i, j, 0, 0])
        return c

    monkeypatch.setattr("anywarp.tile._kernel._MOST_WORKSPACE_BYTES", 4 * 128 * depth)  # four blocks at a time
    a, b = integers(3, 16, depth), integers(2, depth, 64)
    with caplog.at_level(logging.WARNING, "anywarp"):
        c = deep(aw.asarray(a).astype("float16"), aw.asarray(b).astype("float16"))
    np.testing.assert_array_equal(c.get(), a[:, None] @ b)
    assert "has no room for right" in caplog.text


@pytest.mark.parametrize("place", ["sim:sm_90", on_card(CARD)])
def test_operands_of_groups_that_come_from_bytes_and_share_memory(place):
    @tile.jit
    def widened(a, b):
        a: T.Tensor((64, 128), T.int8)
        b: T.Tensor((128, 128), T.int8)
        c = T.empty((64, 128), T.float32)
        with T.Kernel(1):
            left, right = T.alloc_shared((64, 128), T.float16), T.alloc_shared((128, 128), T.float16)
            sums, large = T.alloc_fragment((64, 128), T.float32), T.alloc_shared((400, 128), T.float32)
            T.copy(a, left)
            T.copy(b, right)
            T.gemm(left, right, sums, clear_accum=True)
            T.copy(sums, large[0, 0])
            T.copy(large[0, 0], c)
        return c

    a, b = integers(64, 128, dtype="int8"), integers(128, 128, dtype="int8")
    with aw.Device(place):
        np.testing.assert_array_equal(widened(aw.asarray(a), aw.asarray(b)).get(), a.astype(int) @ b)
    assert "aligned_tile" in widened.compile().get_kernel_source("sm_90")


def test_the_tuner_keeps_its_choice_on_disk(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr("anywarp.tile._tuning_cache._path", lambda key: tmp_path / "tuning" / f"{hash(key)}.json")
    timed = []

    def fixed_times(profiler, *_, **__):
        timed.append(profiler.kernel.program.launches[0].threads)
        return {32: 3.0, 64: 1.0, 96: 2.0}[timed[-1]]

    monkeypatch.setattr(tile.Profiler, "do_bench", fixed_times)

    def tune(value):
        """As a new process would."""

        @tile.autotune([{"threads": threads} for threads in (32, 64, 96)])
        @tile.jit
        def filled(threads):
            out = T.empty(8)
            with T.Kernel(1, threads=threads):
                T.fill(out, value)
            return out

        timed.clear()
        kernel = filled.compile()
        assert (kernel.config, kernel.latency) == ({"threads": 64}, 1.0)
        return len(timed)

    assert [tune(1), tune(1), tune(2), tune(2)] == [3, 0, 3, 0]  # another value is another kernel
    for damage in ("{", "[]", '{"config": 7, "source": "", "latency": 1, "ref_latency": null}'):
        next(tmp_path.glob("tuning/*.json")).write_text(damage)
        assert [tune(2), tune(2)] == [3, 0]


@pytest.mark.parametrize("target", ["sim:gfx942", None])
def test_tensors_on_the_host_go_to_a_simulated_card(cpu, target):
    @tile.jit(target=target)
    def increment(x, y):
        x: T.Tensor((8,), T.float32)
        y: T.Tensor((8,), T.float32)
        with T.Kernel(1):
            for i in T.Parallel(8):
                x[i] += 1
            for i in T.Parallel(8):
                y[i] *= 2

    x = np.arange(8, dtype=np.float32)
    with aw.Device("cpu" if target else "sim:gfx942"):
        increment(x, x)
    assert (x.tolist(), increment.compile().device.id) == (list(range(2, 18, 2)), "sim:gfx942")
