"""Causal flash attention in the tile language, checked against NumPy. An argument names the device."""

import sys

import numpy as np

import anywarp as aw
import anywarp.tile.language as T


@aw.tile.jit
def attention(q, k, v, queries=64, keys=64, threads=128):
    heads, tokens, width = T.const("heads, tokens, width")
    q: T.Tensor((heads, tokens, width), T.float16)
    k: T.Tensor((heads, tokens, width), T.float16)
    v: T.Tensor((heads, tokens, width), T.float16)
    out = T.empty((heads, tokens, width), T.float16)
    scale = np.log2(np.e) / width**0.5

    with T.Kernel(T.ceildiv(tokens, queries), heads, threads=threads) as (block, head):
        q_tile = T.alloc_shared((queries, width), T.float16)
        k_tile, v_tile = T.alloc_shared((keys, width), T.float16), T.alloc_shared((keys, width), T.float16)
        scores = T.alloc_fragment((queries, keys), T.float32)
        weights = T.alloc_fragment((queries, keys), T.float16)
        mixed = T.alloc_fragment((queries, width), T.float32)
        peak, fading = T.alloc_fragment(queries, T.float32), T.alloc_fragment(queries, T.float32)
        total = T.alloc_fragment(queries, T.float32)

        top = block * queries
        T.copy(q[head, top, 0], q_tile)
        T.fill(peak, -T.infinity())
        T.clear(total)
        T.clear(mixed)
        for step in T.Pipelined(T.ceildiv(top + queries, keys), num_stages=2):
            T.copy(k[head, step * keys, 0], k_tile)
            T.copy(v[head, step * keys, 0], v_tile)
            for i, j in T.Parallel(queries, keys):
                scores[i, j] = T.if_then_else(step * keys + j <= top + i, 0, -T.infinity())
            T.gemm(q_tile, k_tile, scores, transpose_B=True)
            T.copy(peak, fading)
            T.reduce_max(scores, peak, clear=False)
            for i in T.Parallel(queries):
                fading[i] = T.exp2((fading[i] - peak[i]) * scale)
                total[i] *= fading[i]
            for i, j in T.Parallel(queries, keys):
                scores[i, j] = T.exp2((scores[i, j] - peak[i]) * scale)
            for i, j in T.Parallel(queries, width):
                mixed[i, j] *= fading[i]
            T.reduce_sum(scores, total, clear=False)
            T.copy(scores, weights)
            T.gemm(weights, v_tile, mixed)
        for i, j in T.Parallel(queries, width):
            out[head, top + i, j] = mixed[i, j] / total[i]
    return out


def main(device: str = "auto", heads: int = 4, tokens: int = 500, width: int = 64) -> int:
    given = np.random.default_rng(0).standard_normal((3, heads, tokens, width)).astype(np.float16)
    result = attention(*aw.asarray(given, device=device))
    q, k, v = given.astype(np.float32)
    weights = np.tril(np.exp(q @ k.transpose(0, 2, 1) / width**0.5))
    right = np.allclose(result.get(), weights / weights.sum(axis=2, keepdims=True) @ v, rtol=5e-3, atol=5e-3)
    print(f"The result on {result.device} {'matches' if right else 'differs from'} NumPy's.")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
