"""RawModule and ReductionKernel, and the axes of an ElementwiseKernel."""

import numpy as np
import pytest

import anywarp as aw
from anywarp.kernels import declarations

TEMPLATES = """
template <class T, int kTimes> __global__ void scale(T* x) { x[threadIdx.x] *= kTimes; }
"""
VARIABLES = """
__constant__ float weights[2][2];
__device__ int calls = 5, spare;
extern "C" __global__ void weigh(float* x) { x[threadIdx.x] *= weights[threadIdx.x / 2][threadIdx.x % 2]; }
template <int kBy> __global__ void count() { atomicAdd(&calls, kBy); }
"""


def test_instances_of_a_template(cpu):
    module = aw.RawModule(code=TEMPLATES, name_expressions=["scale<int, 3>"])
    x = aw.arange(4, dtype="int32")
    module.get_function("scale<int, 3>")(1, 3, (x,))
    assert x.tolist() == [0, 3, 6, 3]
    with pytest.raises(aw.InvalidArgumentError, match="no kernel called shift"):
        module.get_function("shift")
    with pytest.raises(aw.UnsupportedError, match="code="):
        aw.RawModule(path="kernels.cubin")


def test_the_host_reads_and_writes_variables(one_device):
    module = aw.RawModule(code=VARIABLES, name_expressions=["count<2>"])
    module.get_function("count<2>")(1, 3, ())
    aw.Array((4,), "float32", module.get_global("weights"))[...] = aw.arange(4, dtype="float32")
    x = aw.full(4, 2, "float32")
    module.get_function("weigh")(1, 4, (x,))
    assert x.tolist() == [0, 2, 4, 6]
    assert aw.Array((), "int32", module.get_global("calls")).item() == 11
    with pytest.raises(aw.InvalidArgumentError, match="no variable absent"):
        module.get_global("absent")


def test_which_variables_can_be_reached():
    code = """__device__ const float* source; __constant__ int a[2 * (N + 1)] = {1, 2};
    __device__ Box<int, 2> b, c = f(1, 2);
    __constant__ const int fixed = 1; __device__ int f(int x, int y); namespace n { __device__ int hidden; }
    __device__ __align__(16) float4 d; __device__ bool operator<(A a, A b) { return true; }"""
    assert declarations.plain_variables(code) == ["source", "a", "b", "c", "d"]


WEIGHTED = aw.ReductionKernel("T x, T weight", "T y", "x * weight", "a + b", "y = 2 * a", "0", "weighted")


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((9000,), None), ((3, 700), 1), ((5000, 3), 0), ((300, 2), -1), ((4, 5, 6), (2, 0)), ((2, 0), 1), ((0, 2), 1)],
)
def test_reductions_along_any_axes(one_device, shape, axis):
    x = np.random.default_rng(0).integers(-99, 99, shape)
    np.testing.assert_array_equal(WEIGHTED(aw.asarray(x), 3, axis=axis).get(), 6 * x.sum(axis), strict=True)


def test_a_struct_with_its_place_from_a_view_into_given_outputs(one_device):
    kernel = aw.ReductionKernel(
        "T x, T shift",
        "int64 place, T least",
        "Found{x + shift, _J}",
        "b.value < a.value || (b.value == a.value && b.place < a.place) ? b : a",
        "place = a.place; least = a.value + _in_ind.size() / _out_ind.size()",
        "Found{INFINITY, 0}",
        reduce_type="Found",
        preamble="struct Found { T value; long long place; };",
    )
    x = np.random.default_rng(1).integers(0, 50, (6, 400)).astype("f")
    place, least = aw.zeros((1, 3), "int64"), aw.zeros((1, 6), "float32")[:, ::2]
    kernel(aw.asarray(x)[::-2].T, aw.arange(3, dtype="float32"), place, least, axis=0, keepdims=True)
    assert place.tolist() == [x[::-2].argmin(1).tolist()]
    assert least.tolist() == [(x[::-2].min(1) + np.arange(3) + 400).tolist()]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: WEIGHTED(x, 1, axis=(0, -1)), "each axis at most once"),
        (lambda x: WEIGHTED(x, 1, axis=1), "the shape is"),
        (lambda x: WEIGHTED(x, 1, out=x), "needs"),
        (lambda x: aw.ReductionKernel("T x", "T y", "x", "a", "y = a", None)(x[:0]), "no identity"),
        (lambda x: aw.ReductionKernel("T x", "T y", "x", "a + c", "y = a", "0")(x), "line 1 of reduce_expr"),
    ],
)
def test_bad_reductions(cpu, call, message):
    with pytest.raises(aw.InvalidArgumentError, match=message):
        call(aw.ones(4))


def test_an_elementwise_kernel_may_ask_for_axes(one_device):
    operation = """const ptrdiff_t* at = _ind.get();
    const ptrdiff_t mirrored[] = {at[1], x.shape()[1] - 1 - at[0]};
    y = x[mirrored] + x.strides()[0] * x.ndim"""
    x, y = np.arange(12, dtype=np.int32).reshape(3, 4), aw.zeros((4, 3), "int32")
    aw.ElementwiseKernel("raw T x", "T y", operation, reduce_dims=False)(aw.asarray(x), y, block_size=32)
    np.testing.assert_array_equal(y.get(), np.rot90(x) + 32)
