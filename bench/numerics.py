"""Times FFTs, linear algebra, sparse products and random numbers beside CuPy's, on an NVIDIA card and in one run.

python bench/numerics.py [--only fft]
"""

import argparse
import functools
import importlib
from types import SimpleNamespace
from typing import Any

import anywarp
from arrays import seconds_per_call

# z, zd and r have 2**25 elements of complex64, complex128 and float32. `xp` is the library.
CASES = [
    *(f"xp.fft.fft(z.reshape(-1, 2**{power}))" for power in (4, 6, 8, 10, 12, 13, 14, 16, 18, 20, 22, 25)),
    *(f"xp.fft.fft(zd.reshape(-1, 2**{power}))" for power in (10, 12, 20)),
    "xp.fft.ifft(z.reshape(-1, 1024))",
    "xp.fft.rfft(r.reshape(-1, 1024))",
    "xp.fft.rfft(r.reshape(-1, 2**20))",
    "xp.fft.irfft(z[: 513 << 15].reshape(-1, 513))",
    "xp.fft.fft2(z.reshape(-1, 256, 256))",
    "xp.fft.fft2(z.reshape(-1, 4096, 4096))",
    "xp.fft.fftn(z.reshape(512, 256, 256))",
    "xp.fft.fft(z[: 1000 << 15].reshape(-1, 1000))",
    "xp.fft.fft(z[: 1009 << 13].reshape(-1, 1009))",
    "xp.linalg.inv(definite(100000, 4))",
    "xp.linalg.solve(definite(1000, 32), definite(1000, 32))",
    "xp.linalg.solve(definite(1, 2048)[0], r[:2048])",
    "xp.linalg.cholesky(definite(1000, 32))",
    "xp.linalg.cholesky(definite(1, 2048)[0])",
    "xp.linalg.qr(definite(100, 32))",
    "xp.linalg.qr(definite(1, 1024)[0])",
    "xp.linalg.eigh(definite(1, 1024)[0])",
    "xp.linalg.norm(r)",
    "banded() @ r[: 2**20]",
    "banded() @ r.reshape(-1, 32)",
    "xp.random.normal(size=2**22)",
    "xp.random.gamma(2.5, size=2**22)",
    "xp.random.poisson(30, size=2**22)",
]


def names_for(xp: Any, sparse: Any) -> dict[str, Any]:
    @functools.cache
    def definite(batch: int, n: int) -> Any:
        a = xp.random.standard_normal((batch, n, n), dtype="float32")
        return a @ a.swapaxes(1, 2) + xp.eye(n, dtype="float32")

    @functools.cache
    def banded(n: int = 2**20, width: int = 27) -> Any:
        columns = (xp.arange(n, dtype="int32")[:, None] + xp.arange(width, dtype="int32") ** 2) % n
        return sparse.csr_matrix((r[: n * width], columns.ravel(), xp.arange(n + 1, dtype="int32") * width), (n, n))

    pairs = xp.random.standard_normal(2**26, dtype="float32")
    z, r = pairs.view("complex64"), pairs[: 2**25]
    return {"xp": xp, "z": z, "zd": z.astype("complex128"), "r": r, "definite": definite, "banded": banded}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases that contain this")
    only = parser.parse_args().only
    cupy = importlib.import_module("cupy")
    sides = [
        SimpleNamespace(names=names_for(anywarp, anywarp.sparse), wait=anywarp.current_device().synchronize),
        SimpleNamespace(
            names=names_for(cupy, importlib.import_module("cupyx.scipy.sparse")), wait=cupy.cuda.Device().synchronize
        ),
    ]
    print(f"{'':60} {'anywarp':>10} {'CuPy':>10}  of its speed")
    for case in (case for case in CASES if only in case):
        ours, theirs = (seconds_per_call(eval(f"lambda: {case}", side.names), side.wait) for side in sides)
        print(f"{case:60} {ours * 1e3:7.3f} ms {theirs * 1e3:7.3f} ms  {theirs / ours:.0%}", flush=True)


if __name__ == "__main__":
    main()
