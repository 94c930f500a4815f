"""RawKernel and ElementwiseKernel."""

import subprocess
import sys

import numpy as np
import pytest

import anywarp as aw
from support.user_kernels import check_cuda_c

SCALE = 'extern "C" __global__ void scale(float* x, float by) {\n  x[threadIdx.x] *= by * TIMES;\n}\n'


def test_indices_shared_memory_shuffles_and_atomics(device):
    check_cuda_c()


def test_they_run_on_the_cpu_too(cpu):
    check_cuda_c()


def test_a_numpy_array_is_changed_in_place_and_a_windows_file_is_the_same(cpu):
    x = np.ones(4, np.float32)
    aw.RawKernel("\ufeff" + SCALE.replace("\n", "\r\n"), "scale", options=("-DTIMES=3",))(1, 4, (x, 2.0))
    assert x.tolist() == [6] * 4


def test_a_record_is_passed_by_value(device):
    code = "struct Line { float slope; int start; };\n__global__ void draw(float* y, Line line) {"
    code += "y[threadIdx.x] = line.start + line.slope * threadIdx.x; }"
    y = aw.zeros(3, "float32")
    aw.RawKernel(code, "draw")(1, 3, (y, np.array((0.5, 7), "f4,i4")))
    assert y.get().tolist() == [7, 7.5, 8]


def test_a_compile_error_names_the_users_line(device):
    with pytest.raises(aw.CompileError, match=r"(?s)line 2 of scale.cu:\n    x\[threadIdx.x\] \*= by \* TIMES;.*TIMES"):
        aw.RawKernel(SCALE, "scale")(1, 4, (aw.ones(4, "float32"), 2.0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda k, x: k(1, 2048, (x, 1.0)), aw.InvalidArgumentError, "1024"),
        (lambda k, x: k(1, 0, (x, 1.0)), aw.InvalidArgumentError, "block"),
        (lambda k, x: k(1, 4, x), TypeError, "tuple"),
        (lambda k, x: k(1, 4, ([1.0], 1.0)), TypeError, "not list"),
        (lambda k, x: k(1, 4, (x, x)), aw.CompileError, "not a pointer"),
        (lambda k, x: k(1, 4, (x, 1.0), shared_mem=1 << 24), aw.Error, "shared"),
        (lambda k, x: aw.RawKernel("\n#include <thrust/sort.h>", "f"), aw.CompileError, "f.cu:2: thrust/sort.h"),
        (lambda k, x: aw.RawKernel(SCALE, "f(); g"), aw.InvalidArgumentError, "not the name"),
        (lambda k, x: aw.RawKernel(SCALE, "f", ("-arch=sm_80",)), aw.CompileError, "-arch"),
    ],
)
def test_bad_calls(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(aw.RawKernel(SCALE, "scale", ("-DTIMES",)), aw.ones(4, "float32"))


def test_the_simulator_reports_a_write_past_the_end():
    script = "import anywarp as aw; x = aw.ones(4, 'float32', device='sim:gfx906');"
    script += "aw.RawKernel('__global__ void stray(float* x) { x[-(1LL << 40)] = 1; }', 'stray')(1, 1, (x,)); x.get()"
    assert (
        "stray"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.split("Error:")[1]
    )


def test_dynamic_shared_memory_outside_a_function(device):
    code = "namespace mine\n{\nextern __shared__ int room[];\n__global__ void flip(int* x) {\n"
    code += "room[threadIdx.x] = x[threadIdx.x]; __syncthreads(); x[threadIdx.x] = room[99 - threadIdx.x]; } }"
    x = aw.arange(100, dtype="int32")
    aw.RawKernel(code, "mine::flip")(1, 100, (x,), shared_mem=400)
    assert x.tolist() == list(range(100))[::-1]


SQUARED_DIFFERENCE = aw.ElementwiseKernel("T x, T y", "T z", "z = (x - y) * (x - y)", "squared_difference")


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_elementwise_broadcasts_views_and_numbers(device, dtype):
    x = np.arange(1400).reshape(2, 20, 35).astype(dtype) % 23
    ours = aw.asarray(x)
    result = SQUARED_DIFFERENCE(ours[:, ::-2], ours[0, :10, :1])
    assert result.dtype.name == dtype
    np.testing.assert_array_equal(result.get(), (x[:, ::-2] - x[0, :10, :1]) ** 2)
    assert SQUARED_DIFFERENCE(ours, 5, ours) is ours
    np.testing.assert_array_equal(ours.get(), (x - 5) ** 2)


def test_elementwise_with_raw_arguments_a_preamble_and_two_outputs(device):
    kernel = aw.ElementwiseKernel(
        "raw float32 x, int32 shift",
        "float32 back, bool big",
        "back = twice(x[_ind.size() - 1 - i]) + shift; big = back > 5",
        preamble="__device__ float twice(float v) { return 2 * v; }",
    )
    back, big = kernel(aw.arange(4, dtype="float32"), 1, size=4)
    assert (back.get().tolist(), big.get().tolist()) == ([7, 5, 3, 1], [True, False, False, False])


def test_elementwise_takes_numpy_and_empty_arrays(cpu):
    assert SQUARED_DIFFERENCE(np.arange(3.0), 1.0).tolist() == [1, 0, 1]
    assert SQUARED_DIFFERENCE(aw.zeros((0, 3)), 1.0).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: SQUARED_DIFFERENCE(x, x.astype("int32")), TypeError, "astype"),
        (lambda x: SQUARED_DIFFERENCE(x, x[:3]), aw.InvalidArgumentError, "do not broadcast"),
        (lambda x: SQUARED_DIFFERENCE(x, x, x[:1]), aw.InvalidArgumentError, "output z"),
        (lambda x: SQUARED_DIFFERENCE(x, x, np.frombuffer(bytes(16), "f4")), aw.InvalidArgumentError, "read-only"),
        (lambda x: SQUARED_DIFFERENCE(x), TypeError, "2 inputs"),
        (lambda x: aw.ElementwiseKernel("float x", "T y", ""), aw.InvalidArgumentError, "float32 x"),
        (lambda x: aw.ElementwiseKernel("T x", "T y", "y = x;\ny += z")(x), aw.CompileError, "line 2 of operation"),
    ],
)
def test_bad_elementwise_calls(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(aw.ones(4, "float32"))
