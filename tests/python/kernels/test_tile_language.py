"""The words of the tile language against NumPy, and what it refuses."""

import inspect

import numpy as np
import pytest

import anywarp as aw
import anywarp.tile.language as T
from anywarp import tile
from anywarp.kernels.loading import target_of
from support.devices import CARD, on_card


def normal(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def product(m, n, k, dtype="float16", flip_a=False, flip_b=False, block=32, stages=2):
    """In TileLang's older form."""

    @T.prim_func
    def main(
        a: T.Tensor((k, m) if flip_a else (m, k), dtype),
        b: T.Buffer((n, k) if flip_b else (k, n), dtype),
        c: T.Tensor((m, n), "float32"),
    ):
        with T.Kernel(T.ceildiv(n, 64), T.ceildiv(m, block), threads=128) as (bx, by):
            left = T.alloc_shared((16, block) if flip_a else (block, 16), dtype)
            right = T.alloc_shared((64, 16) if flip_b else (16, 64), dtype)
            sums = T.alloc_fragment((block, 64), "float")
            T.clear(sums)
            for step in T.Pipelined(T.ceildiv(k, 16), num_stages=stages):
                T.copy(a[step * 16, by * block] if flip_a else a[by * block, step * 16], left)
                T.copy(b[bx * 64, step * 16] if flip_b else b[step * 16, bx * 64], right)
                T.gemm(left, right, sums, transpose_A=flip_a, transpose_B=flip_b)
            T.copy(sums, c[by * block, bx * 64])

    return main


@pytest.mark.parametrize(
    ("sizes", "dtype", "flip_a", "flip_b", "stages"),
    [
        ((40, 72, 88), "bfloat16", True, False, 4),
        ((33, 65, 17), "float16", True, True, 2),
        ((1, 8, 8), "float16", False, True, 3),
        ((35, 12, 20), "float32", False, False, 0),
    ],
)
def test_products_with_transposes_and_ragged_edges(device, sizes, dtype, flip_a, flip_b, stages):
    m, n, k = sizes
    a, b = aw.asarray(normal(m, k)).astype(dtype), aw.asarray(normal(k, n)).astype(dtype)
    kernel = tile.compile(product(m, n, k, dtype, flip_a, flip_b, stages=stages), out_idx=[2], target="cuda")
    expected = a.astype("float32").get() @ b.astype("float32").get()
    np.testing.assert_allclose(kernel(a.T if flip_a else a, b.T if flip_b else b).get(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("m", "n", "depth", "rows", "dtype", "flip_b"),
    [(19, 64, 32, 32, "float16", False), (37, 27, 16, 64, "bfloat16", True)],
)
def test_a_ragged_product_of_one_step(device, m, n, depth, rows, dtype, flip_b):
    """Only the branch that stores a row uses the product, which tempts a compiler to move the product there."""

    @tile.jit
    def one_step(a, b):
        a: T.Tensor((m, depth), dtype)
        b: T.Tensor((n, depth) if flip_b else (depth, n), dtype)
        c = T.empty((m, n), T.float32)
        with T.Kernel(T.ceildiv(n, 32), threads=128) as block:
            left = T.alloc_shared((rows, depth), dtype)
            right = T.alloc_shared((32, depth) if flip_b else (depth, 32), dtype)
            sums = T.alloc_fragment((rows, 32), T.float32)
            T.clear(sums)
            T.copy(a[0, 0], left)
            T.copy(b[block * 32, 0] if flip_b else b[0, block * 32], right)
            T.gemm(left, right, sums, transpose_B=flip_b)
            T.copy(sums, c[0, block * 32])
        return c

    # Without subnormal float16 numbers, which the matrix units of gfx90a take as zero.
    a, b = (aw.asarray(x * (abs(x) >= 2**-14)).astype(dtype) for x in (normal(m, depth), normal(depth, n)))
    expected = a.astype("float32").get() @ b.astype("float32").get()
    np.testing.assert_allclose(one_step(a, b.T if flip_b else b).get(), expected, atol=1e-4)


@pytest.mark.parametrize("place", ["sim:sm_90", on_card(CARD)])
@pytest.mark.parametrize(
    ("rows", "cols", "depth", "threads", "dtype", "flip_a", "flip_b"),
    [
        (128, 128, 32, 128, "float16", False, False),
        (64, 256, 128, 256, "bfloat16", True, True),
        (128, 256, 96, 256, "float16", False, True),
        (256, 128, 16, 256, "bfloat16", True, False),
    ],
)
def test_products_by_groups_of_warps(place, rows, cols, depth, threads, dtype, flip_a, flip_b):
    # The two deepest need 80 to 90 KB of shared memory, which most cards lack.
    if target_of(aw.Device(place)).shared_bytes < 96 << 10:
        depth = min(depth, 64)
    m, n, k = rows + 8, cols - 8, 2 * depth + 8

    @tile.jit
    def with_row_peaks(a, b):
        a: T.Tensor((k, m) if flip_a else (m, k), dtype)
        b: T.Tensor((n, k) if flip_b else (k, n), dtype)
        c, peaks = T.empty((m, n), T.float32), T.empty(m, T.float32)
        with T.Kernel(T.ceildiv(m, rows), threads=threads) as block:
            left = T.alloc_shared((depth, rows) if flip_a else (rows, depth), dtype)
            right = T.alloc_shared((cols, depth) if flip_b else (depth, cols), dtype)
            sums, peak = T.alloc_fragment((rows, cols), T.float32), T.alloc_fragment(rows, T.float32)
            T.clear(sums)
            for step in T.Pipelined(T.ceildiv(k, depth), num_stages=2):
                T.copy(a[step * depth, block * rows] if flip_a else a[block * rows, step * depth], left)
                T.copy(b[0, step * depth] if flip_b else b[step * depth, 0], right)
                T.gemm(left, right, sums, transpose_A=flip_a, transpose_B=flip_b)
            T.copy(sums, c[block * rows, 0])
            T.reduce_max(sums, peak, dim=1)
            T.copy(peak, peaks[block * rows])
        return c, peaks

    with aw.Device(place):
        a, b = aw.asarray(normal(m, k)).astype(dtype), aw.asarray(normal(k, n)).astype(dtype)
        operands = a.T if flip_a else a, b.T if flip_b else b
        c, peaks = with_row_peaks(*operands)
        expected = a.astype("float32").get() @ b.astype("float32").get()
        kernel = with_row_peaks.compile(*operands)
    np.testing.assert_allclose(c.get(), expected, atol=1e-3)
    np.testing.assert_allclose(peaks.get(), expected.max(axis=1), atol=1e-3)
    assert "start_gemm" in kernel.get_kernel_source("sm_90")
    assert "start_gemm" not in kernel.get_kernel_source("sm_80")


@pytest.mark.parametrize("seed", range(3))
def test_reductions_along_either_axis_of_random_tiles(device, seed):
    random = np.random.default_rng(seed)
    rows, cols, threads = int(random.integers(1, 40)), int(random.integers(1, 300)), (32, 96, 256)[seed]

    @tile.jit
    def statistics(x):
        x: T.Tensor((rows, cols), T.float32)
        sums, peaks, lows = T.empty(rows), T.empty(rows), T.empty(cols)
        with T.Kernel(1, threads=threads):
            held = T.alloc_fragment((rows, cols), T.float32)
            T.copy(x, held)
            T.reduce_sum(held, sums, dim=1)
            T.reduce_absmax(held, peaks)
            T.reduce_min(held, lows, dim=0)
        return sums, peaks, lows

    x = normal(rows, cols)
    for ours, theirs in zip(statistics(aw.asarray(x)), (x.sum(1), abs(x).max(1), x.min(0)), strict=True):
        np.testing.assert_allclose(ours.get(), theirs, atol=1e-4)


@T.macro
def count_in(bins, value):
    if 0 <= value < 8 and not value == 3:  # noqa: SIM201
        T.atomic_add(bins[value], 1)
    else:
        T.atomic_add(bins[3], 100)


@tile.jit
def mixed_bag(x, bins, shift):
    n = T.dynamic("n")
    x: T.Tensor((n, 6), T.int32)
    bins: T.Tensor((8,), T.int32)
    shift: T.int32
    turned, digits = T.empty((6, n), T.int32), T.empty(n, T.int64)
    with T.Kernel(T.ceildiv(n, 16), threads=64) as block:
        held = T.alloc_fragment((16, 6), T.int32)
        T.copy(x[block * 16 : block * 16 + 16, :], held)
        for j, i in T.Parallel(6, 16):
            turned[j, block * 16 + i] = (held[i, 5 - j] + shift) // 3 + held[i, j] % -4
        for i in T.Parallel(16):
            number = T.alloc_var(T.int64)
            for j in T.serial(5, -1, -1):
                number = number * 100 + held[i, j]
            digits[block * 16 + i] = number
            if block * 16 + i < n:
                count_in(bins, held[i, 0])
    return turned, digits


def test_loops_branches_macros_atomics_and_dynamic_sizes(device):
    for n in (37, 5):
        x = np.random.default_rng(n).integers(-4, 10, (n, 6)).astype(np.int32)
        bins = aw.zeros(16, "int32")
        turned, digits = mixed_bag(aw.asarray(x), bins[::2], -2)
        np.testing.assert_array_equal(turned.get().T, (x[:, ::-1] - 2) // 3 + x % -4)
        np.testing.assert_array_equal(digits.get(), x.astype(np.int64) @ 100 ** np.arange(6))
        first = np.where((x[:, 0] >= 0) & (x[:, 0] < 8), x[:, 0], 3)
        np.testing.assert_array_equal(bins.get()[::2], np.bincount(first, np.where(first == 3, 100, 1), 8))


def test_maths_functions(device):
    names = ("exp", "exp2", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "floor", "round")

    @tile.jit
    def table(x):
        x: T.Tensor((50,), T.float32)
        out = T.empty((len(names), 50))
        with T.Kernel(1):
            for i in T.Parallel(50):
                for row, name in enumerate(names):
                    out[row, i] = getattr(T, name)(x[i])
        return out

    x = np.linspace(0.1, 1.4, 50, dtype=np.float32)
    np.testing.assert_allclose(table(aw.asarray(x)).get(), [getattr(np, name)(x) for name in names], 1e-4, 1e-6)


def test_a_factory_its_source_its_profiler_and_foreign_tensors(cpu):
    kernel = tile.jit(out_idx=[-1])(product)(16, 16, 16)
    a = normal(16, 16, dtype="float16")
    result = kernel(a, a)
    assert isinstance(result, np.ndarray)
    np.testing.assert_allclose(result, a.astype("float32") @ a, atol=1e-4)
    assert "// T.gemm(left, right, sums" in kernel.get_kernel_source()
    profiler = kernel.get_profiler(tensor_supply_type=tile.TensorSupplyType.Integer)
    assert profiler.do_bench(warmup=1, rep=1) > 0
    profiler.assert_allclose(lambda a, b: a @ b)
    with pytest.raises(AssertionError):
        profiler.assert_allclose(lambda a, b: b @ a)
    with pytest.raises(aw.InvalidArgumentError, match=r"b of main must be float16 of \(16, 16\), but is float32"):
        kernel(a, a.astype("float32"))


def test_the_autotuner_leaves_out_what_does_not_fit(cpu):
    def tuned(*blocks):
        return tile.autotune([{"block": block} for block in blocks], 1, 1)(tile.jit(out_idx=2)(product))(16, 16, 16)

    assert tuned(24, 16, 1 << 14).config == {"block": 16}
    with pytest.raises(aw.InvalidArgumentError, match=r"None of the 1 configs(.|\n)*multiples of 16"):
        tuned(24)


def endless(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        while True:  # here
            x[0] = 1


def race(x: T.Tensor((8, 8), "float32"), total: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        for i, j in T.Parallel(8, 8):
            total[i] += x[i, j]  # here


def unknown_word(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        T.cumprod(x)  # here


def mismatch(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        T.gemm(T.alloc_shared((16, 32), "float16"), x, T.alloc_fragment((16, 16), "float32"))  # here


def carried(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        total = 0
        for i in T.serial(8):
            total = total + x[i]  # here


def python_maths(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        x[0] = max(x[1], 0)  # here


def too_large(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):  # here
        T.copy(T.alloc_shared(1 << 20, "float32")[:8], x)


def tensor_memory(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        T.alloc_tmem((128, 128), "float32")  # here


def roles_of_warps(x: T.Tensor((8,), "float32")):
    with T.Kernel(1, threads=256):
        if T.get_thread_binding() < 128:
            T.sync_threads(1, 256)  # here


def tile_of_one_thread(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        thread = T.get_thread_binding()
        if thread == 3:
            T.fill(x[thread : thread + 2], 0)  # here


def lost_at_the_grid_sync(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        held = T.alloc_shared(8, "float32")
        T.copy(x, held)  # here
        T.sync_grid()
        T.copy(held, x)


def one_of_two_values(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        scale = 1
        if x[0] > 0:
            scale = 2
        x[1] = scale  # here


def shared_variable(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        total = T.alloc_var("float32")
        for i in T.Parallel(8):
            total += x[i]  # here


def atomic_on_a_condition(x: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        x[0] = T.atomic_add(x[1], 1, return_prev=True) if x[2] > 0 else 0  # here


@T.macro
def double(value):
    value *= 2  # here


def test_a_macro_changes_a_variable_only_through_a_ref():
    def program(x: T.Tensor((8,), "float32")):
        with T.Kernel(1):
            double(T.alloc_var("float32"))

    with pytest.raises(tile.TileError, match=r"annotate it with T\.Ref(.|\n)*# here"):
        T.prim_func(program)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (tensor_memory, "T.alloc_tmem .* only NVIDIA's .* T.alloc_fragment"),
        (roles_of_warps, "waits for 256 threads, but only 128 .* T.Pipelined"),
        (tile_of_one_thread, "a value of one thread"),
        (lost_at_the_grid_sync, "global memory"),
        (one_of_two_values, "T.alloc_var"),
        (shared_variable, "cannot all change total"),
        (atomic_on_a_condition, "`if` statement"),
        (endless, "never ends"),
        (race, "T.reduce_sum"),
        (unknown_word, "no T.cumprod"),
        (mismatch, "two axes"),
        (carried, "T.alloc_var"),
        (python_maths, "T.max"),
        (too_large, "shared memory"),
    ],
)
def test_what_cannot_be_expressed_names_the_line(cpu, function, message):
    lines, first = inspect.getsourcelines(function)
    line = first + next(number for number, text in enumerate(lines) if "# here" in text)
    with pytest.raises(tile.TileError, match=f"{__file__}:{line}: .*{message}"):
        tile.compile(T.prim_func(function)).get_kernel_source()
