"""Softmax along rows of any length in the tile language, checked against NumPy. An argument names the device."""

import sys

import numpy as np

import anywarp as aw
import anywarp.tile.language as T


@aw.tile.jit
def softmax(x, rows=4, cols=1024):
    m, n = T.dynamic("m, n")
    x: T.Tensor((m, n), T.float32)
    out = T.empty((m, n), T.float32)

    with T.Kernel(T.ceildiv(m, rows), threads=128) as block:
        part = T.alloc_fragment((rows, cols), T.float32)
        peak, last_peak = T.alloc_fragment(rows, T.float32), T.alloc_fragment(rows, T.float32)
        total = T.alloc_fragment(rows, T.float32)
        T.fill(peak, -1e30)
        T.clear(total)
        for step in T.serial(T.ceildiv(n, cols)):
            for i, j in T.Parallel(rows, cols):
                part[i, j] = T.if_then_else(step * cols + j < n, x[block * rows + i, step * cols + j], -T.infinity())
            T.copy(peak, last_peak)
            T.reduce_max(part, peak, clear=False)
            for i in T.Parallel(rows):
                total[i] *= T.exp(last_peak[i] - peak[i])
            for i, j in T.Parallel(rows, cols):
                part[i, j] = T.exp(part[i, j] - peak[i])
            T.reduce_sum(part, total, clear=False)
        for step in T.serial(T.ceildiv(n, cols)):
            for i, j in T.Parallel(rows, cols):
                row, col = block * rows + i, step * cols + j
                out[row, col] = T.exp(x[row, col] - peak[i]) / total[i]
    return out


def main(device: str = "auto", rows: int = 1001, cols: int = 3000) -> int:
    x = np.random.default_rng(0).normal(0, 5, (rows, cols)).astype(np.float32)
    result = softmax(aw.asarray(x, device=device))
    expected = np.exp(x - x.max(axis=1, keepdims=True))
    right = np.allclose(result.get(), expected / expected.sum(axis=1, keepdims=True), rtol=1e-4, atol=0)
    print(f"The result on {result.device} {'matches' if right else 'differs from'} NumPy's.")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
