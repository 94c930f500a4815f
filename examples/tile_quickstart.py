"""ReLU of a float16 matrix product in the tile language, checked against NumPy. An argument names the device."""

import sys

import numpy as np

import anywarp as aw
import anywarp.tile.language as T


@aw.tile.jit
def matmul_relu(a, b, rows=128, cols=128, depth=32, stages=3, threads=128):
    m, n, k = T.const("m, n, k")
    a: T.Tensor((m, k), T.float16)
    b: T.Tensor((k, n), T.float16)
    out = T.empty((m, n), T.float16)

    with T.Kernel(T.ceildiv(n, cols), T.ceildiv(m, rows), threads=threads) as (across, down):
        left = T.alloc_shared((rows, depth), T.float16)
        right = T.alloc_shared((depth, cols), T.float16)
        sums = T.alloc_fragment((rows, cols), T.float32)
        T.use_swizzle(8)
        T.clear(sums)
        for step in T.Pipelined(T.ceildiv(k, depth), num_stages=stages):
            T.copy(a[down * rows, step * depth], left)
            T.copy(b[step * depth, across * cols], right)
            T.gemm(left, right, sums)
        for i, j in T.Parallel(rows, cols):
            out[down * rows + i, across * cols + j] = T.max(sums[i, j], 0)
    return out


def main(device: str = "auto", size: int = 0) -> int:
    with aw.Device(device) as opened:
        size = size or (256 if opened.id.startswith(("cpu", "sim")) else 1024)  # there the kernel is simulated
        a, b = np.random.default_rng(0).standard_normal((2, size, size)).astype(np.float16)
        kernel = matmul_relu.compile(m=size, n=size, k=size)
        result = kernel(aw.asarray(a), aw.asarray(b)).get()
        expected = np.maximum(a.astype(np.float32) @ b.astype(np.float32), 0)
        if not np.allclose(result, expected, rtol=1e-2, atol=1e-2):
            print(f"The result on {opened} differs from NumPy's by {np.abs(result - expected).max()}.", file=sys.stderr)
            return 1
        print(f"The result on {opened} matches NumPy's, and takes {kernel.get_profiler().do_bench():.3f} ms.")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
