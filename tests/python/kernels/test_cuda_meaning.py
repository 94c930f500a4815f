"""CUDA C means what it means under CUDA, or does not compile."""

import re

import numpy as np
import pytest

import anywarp as aw
from anywarp.kernels import declarations
from support import cuda_meaning
from support.amd_emulator import ROCM, needs_rocm, run_card_tests
from support.devices import CARD, FULL, on_card

COMPILERS = [
    "sm_90",
    pytest.param("amd:gfx942", marks=needs_rocm),
    *(["sm_60", pytest.param("amd:gfx1100", marks=needs_rocm)] if FULL else []),
]


@pytest.fixture(params=COMPILERS)
def architecture(request, monkeypatch):
    if ROCM:
        monkeypatch.setenv("ANYWARP_AMD_ROOT", ROCM)
    return request.param


def test_arithmetic_and_macros(device):
    cuda_meaning.check_arithmetic()


def test_atomic_sums_of_16_bit_floats(device):
    cuda_meaning.check_atomics()


# One for each vendor's spelling of shuffles and votes.
@pytest.mark.parametrize(
    "name", ["sim:sm_90", "sim:gfx928", "sim:gfx1100", "sim:xcore1000", "sim:ivcore11", "sim:mp_22", on_card(CARD)]
)
def test_a_warp_has_32_lanes_in_every_function(name):
    with aw.Device(name):
        cuda_meaning.check_warps()


def test_a_variable_has_one_copy_for_all_blocks_arguments_and_kernels(device):
    cuda_meaning.check_variables()
    x, line = aw.zeros(1, "int32"), np.array((0.5, 7), "f4,i4")
    add = aw.RawKernel(cuda_meaning.VARIABLES, "add")
    for call, message in [
        (lambda: add(1, 1, (1, line, 1, x), shared_mem=20 + (48 << 10)), "max_dynamic_shared_size_bytes"),
        (lambda: aw.RawKernel(cuda_meaning.VARIABLES, "report<int>")(1, 1, (x,)), "before you launch the first"),
        (lambda: add(1, 1, (x, line, 1, x)), "Argument 1 of add must be a number"),
        (lambda: add(1, 1, (1, line, 1)), "takes 4 arguments"),
    ]:
        with pytest.raises(aw.Error, match=message):
            call()


def test_real_compilers_take_them(architecture):
    assert all(report["registers"] > 0 for report in cuda_meaning.compile_all_for(architecture))


@needs_rocm
@pytest.mark.parametrize("chip", ["gfx942", "gfx1100"] if FULL else ["gfx942"])
def test_the_machine_code_of_hiprtc_gives_the_same(chip):
    assert run_card_tests(chip, "kernels/test_cuda_meaning.py", "not machine_code") >= 8


def assert_every_line_is_refused(error):
    lines = {int(line) for line in re.findall(r"k\.cu[:(](\d+)\)?[:\d]*: (?:error|note: in expansion)", str(error))}
    assert [name for line, name in enumerate(cuda_meaning.NOT_OFFERED, 3) if line not in lines] == []
    assert "Use __ballot_sync" in str(error)
    assert "aw__" not in str(error)


def test_no_intrinsic_of_a_real_compiler_is_reachable(architecture):
    with pytest.raises(aw.CompileError) as caught:
        cuda_meaning.UNWRAPPED.compile_for(architecture, 1, (None,))
    assert_every_line_is_refused(caught.value)


def test_no_intrinsic_of_a_card_is_reachable(device):
    with pytest.raises(aw.CompileError) as caught:
        cuda_meaning.UNWRAPPED(1, 1, (aw.zeros(1, "int32"),))
    assert_every_line_is_refused(caught.value)


def test_the_simulator_reports_lanes_whose_masks_disagree(cpu):
    kernel = aw.RawKernel("__global__ void k(int* y) { *y = __shfl_sync(threadIdx.x ? ~0u : 3u, 1, 0); }", "k")
    with pytest.raises(aw.DeviceError, match="different masks"):
        kernel(1, 32, (aw.zeros(1, "int32"),))


def test_assembly_may_not_read_a_flat_thread_index(cpu):
    kernel = aw.RawKernel('__global__ void k(int* y) { asm("mov.u32 %0, %%tid.y;" : "=r"(y[0])); }', "k")
    with pytest.raises(aw.CompileError, match="Use threadIdx"):
        kernel(1, (4, 4), (aw.zeros(1, "int32"),))


ROUNDING = """
template <class N> __device__ void each(const float* x, float* y, int i, int count) {
  const N a = x[i], b = x[count + i], c = x[2 * count + i];
  const N results[] = {a + b, a - b, a * b, a / b, a * b + c, __hfma(a, b, c), hsqrt(__habs(a))};
  for (int k = 0; k < 7; ++k) y[k * count + i] = results[k];
}
__global__ void rounding(const float* x, float* y, int count, bool is_half) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  is_half ? each<half>(x, y, i, count) : each<nv_bfloat16>(x, y, i, count);
}
"""


def nearest_bfloat16(values):
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def test_each_operation_on_16_bit_floats_is_correctly_rounded(device):
    rng, count = np.random.default_rng(0), 4096
    for is_half, rounded in ((True, lambda x: x.astype(np.float16).astype(float)), (False, nearest_bfloat16)):
        a, b, c = x = rounded(rng.normal(size=(3, count)) * 2.0 ** rng.integers(-9, 4, (3, count)))
        y = aw.zeros((7, count), "float32")
        aw.RawKernel(ROUNDING, "rounding")(count // 64, 64, (aw.asarray(x, "float32"), y, count, is_half))
        with np.errstate(all="ignore"):
            exact = np.array([a + b, a - b, a * b, a / b, rounded(a * b) + c, a * b + c, np.sqrt(abs(a))])
            np.testing.assert_array_equal(y.get(), rounded(exact))


def test_elementwise_computes_in_float32_as_cupy_does_but_intrinsics_round(device):
    code = "y = (a + b) - a; z = __hsub(__hadd(a, b), a) + __half2float(b); z += max(a, b) > 0"
    kernel = aw.ElementwiseKernel("T a, T b", "T y, T z", code)
    y, z = kernel(aw.full(2, 2048, "float16"), 1 + 2**-11 + 2**-40)
    assert (y.tolist(), z.tolist()) == ([1 + 2**-10] * 2, [4] * 2)


def test_an_elementwise_kernel_keeps_its_variables_across_layouts(device):
    kernel = aw.ElementwiseKernel("int32 x", "int32 y", "y = atomicAdd(&seen, x)", preamble="__device__ int seen;")
    ones = aw.ones((4, 6), "int32")
    kernel(ones)
    kernel(ones[::2, ::3])
    assert kernel(5, aw.zeros(1, "int32")).item() == 28


@pytest.mark.parametrize(
    "code",
    [
        "__device__ int calls;",
        "__constant__ int calls[2] = {}; __global__ void k() { calls[1] += 1; }",
        "static __device__ volatile unsigned done = 0, more;",
        "namespace a { __device__ __align__(16) float4 table[4 * (N + 1)]; }",
        "__device__ const float* source;",
        "__device__ Box<const int> box;",
        "__device__ int start(kFirst);",
        "__device__ float (*chosen)(float);",
        "int __device__ after{};",
        "__device__ int f() { static int calls = 0; return ++calls; }",
        "#define GLOBAL __device__\nGLOBAL int calls;",
        "#define COUNTER(name) \\\n  __device__ int name = 0;\nCOUNTER(a)",
        "#define COUNTER(name) __device__ int name\nCOUNTER(a);",
        "#define DEVICE __device__\n#define GLOBAL DEVICE\nGLOBAL int calls;",
        "template <class T = int> __device__ T largest;",
        "char quote = '\"'; __device__ int calls; // \"",
    ],
)
def test_variables_are_found(code):
    assert declarations.has_variables(code)


def test_sources_without_variables_are_compiled_for_their_block():
    assert not declarations.has_variables("""
#define DEVICE static __device__ __forceinline__
__constant__ float weights[3] = {1, 2, 1};  // __device__ int calls;
__device__ const int kSizes[] = {1, 2};
static constexpr int kTile = 16;
__device__ float twice(float x);
DEVICE float twice(float x) { static __shared__ float tile[kTile]; return static_cast<float>(weights[1] * x); }
struct Pair {
  float a;
  __device__ Pair() = default;
  __device__ Pair(float a) : a(a) {}
  __device__ bool operator==(const Pair& other) const { return a == other.a; }
  __host__ __device__ float operator()(int i) const { return a; }
  __device__ float& operator[](int i) { return a; }
};
template <class T> __device__ inline auto first(const T* x) -> T { return x[0]; }
""")
