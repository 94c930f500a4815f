"""The tile language's types of 8 and 4 bits: conversions, products, and bits read as another type."""

import numpy as np
import pytest

import anywarp as aw
import anywarp.tile.language as T
from anywarp import tile
from anywarp.kernels.loading import target_of

# The exponent's bits, the mantissa's, the bias, and the codes that are no finite number.
FORMATS = {
    "float8_e4m3fn": (4, 3, 7, {0x7F: np.nan, 0xFF: np.nan}),
    "float8_e5m2": (5, 2, 15, {0x7C: np.inf, 0xFC: -np.inf} | dict.fromkeys((125, 126, 127, 253, 254, 255), np.nan)),
    "float8_e4m3fnuz": (4, 3, 8, {0x80: np.nan}),
    "float8_e5m2fnuz": (5, 2, 16, {0x80: np.nan}),
    "float4_e2m1fn": (2, 1, 1, {}),
}


def values_of(dtype):
    """Of each code."""
    exponent_bits, mantissa_bits, bias, specials = FORMATS[dtype]
    sign, exponent, mantissa = np.indices((2, 1 << exponent_bits, 1 << mantissa_bits)).reshape(3, -1)
    values = (1 - 2 * sign) * ((exponent > 0) + mantissa / 2**mantissa_bits) * 2.0 ** (np.maximum(exponent, 1) - bias)
    values[list(specials)] = list(specials.values())
    return values


def nearest(x, dtype):
    """Ties go to the even code, and what is too large to the largest."""
    values = values_of(dtype)
    sizes = values[: len(values) // 2]
    sizes = sizes[np.isfinite(sizes)]
    evens_first = np.concatenate([sizes[::2], sizes[1::2]])
    return np.sign(x) * evens_first[abs(np.minimum(abs(x), sizes[-1])[:, None] - evens_first).argmin(1)]


def unpacked(pairs):
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


def packed(codes):
    return (codes[..., ::2] & 15 | (codes[..., 1::2] & 15) << 4).astype(np.uint8)


@tile.jit
def conversions(x):
    n = T.const("n")
    x: T.Tensor((5, n), T.float32)
    rounded, decoded, scales = T.empty((5, n)), T.empty((5, 256)), T.empty(n, T.float8_e8m0fnu)
    pairs, mirrored, bits = T.empty(n, T.float4_e2m1fn), T.empty(n, T.float4_e2m1fn), T.empty((2, n), T.int32)
    with T.Kernel(1):
        for row, dtype in enumerate(FORMATS):
            for i in T.Parallel(n):
                rounded[row, i] = T.cast(x[row, i], dtype)
            for code in T.Parallel(256):
                decoded[row, code] = T.reinterpret(code, dtype)
        T.copy(x[4, :], pairs)
        for i in T.Parallel(n):
            mirrored[n - 1 - i] = x[4, i]
            scales[i] = T.abs(x[0, i])
            bits[0, i] = T.reinterpret(x[0, i].astype(T.float16) * T.float16(2), T.uint16)
            bits[1, i] = T.abs(T.reinterpret(x[0, i], T.uint32)) >> 8
    return rounded, decoded, scales, pairs, mirrored, bits


def test_every_code_and_every_tie_of_the_small_floats(device):
    rows = []
    for dtype in FORMATS:
        values = np.unique(values_of(dtype)[np.isfinite(values_of(dtype))]).astype(np.float32)
        ties = (values[1:] + values[:-1]) / 2
        cases = [values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), 2 * values[[0, -1]]]
        rows.append(np.resize(np.concatenate(cases), 1024))
    x = np.array(rows, np.float32)
    rounded, decoded, scales, pairs, mirrored, bits = (one.get() for one in conversions(aw.asarray(x)))
    for row, dtype in enumerate(FORMATS):
        np.testing.assert_array_equal(rounded[row], nearest(x[row].astype(float), dtype), dtype)
        np.testing.assert_array_equal(decoded[row], np.resize(values_of(dtype), 256), dtype)
    np.testing.assert_array_equal(values_of("float4_e2m1fn")[unpacked(pairs)], rounded[4])
    np.testing.assert_array_equal(unpacked(mirrored)[::-1], unpacked(pairs))
    np.testing.assert_array_equal(scales, np.ceil(np.log2(np.maximum(abs(x[0]).astype(float), 2.0**-127))) + 127)
    np.testing.assert_array_equal(bits, [(x[0].astype(np.float16) * 2).view(np.uint16), x[0].view(np.uint32) >> 8])


@tile.jit
def small_products(a, b, c, d, e):
    depth = T.const("depth")
    a: T.Tensor((32, depth), T.int8)
    b: T.Tensor((24, depth), T.int8)
    c: T.Tensor((depth, 24), T.int4)
    d: T.Tensor((32, 64), T.float8_e4m3fn)
    e: T.Tensor((64, 32), T.float4_e2m1fn)
    of_integers, of_floats = T.empty((32, 24), T.int32), T.empty((32, 32), T.float32)
    with T.Kernel(1):
        left, right = T.alloc_shared((32, 512), T.int8), T.alloc_shared((24, 512), T.int8)
        exact, sums = T.alloc_fragment((32, 24), T.int32), T.alloc_fragment((32, 32), T.float32)
        T.clear(exact)
        for step in T.Pipelined(depth // 512, num_stages=2):
            T.copy(a[0, step * 512], left)
            T.copy(b[0, step * 512], right)
            T.gemm(left, right, exact, transpose_B=True)
        T.gemm(a[:, :64], c[:64, :], exact)
        T.gemm(a[:, :16], b[:, :16], exact, transpose_B=True)  # too shallow for an int8 instruction
        T.copy(exact, of_integers)
        T.gemm(d, e, sums, clear_accum=True)
        T.copy(sums, of_floats)
    return of_integers, of_floats


def test_products_of_integers_are_exact_and_of_small_floats_too(device):
    random = np.random.default_rng(0)
    # Large and of one sign, so that the sums pass the 24 bits of float32.
    a, b = random.integers(-128, -100, (32, 2048)), random.integers(-128, -100, (24, 2048))
    c, d, e = (
        random.integers(-8, 8, (2048, 24)),
        random.integers(0x20, 0x50, (32, 64)),
        random.integers(0, 16, (64, 32)),
    )
    d[::2] += 0x80
    given = a.astype(np.int8), b.astype(np.int8), packed(c), d.astype(np.uint8), packed(e)
    of_integers, of_floats = small_products(*map(aw.asarray, given))
    np.testing.assert_array_equal(of_integers.get(), a @ b.T + a[:, :64] @ c[:64] + a[:, :16] @ b[:, :16].T)
    np.testing.assert_array_equal(of_floats.get(), values_of("float8_e4m3fn")[d] @ values_of("float4_e2m1fn")[e])
    source = small_products.compile(depth=2048).get_kernel_source()
    assert ("i8x2" in source) == ("matrix_int8" in target_of(device).fast_paths)
    with pytest.raises(aw.InvalidArgumentError, match=r"d of small_products must be float8_e4m3fn .* bits as uint8"):
        small_products(*map(aw.asarray, (*given[:3], d.astype(np.float16), given[4])))


def test_a_product_in_float64_of_a_prim_func_that_returns_its_result(device):
    @T.prim_func
    def product(a, b: T.Tensor((20, 24), T.float64)):
        a: T.Tensor((24, 16), T.float64)
        c = T.empty((16, 20), T.float64)
        with T.Kernel(1):
            T.gemm(a, b, c, transpose_A=True, transpose_B=True, clear_accum=True)
        return c

    a, b = (np.random.default_rng(0).standard_normal(shape) for shape in ((24, 16), (20, 24)))
    kernel = tile.compile(product, target={"kind": "cuda", "arch": "sm_90"})
    np.testing.assert_allclose(kernel(aw.asarray(a), aw.asarray(b)).get(), a.T @ b.T, atol=1e-13, rtol=0)


def test_the_least_int64_is_below_every_other(device):
    @tile.jit
    def above_least(x):
        x: T.Tensor(3, T.int64)
        out = T.empty(3, T.bool)
        with T.Kernel(1):
            for i in T.Parallel(3):
                out[i] = x[i] > T.min_value(T.int64)
        return out

    assert above_least(aw.asarray(np.array([-(2**63), -1, 5]))).tolist() == [False, True, True]
