"""Times the tile examples on a card, beside CuPy's product (cuBLAS) where CuPy is installed, in one run.

python bench/tile.py [--device gpu] [--side 4096]
"""

import argparse
import contextlib
import functools
import importlib
import itertools
import sys
from pathlib import Path
from typing import Any

import numpy

import anywarp
from arrays import seconds_per_call

HEADS, WIDTH = 32, 128
PRODUCTS = [
    {"rows": rows, "cols": cols, "threads": threads, "depth": depth, "stages": 3}
    for (rows, cols, threads), depth in itertools.product([(128, 128, 128), (128, 256, 256)], [32, 64])
]
ATTENTIONS = [
    {"queries": queries, "keys": keys, "threads": 2 * queries} for queries, keys in [(64, 64), (128, 64), (128, 128)]
]


close = functools.partial(numpy.allclose, rtol=1e-2, atol=1e-2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--side", type=int, default=4096, help="of the matrices, and the tokens of attention")
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    product = importlib.import_module("tile_quickstart").matmul_relu
    attention = importlib.import_module("tile_attention").attention
    device, side = anywarp.Device(options.device).use(), options.side
    random = anywarp.random.default_rng(0)

    def show(label: str, operations: float, seconds: float) -> None:
        print(f"{label:100}{operations / seconds / 1e12:7.1f} TFLOP/s", flush=True)

    def time_example(name: str, operations: float, example: Any, configs: Any, check: Any, *inputs: Any) -> None:
        tuned = anywarp.tile.autotune(configs, warmup=5, rep=10)(example).compile(*inputs)
        for label, kernel in (("as in the example", example.compile(*inputs)), (f"tuned: {tuned.config}", tuned)):
            if not check(kernel(*inputs).get()):
                sys.exit("THE RESULTS DIFFER")
            seconds = seconds_per_call(functools.partial(kernel, *inputs), device.synchronize)
            show(f"{name}, {label}", operations, seconds)

    print(f"{device}, float16")
    rows = numpy.arange(0, side, 37)  # that are checked
    a, b = random.standard_normal((2, side, side), "float32").astype("float16")
    relu = numpy.maximum(a.get()[rows].astype("float32") @ b.get().astype("float32"), 0)
    time_example("product", 2 * side**3, product, PRODUCTS, lambda out: close(out[rows], relu), a, b)
    with contextlib.suppress(ImportError):
        cupy = importlib.import_module("cupy")
        x, y = cupy.from_dlpack(a), cupy.from_dlpack(b)
        show("product, cuBLAS", 2 * side**3, seconds_per_call(lambda: x @ y, cupy.cuda.runtime.deviceSynchronize))

    heads = random.standard_normal((3, HEADS, side, WIDTH), "float32").astype("float16")
    q, k, v = (one[-1].get().astype("float32") for one in heads)
    weights = numpy.exp(q[rows] @ k.T / WIDTH**0.5) * (numpy.arange(side) <= rows[:, None])
    mixed = weights / weights.sum(axis=1, keepdims=True) @ v
    operations = 2 * HEADS * side**2 * WIDTH  # half of those without a mask
    time_example("causal attention", operations, attention, ATTENTIONS, lambda out: close(out[-1, rows], mixed), *heads)


if __name__ == "__main__":
    main()
