"""CUDA C that uses CUB, cooperative groups and the rarer maths functions, with what their manuals say that it gives."""

import math
import statistics

import numpy as np

import anywarp as aw

THREADS, ITEMS = 80, 3  # the last warp is short

CUB = aw.RawKernel(
    r"""
#include <cub/cub.cuh>
constexpr int kThreads = 80, kItems = 3;

// Associative but not commutative: it joins digits.
struct Digits { int value, scale; };
struct Join {
  __device__ Digits operator()(Digits a, Digits b) const {
    return {(a.value * b.scale + b.value) % 1009, a.scale * b.scale % 1009};
  }
};
struct Carry {
  int total;
  __device__ int operator()(int block) { total += block; return total - block; }
};

extern "C" __global__ void primitives(const int* x, const float* keys_in, int* y, float* keys_out, int* order) {
  using Reduce = cub::BlockReduce<int, 16, cub::BLOCK_REDUCE_RAKING, 5>;
  using Scan = cub::BlockScan<int, kThreads>;
  using Best = cub::KeyValuePair<int, int>;
  using Sort = cub::BlockRadixSort<float, kThreads, kItems, int>;
  __shared__ union {
    Reduce::TempStorage reduce;
    Scan::TempStorage scan;
    cub::BlockScan<Digits, kThreads>::TempStorage digits;
    Sort::TempStorage sort;
    cub::WarpReduce<int, 8>::TempStorage warp;
    cub::WarpScan<int, 16>::TempStorage warp_scan;
  } room;
  const int t = threadIdx.y * blockDim.x + threadIdx.x, own = x[t];
  int items[kItems], total;
  int* out = y + 16 * t;
  cub::BlockLoad<int, kThreads, kItems>().Load(x, items, 200, 7);

  out[0] = Reduce(room.reduce).Sum(items);
  __syncthreads();
  out[1] = Reduce(room.reduce).Reduce(own, cub::Max(), 37);
  __syncthreads();
  out[2] = cub::BlockReduce<Best, kThreads>().Reduce(Best(t, own), cub::ArgMin()).key;
  out[3] = cub::WarpReduce<int, 8>(room.warp).Sum(own, 5);
  cub::WarpScan<int, 16>(room.warp_scan).ExclusiveSum(own, out[4], out[5]);
  Scan(room.scan).InclusiveSum(own, out[6], total);
  out[7] = total;
  __syncthreads();
  Scan(room.scan).ExclusiveScan(own, out[8], -5, cub::Max());
  __syncthreads();
  Digits digits = {own + 50, 10};
  cub::BlockScan<Digits, kThreads>(room.digits).InclusiveScan(digits, digits, Join());
  out[9] = digits.value;
  Carry carry = {1000};
  for (int turn = 0; turn < 2; ++turn) {
    __syncthreads();
    Scan(room.scan).ExclusiveSum(own, out[10], carry);
  }
  __syncthreads();
  Scan(room.scan).ExclusiveSum(items, items);
  for (int i = 0; i < kItems; ++i) out[11 + i] = items[i], items[i] = kItems * t + i;

  float keys[kItems];
  cub::BlockLoad<float, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>().Load(keys_in, keys);
  __syncthreads();
  Sort(room.sort).SortDescendingBlockedToStriped(keys, items);
  cub::BlockStore<float, kThreads, kItems, cub::BLOCK_STORE_STRIPED>().Store(keys_out, keys);
  cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_STRIPED>().Store(order, items);
}
""",
    "primitives",
)


def check_cub():
    rng = np.random.default_rng(0)
    x, keys = rng.integers(-50, 50, 200, dtype=np.int32), rng.integers(-20, 20, THREADS * ITEMS).astype("f") / 4
    keys[::7] *= -1  # some zeros are negative
    y, keys_out, order = aw.zeros((THREADS, 16), "int32"), aw.zeros(keys.size, "float32"), aw.zeros(keys.size, "int32")
    CUB(1, (16, 5), (aw.asarray(x), aw.asarray(keys), y, keys_out, order))
    y, own, items = y.get(), x[:THREADS], np.append(x, [7] * 40)
    sixteens, digits = own.reshape(-1, 16), [0]
    for value in own:
        digits.append((digits[-1] * 10 + value + 50) % 1009)
    assert y[0, :3].tolist() == [items.sum(), own[:37].max(), own.argmin()]
    assert y[::8, 3].tolist() == own.reshape(-1, 8)[:, :5].sum(1).tolist()
    expected = [
        (sixteens.cumsum(1) - sixteens).ravel(),
        sixteens.sum(1).repeat(16),
        own.cumsum(),
        np.full(THREADS, own.sum()),
        np.maximum.accumulate([-5, *own[:-1]]),
        digits[1:],
        1000 + own.sum() + own.cumsum() - own,
        *(items.cumsum() - items).reshape(-1, ITEMS).T,
    ]
    np.testing.assert_array_equal(y[:, 4:14].T, expected)
    np.testing.assert_array_equal(order.get(), np.argsort(-keys, kind="stable"))
    np.testing.assert_array_equal(keys_out.get(), keys[order.get()])


GROUPS = aw.RawKernel(
    r"""
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

__device__ int sum_of(cg::thread_group group, int* room, int value) {
  for (int step = group.size() / 2, rank = group.thread_rank(); step > 0; step /= 2) {
    room[rank] = value;
    group.sync();
    if (rank < step) value += room[rank + step];
    cg::sync(group);
  }
  return value;
}

extern "C" __global__ void groups(const int* x, int* y) {
  __shared__ int room[64];
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  auto tile = cg::tiled_partition<8>(warp);
  const int i = cg::this_grid().thread_rank(), own = x[i];
  y += 10 * i;
  y[0] = cg::reduce(warp, own, cg::plus<int>());
  y[1] = cg::reduce(tile, own, cg::less<int>());
  y[2] = cg::exclusive_scan(tile, own);
  y[3] = tile.ballot(own > 0) + 1000 * tile.all(own > -45);
  y[4] = tile.shfl_down(own, 3);
  y[5] = 100 * warp.meta_group_rank() + 10 * tile.meta_group_rank() + tile.meta_group_size();
  y[6] = block.group_index().x + 10 * block.thread_index().y + 100 * cg::this_grid().size();
  y[7] = sum_of(block, room, own);
  y[8] = sum_of(cg::tiled_partition(block, 16), room + block.thread_rank() / 16 * 16, own);
}
""",
    "groups",
)


def check_groups():
    x = np.random.default_rng(1).integers(-50, 50, 128, dtype=np.int32)
    y = aw.zeros((128, 10), "int32")
    GROUPS(2, (16, 4), (aw.asarray(x), y))
    y, i, tiles = y.get(), np.arange(128), x.reshape(-1, 8)
    expected = [
        x.reshape(-1, 32).sum(1).repeat(32),
        tiles.min(1).repeat(8),
        (tiles.cumsum(1) - tiles).ravel(),
        (((tiles > 0) << np.arange(8)).sum(1) + 1000 * (tiles > -45).all(1)).repeat(8),
        x[np.where(i % 8 < 5, i + 3, i)],
        100 * (i // 32 % 2) + 10 * (i // 8 % 4) + 4,
        i // 64 + 10 * (i // 16 % 4) + 12800,
    ]
    np.testing.assert_array_equal(y[:, :7].T, expected)
    assert y[::64, 7].tolist() == x.reshape(-1, 64).sum(1).tolist()
    assert y[::16, 8].tolist() == x.reshape(-1, 16).sum(1).tolist()


_QUANTILE = statistics.NormalDist().inv_cdf
VALUES = {
    "erfcinv(1e-30 * one)": -_QUANTILE(5e-31) / math.sqrt(2),
    "erfcinv(0.5 * one)": -_QUANTILE(0.25) / math.sqrt(2),
    "erfcinv(1.7 * one)": -_QUANTILE(0.85) / math.sqrt(2),
    "erfinv(0.49 * one)": _QUANTILE(0.745) / math.sqrt(2),
    "normcdfinv(0.975 * one)": _QUANTILE(0.975),
    "normcdf(-2.0 * one)": statistics.NormalDist().cdf(-2),
    "sinpi(1e9 * one) + cospi(2.5 * one)": 0,
    "sinpi(-2.75 * one)": -math.sqrt(0.5),
    "ldexp(exp10(2.0 * one), 3) * CUDART_SQRT_HALF * M_E": 800 * math.sqrt(0.5) * math.e,
    "double(uint64_t(UINT32_MAX) + one) + make_longlong2(1, 2).y + sizeof(short1)": 2**32 + 4,
}
MATHS = aw.RawKernel(
    "#include <math_constants.h>\n__global__ void maths(double* y, int one) {\n"
    + "".join(f"y[{place}] = {text};\n" for place, text in enumerate(VALUES))
    + "}",
    "maths",
)


def check_maths():
    y = aw.zeros(len(VALUES))
    MATHS(1, 1, (y, 1))
    np.testing.assert_allclose(y.get(), list(VALUES.values()), rtol=1e-14)


COMPLEX = aw.RawKernel(
    r"""
#include <cupy/complex.cuh>
#include <cuComplex.h>
extern "C" __global__ void numbers(const complex<float>* x, complex<double> by, cuFloatComplex pair,
                                   complex<double>* y) {
  __shared__ thrust::complex<float> z;
  z = x[0];
  z /= 2;
  const cuComplex quotient = cuCdivf(cuConjf(pair), make_cuComplex(3, 4));
  y[0] = 1 - z * by;
  y[1] = exp(by) / conj(by) + pow(by, 3) * abs(by);
  y[2] = {arg(by), norm(by)};
  y[3] = sqrt(thrust::polar(4.0, 1.0));
  y[4] = complex<float>(cuCrealf(quotient), quotient.y) * 25.0;
}
""",
    "numbers",
)


def check_complex():
    y, by = aw.zeros(5, "complex128"), 0.1 - 2j
    COMPLEX(1, 1, (aw.asarray([2 + 6j], "complex64"), by, np.complex64(25j), y))
    second = np.exp(by) / by.conjugate() + by**3 * abs(by)
    np.testing.assert_allclose(y.get()[:4], [1 - (1 + 3j) * by, second, np.angle(by) + 4.01j, 2 * np.exp(0.5j)], 1e-14)
    np.testing.assert_allclose(y.get()[4], -100 - 75j, 1e-6)
    x = aw.asarray([1 + 2j, 3 - 1j], "complex64")
    assert aw.ElementwiseKernel("T x, T by", "float32 y", "y = (x * by).imag()")(x, 2j).tolist() == [2, 6]
    assert aw.ReductionKernel("T x", "T y", "conj(x)", "a * b", "y = a", "1")(x).item() == 5 - 5j


def compile_all_for(architecture):
    return [
        CUB.compile_for(architecture, (16, 5), [None] * 5),
        GROUPS.compile_for(architecture, (16, 4), [None] * 2),
        COMPLEX.compile_for(architecture, 1, (None, 1j, 1j, None)),
        MATHS.compile_for(architecture, 1, (None, 1)),
    ]
