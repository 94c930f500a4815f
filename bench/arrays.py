"""Times array operations beside CuPy's on an NVIDIA card, or beside NumPy's on the CPU, in one run.

python bench/arrays.py [--device gpu] [--side 8192] [--only sum]
"""

import argparse
import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy

import anywarp

# The type of the square matrices a and b, and an expression of them. `xp` is the library.
CASES = [
    ("float32", "a + b"),
    ("float32", "a * 2.5"),
    ("float32", "xp.exp(a)"),
    ("float32", "a + b[0]"),
    ("float32", "a / b[:, :1]"),
    ("float32", "xp.where(a > 0, a, b)"),
    ("float32", "a[:, ::2] + b[:, 1::2]"),
    ("float32", "a.T.copy()"),
    ("float32", "a.astype('float16')"),
    ("float16", "a + b"),
    ("float64", "a * b"),
    ("int32", "a + b"),
    ("complex64", "a * b"),
    ("complex64", "abs(a)"),
    ("float32", "xp.fmax(a, b)"),
    ("float32", "a.sum()"),
    ("float32", "a.sum(axis=1)"),
    ("float32", "a.sum(axis=0)"),
    ("float32", "a.reshape(-1, 64).sum(axis=1)"),
    ("float32", "a.max()"),
    ("float32", "a.argmax()"),
    ("float32", "a.argmax(axis=1)"),
    ("float16", "a.mean(axis=1)"),
    ("float64", "a.sum()"),
    ("int32", "a.min()"),
    ("complex64", "a.sum()"),
    ("float32", "a.var(axis=1)"),
    ("float32", "a.cumsum()"),
    ("float32", "a.cumsum(axis=1)"),
    ("float32", "a.cumsum(axis=0)"),
    ("int64", "a.cumsum()"),
    ("float32", "xp.sort(a, axis=None)"),
    ("int32", "xp.sort(a, axis=None)"),
    ("float64", "xp.sort(a, axis=None)"),
    ("float32", "xp.sort(a, axis=1)"),
    ("float32", "xp.sort(a.reshape(-1, 128))"),
    ("int32", "a.ravel().argsort(kind='stable')"),
    ("float32", "a[rows]"),
    ("float32", "a[b > 0]"),
    ("float64", "a[:half, :half] @ b[:half, :half]"),
    ("float16", "a[:half, :half] @ b[:half, :half]"),
    ("float16", "a.reshape(-1, 128, 128) @ b.reshape(-1, 128, 128)"),
    ("float32", "small + small"),
    ("float32", "small.sum()"),
    ("float32", "small[1:]"),
    ("float32", "a[1:, ::2]"),
    ("float32", "a.T"),
    ("float32", "a.reshape(-1, 64)"),
]


def side_by_side(sides: list[tuple[Callable[[], object], Callable[[], object]]]) -> list[float]:
    """Seconds per call, for each pair of a call and a wait: the best of five runs of about 15 ms, taken in turns."""

    def run(call: Callable[[], object], wait: Callable[[], object], count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return (time.perf_counter() - start) / count

    counts = [max(1, int(0.015 / min(run(*side, 1), run(*side, 2)))) for side in sides]  # the first call may compile
    turns = [[run(*side, count) for side, count in zip(sides, counts, strict=True)] for _ in range(5)]
    return [min(times) for times in zip(*turns, strict=True)]


def seconds_per_call(call: Callable[[], object], wait: Callable[[], object]) -> float:
    return side_by_side([(call, wait)])[0]


def random_matrix(rng: Any, side: int, dtype: str) -> Any:
    """Integers use most of 32 bits, since a sort may be faster with fewer."""
    limit, parts = 1e9 if "int" in dtype else 9, 2 if "complex" in dtype else 1
    values = rng.uniform(-limit, limit, (side, side * parts), "float32")
    return (values.view("complex64") if parts == 2 else values).astype(dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--side", type=int, default=8192, help="of the matrices; a multiple of 128")
    parser.add_argument(
        "--only", nargs="+", default=[""], help="the cases whose type and expression contain one of these"
    )
    options = parser.parse_args()
    device = anywarp.Device(options.device).use()
    peer = numpy if device.id == "cpu" else importlib.import_module("cupy")
    waits = {anywarp: device.synchronize, peer: int if peer is numpy else peer.cuda.runtime.deviceSynchronize}

    print(f"{device}, {options.side} x {options.side}, microseconds for each call")
    print(f"{'':60}{'anywarp':>9}{peer.__name__:>9}  speed")
    rng = anywarp.random.default_rng(0)
    rows = rng.integers(options.side, size=options.side)
    for dtype, expression in CASES:
        if not any(part in f"{dtype} {expression}" for part in options.only):
            continue
        a, b = (random_matrix(rng, options.side, dtype) for _ in range(2))
        sides, results = [], []
        for library, wait in waits.items():
            names: dict[str, Any] = {"a": library.from_dlpack(a), "b": library.from_dlpack(b)}  # the very same memory
            names |= {"xp": library, "half": options.side // 2, "small": names["a"][0, :100]}
            names["rows"] = library.from_dlpack(rows)
            call = eval(f"lambda: {expression}", names)
            sides.append((call, wait))
            results.append(anywarp.asnumpy(call().reshape(-1)[:4096]).astype(complex))
        times = side_by_side(sides)
        agree = numpy.allclose(results[0], results[1], rtol=5e-3, atol=1e-3 * abs(results[1]).max())
        line = f"{dtype:10}{expression:50}{times[0] * 1e6:9.1f}{times[1] * 1e6:9.1f}{times[1] / times[0]:7.0%}"
        print(line if agree else f"{line}  THE RESULTS DIFFER", flush=True)


if __name__ == "__main__":
    main()
