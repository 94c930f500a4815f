"""Checks the emulator against NumPy, on code from AMD's compiler and device library. Run it on the device `amd`.

The library's sums over a wave use DPP, and its float64 functions use instructions that anywarp's kernels seldom meet.
"""

import numpy as np

import anywarp as aw
from anywarp.kernels.loading import target_of

COUNT = 128
# Each is C, and NumPy that must give the same, of a, b and c.
INTEGERS = {
    "a * b + c": lambda a, b, c: a * b + c,
    "a / (b | 1)": lambda a, b, c: np.sign(a) * np.sign(b | 1) * (abs(a.astype(object)) // abs((b | 1).astype(object))),
    "(a >> (b & 7)) ^ (c << 3)": lambda a, b, c: (a >> (b & 7)) ^ (c << 3),
    "(a & b) | (~a & c)": lambda a, b, c: (a & b) | (~a & c),
    "a < b ? (b < c ? b : c) : a - c": lambda a, b, c: np.where(a < b, np.minimum(b, c), a - c),
    "__popcll(a & 0x7f7f) + __clzll(b & 0x7fff)": lambda a, b, c: [
        bin(x & 0x7F7F).count("1") + 64 - (y & 0x7FFF).bit_length() for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ],
    "held[c & 7]": lambda a, b, c: a * (c & 7) + b,
}
FLOATS = {
    "a * b - c": lambda a, b, c: a * b - c,
    "a / b": lambda a, b, c: a / b,
    "a < b ? -c : a": lambda a, b, c: np.where(a < b, -c, a),
    "sqrt(fabs(A))": lambda a, b, c: np.sqrt(abs(a)),
    "floor(A) + rint(B) * trunc(C)": lambda a, b, c: np.floor(a) + np.rint(b) * np.trunc(c),
    "fmin(fmax(A, B), C)": lambda a, b, c: np.minimum(np.maximum(a, b), c),
    "exp(A / 4)": lambda a, b, c: np.exp(a / 4),
    "log(fabs(B))": lambda a, b, c: np.log(abs(b)),
    "tanh(C / 4)": lambda a, b, c: np.tanh(c / 4),
    "sin(ldexp(A, 90))": lambda a, b, c: np.sin(np.ldexp(a, 90)),
    "Wide((long long)(A * 8) + unsigned(B * B))": lambda a, b, c: np.trunc(a * 8) + np.trunc(b * b),
}
TYPES = {"int16": "short", "int32": "int", "uint32": "unsigned", "int64": "long long"}
TYPES |= {"float16": "decltype(1.0f16)", "float32": "float", "float64": "double"}  # the first is _Float16

EXPRESSIONS = """
__device__ void compute(const {type}* in, {type}* out) {{
  using T = {type};
  using Wide = {wide};
  const int i = threadIdx.x;
  const T a = in[i], b = in[{count} + i], c = in[2 * {count} + i];
  const Wide A = a, B = b, C = c;
  T held[8];
  for (int j = 0; j < 8; ++j) held[j] = (unsigned long long)a * j + (unsigned long long)b;
  {stores}
}}
"""
TOGETHER = """
// Users' code cannot spell a vendor's own names, except as the label of a declaration.
__device__ int wave_scan(int, bool inclusive) asm("__ockl_wfscan_add_i32");
__device__ int wave_max(int) asm("__ockl_wfred_max_i32");

__device__ void together(const int* in, int* out, unsigned long long* wide, double* sum) {
  __shared__ int shared[3];
  __shared__ float total;
  const int i = threadIdx.x, own = in[i] / 1024;
  out[i] = wave_scan(own, true);
  out[128 + i] = wave_scan(own, false);
  out[256 + i] = wave_max(own);
  if (i < 3) shared[i] = 0, total = 0;
  __syncthreads();
  atomicMin(shared + i % 2, own);
  atomicCAS(shared + 2, 0, 77);
  atomicAdd(&total, float(own % 64));
  atomicXor(out + 388 + i % 2, own);
  atomicAdd(wide + i % 2, (unsigned long long)own << 20);
  atomicAdd(sum, own / 8.0);
  __syncthreads();
  if (i < 4) out[384 + i] = i < 3 ? shared[i] : int(total);
}
"""


def expressions_of(dtype):
    return FLOATS if dtype.startswith("float") else INTEGERS


def source():
    """One kernel for all, as compiling is what costs."""
    text = TOGETHER
    for dtype, name in TYPES.items():
        stores = "".join(f"out[{row * COUNT} + i] = T({code});" for row, code in enumerate(expressions_of(dtype)))
        wide = "double" if dtype == "float64" else "float"
        text += EXPRESSIONS.format(type=name, wide=wide, count=COUNT, stores=stores)
    text += 'extern "C" __global__ void all(void* in, void* out, unsigned long long* wide, double* sum, int which) {'
    for which, name in enumerate(TYPES.values()):
        text += f"if (which == {which}) compute((const {name}*)in, ({name}*)out);"
    return text + "if (which < 0) together((const int*)in, (int*)out, wide, sum); }"


def check_expressions(launch, which, dtype):
    random = np.random.default_rng(which)
    if dtype.startswith("float"):
        values = (4 * random.standard_normal((3, COUNT))).astype(dtype)
    else:
        values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (3, COUNT), dtype)
        values[1] >>= random.integers(0, 8 * values.itemsize - 2, COUNT).astype(dtype)
    rows = launch(values, aw.zeros((len(expressions_of(dtype)), COUNT), dtype), which)
    for row, (code, reference) in zip(rows, expressions_of(dtype).items(), strict=True):
        if dtype.startswith("float"):
            tolerance = 4 * float(np.finfo(dtype).eps)
            expected = reference(*values.astype("float64"))
            np.testing.assert_allclose(row, expected, tolerance, 4 * tolerance, err_msg=f"{code} in {dtype}")
        else:
            assert row.tolist() == list(reference(*values)), f"{code} in {dtype}"


def main():
    kernel = aw.RawKernel(source(), "all")
    wide, total = aw.zeros(2, "int64"), aw.zeros(1, "float64")

    def launch(values, out, which):
        kernel(1, COUNT, (aw.asarray(values), out, wide, total, which))
        return out.get()

    for which, dtype in enumerate(TYPES):
        check_expressions(launch, which, dtype)

    own = np.random.default_rng(0).integers(-(2**20), 2**20, COUNT, "int32")
    out = launch(own * 1024, aw.zeros(3 * COUNT + 6, "int32"), -1)
    waves, pairs = own.reshape(-1, target_of(wide.device).warp_size), own.reshape(-1, 2)
    inclusive, exclusive, largest = out[: 3 * COUNT].reshape(3, *waves.shape)
    np.testing.assert_array_equal(inclusive, waves.cumsum(axis=1))
    np.testing.assert_array_equal(exclusive, waves.cumsum(axis=1) - waves)
    np.testing.assert_array_equal(largest.T, np.broadcast_to(waves.max(axis=1), largest.T.shape))
    assert out[3 * COUNT :].tolist() == [*pairs.min(axis=0), 77, np.fmod(own, 64).sum(), *np.bitwise_xor.reduce(pairs)]
    assert (wide.tolist(), total.item()) == ((pairs.sum(axis=0) << 20).tolist(), own.sum() / 8)


if __name__ == "__main__":
    with aw.Device("amd"):
        main()
