# ruff: noqa: E402
import anywarp as aw

add = aw.RawKernel(
    r"""
extern "C" __global__ void add(const float* x, float* y, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += x[i];
}""",
    "add",
)
x, y = aw.arange(1000, dtype="float32"), aw.ones(1000, "float32")
add((4,), (256,), (x, y, x.size))  # grid, block, arguments; also shared_mem= and stream=
assert y[999].item() == 1000

squared_difference = aw.ElementwiseKernel("T x, T y", "T z", "z = (x - y) * (x - y)", "squared_difference")
assert squared_difference(x, 3)[0].item() == 9

import anywarp.tile as tilelang
import anywarp.tile.language as T


@tilelang.jit
def row_sums(x):
    m, n = T.const("m, n")
    x: T.Tensor((m, n), T.float32)
    sums = T.empty(m, T.float32)
    with T.Kernel(T.ceildiv(m, 8), threads=128) as block:
        rows = T.alloc_fragment((8, n), T.float32)
        T.copy(x[block * 8, 0], rows)
        T.reduce_sum(rows, sums[block * 8 : block * 8 + 8], dim=1)
    return sums


assert row_sums(aw.ones((21, 50), "float32")).tolist() == [50] * 21
