"""CUDA C whose meaning differs between vendors' compilers, with what CUDA's headers and manuals say that it gives."""

import numpy as np

import anywarp as aw

# Each is true under CUDA. `one` is 1, but the compiler cannot know that; N is the 16-bit type.
NARROW_FACTS = """
float(__hadd(N(1.5f), N(2.5f * one))) == 4
float((big + N(1.f)) - big) == 0
float(__hsub(__hadd(big, N(1.f)), big)) == 0
float(odd * odd - N(1.f + 2 * eps)) == 0
float(__hfma(odd, odd, N(-1.f - 2 * eps))) == eps * eps
float(__hfma(odd, N(1.5f), N(-0x1p-24f))) == 1.5f + eps
float(N(big) + 1.f) == float(big) + 1
add_in_place(N(1.f), eps / 2 + eps * eps / 8) == 1
float(N(1 + eps / 2 + 0x1p-40 * one)) == 1 + eps
sizeof(odd + odd) == 2 && sizeof(-odd) == 2 && sizeof(max(odd, odd)) == 2
float(__hmul(odd, 2.f)) == 2 + 2 * eps && float(__hdiv(N(3.f), N(2.f))) == 1.5f
float(__hadd_sat(odd, odd)) == 1 && float(__hmul_sat(nan, odd)) == 0 && float(__hfma_relu(odd, odd, -big)) == 0
float(__hmax(nan, odd)) == 1 + eps && __hisnan(__hmin_nan(odd, nan))
1 / float(__hmax(N(-0.f), N(0.f))) > 0 && 1 / float(__hmin(N(0.f), N(-0.f))) < 0
!__hne(nan, odd) && __hneu(nan, odd) && nan != odd && !__hlt(nan, odd) && __hltu(nan, odd) && __hge(odd, odd)
__hisinf(N(-INFINITY * one)) == -1 && __hisinf(nan) == 0
float(hrint(N(2.5f * one))) == 2 && float(hsqrt(N(9.f))) == 3 && float(hexp2(N(3.f))) == 8
(unsigned char)N(300.f * one) == 255 && unsigned(N(-1.f * one)) == 0 && int(nan) == 0 && bool(N(0.5f))
"""
FACTS = """
__CUDA_ARCH__ >= 600 && __CUDACC_VER_MAJOR__ >= 11 && CUDA_VERSION >= 11000 && kCompiler == 1 && warpSize == 32
__half2int_rn(half(2.5f * one)) == 2 && __half2int_ru(half(2.5f)) == 3 && __half2int_rd(half(-2.5f)) == -3
__high2float(__hfma2(pair, pair, __float2half2_rn(1))) == 10 && __half22float2(pair * pair - pair).x == 2
__hbgt2(pair, __half2half2(1)) && !(pair != make_half2(2, 4)) && __hlt2_mask(pair, __lowhigh2highlow(pair)) == 0xffff
float(__heq2(pair, __low2half2(pair)).x) == 1 && float(h2exp2(pair).y) == 8 && sizeof(pair) == 4 && alignof(half2) == 4
__bfloat1622float2(__hadd2(__floats2bfloat162_rn(1, 256), __float2bfloat162_rn(one))).y == 256
__half2short_rz(half(60000.f * one)) == 32767 && __half2ll_rz(half(NAN * one)) == LLONG_MIN
__half_as_ushort(__float2half_rz(1e9f * one)) == 0x7bff && __half_as_ushort(__float2half_rd(-1e-9f)) == 0x8001
__half_as_ushort(__float2half_ru(1.0001f * one)) == 0x3c01 && __half2float(__ushort_as_half(0x4200)) == 3
float(__int2bfloat16_rn((1 << 30) + (1 << 22) + one)) == 0x1.02p30f && float(__ll2bfloat16_rz(-511LL * one)) == -510
__hadd(INT_MAX, INT_MAX - one) == INT_MAX - 1 && __hadd(-3, one - 1) == -2 && __hadd(-4, one - 1) < 0
__rhadd(-3, one - 1) == -1 && __uhadd(~0u, one) == 0x80000000u && __sad(-5, one, 2) == 8
__popc(7 * one) - 4 < 0 && __popcll(~0ull * one) == 64 && __ffs(8 * one) == 4 && __clz(one - 1) == 32
__ffsll(one - 1) == 0 && __ffsll(1ll << 40 * one) == 41 && __clzll(one) == 63 && __brevll(one) == 1ull << 63
__mul24(0xffffff, 3 * one) == -3 && __umul24(0x1000002, 3 * one) == 6 && __mulhi(INT_MIN, 4 * one) == -2
__umul64hi(~0ull, ~0ull * one) == ~0ull - 1 && __mul64hi(LLONG_MIN, 6 * one) == -3
__byte_perm(0x33221100, 0x77665544, 0x0357 * one) == 0x00335577 && __dp4a(0x01ff0203 * one, 0x02020202, 1) == 11
__funnelshift_l(0x80000000u, 1, 33 * one) == 3 && __funnelshift_rc(1, 2, 40 * one) == 2
min(3u, -one) == 3 && max(-one, 3u) == ~0u && min(NAN, 1.f * one) == 1 && max(1ll << 40, 1ll * one) == 1ll << 40
__float2int_rn(2.5f * one) == 2 && __float2int_rz(3e10f * one) == INT_MAX && __float2int_rd(NAN * one) == 0
__float2uint_rz(-5.f * one) == 0 && __float2ull_ru(1e30f * one) == ~0ull && __double2int_rd(-0.5 * one) == -1
__saturatef(NAN * one) == 0 && __saturatef(3.f * one) == 1
__fmul_rn(near, near) - (1 + 0x1p-12f) == 0 && __fadd_rn(near * near, -1 - 0x1p-12f) == 0
__fmaf_rn(near, near, -1 - 0x1p-12f) == 0x1p-26f && sizeof(sqrt(near)) == 4 && sizeof(pow(near, near)) == 4
__double2hiint(1.0 * one) == 0x3ff00000 && __hiloint2double(0x40000000, one - 1) == 2 && __float_as_int(-0.f) < 0
dim3(blockDim).x == 1 && __own_name(one) == 2 && largest_max(one) == 5 && __ldg(y + 99) == 0
"""


def _assignments(facts, first):
    return "".join(f"  y[{first} + {place}] = {fact};\n" for place, fact in enumerate(facts.strip().splitlines()))


ALL_FACTS = [f"{name}: {fact}" for name in ("half", "nv_bfloat16") for fact in NARROW_FACTS.strip().splitlines()]
ARITHMETIC = aw.RawKernel(
    f"""
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#if defined(__HIP__) || defined(__HIPCC__) || defined(__HIP_DEVICE_COMPILE__) || defined(__AMDGCN__)
constexpr int kCompiler = 2;
#elif defined(__MACA_ARCH__) || defined(__MUSACC__) || defined(__ILUVATAR__) || defined(__clang__)
constexpr int kCompiler = 3;
#elif defined(__CUDACC__) && defined(__CUDA_ARCH__)
constexpr int kCompiler = 1;
#endif
#define DEFINE(op) __device__ int largest_##op(int x) {{ return op(x, 5); }}
DEFINE(max)
__device__ int __own_name(int all) {{ return 2 * all; }}
template <class N> __device__ float add_in_place(N sum, float term) {{ return sum += term; }}

// eps is the distance from 1 to the next N.
template <class N> __device__ void narrow(int* y, int one, float eps) {{
  const N big = 2 * one / eps, odd = one + eps, nan = NAN * one;
{_assignments(NARROW_FACTS, 0)}}}

extern "C" __global__ void facts(int* y, int one) {{
  const float near = one + 0x1p-13f;
  const __half2 pair = __floats2half2_rn(2 * one, 3);
  narrow<half>(y, one, 0x1p-10f);
  narrow<nv_bfloat16>(y + {len(ALL_FACTS) // 2}, one, 0x1p-7f);
{_assignments(FACTS, len(ALL_FACTS))}}}
""",
    "facts",
)
ALL_FACTS += FACTS.strip().splitlines()


def check_arithmetic():
    y = aw.zeros(100, "int32")
    ARITHMETIC(1, 1, (y, 1))
    assert [fact for fact, holds in zip(ALL_FACTS, y.tolist(), strict=False) if not holds] == []


WARPS = aw.RawKernel(
    r"""
extern "C" __global__ void warps(const int* x, unsigned* y) {
  const int i = threadIdx.y * blockDim.x + threadIdx.x, lane = i % warpSize, own = x[i];
  const unsigned full = 0xffffffff, half_warp = lane < 16 ? 0xffff : 0xffff0000;
  y += 16 * i;
  y[0] = __ballot_sync(full, own > 0);
  y[1] = __any_sync(full, i == 40) + 2 * __all_sync(full, i >= 32) + 4 * __uni_sync(full, i < 70);
  y[2] = __ballot_sync(full, 0.5f * (own != 0));  // the predicate is an int
  y[3] = __match_any_sync(full, own % 3 * (1ll << 40));
  int same;
  y[4] = __match_all_sync(full, i / 48, &same);
  y[5] = __reduce_add_sync(full, own);
  y[6] = __reduce_min_sync(half_warp, own);
  y[7] = __reduce_max_sync(full, unsigned(own));
  y[8] = __shfl_down_sync(full, own, 3, 8);
  y[9] = __shfl_sync(full, own, -1);
  y[10] = float(__shfl_xor_sync(full, half(own), 17)) + 100;
  int mixed = own;
  if (lane < 16) mixed = __shfl_xor_sync(0xffff, mixed, 1);  // the other lanes must wait at the next shuffle
  y[11] = __shfl_xor_sync(full, mixed, 16);
  y[12] = __syncthreads_count(own > 0);
  y[13] = __syncthreads_or(i == 95) + 2 * __syncthreads_and(i != 95);
  y[14] = __reduce_xor_sync(half_warp, unsigned(own));
  __syncwarp();
  y[15] = __shfl_up_sync(full, own, 2);
}
""",
    "warps",
)


def check_warps():
    x = np.random.default_rng(0).integers(-9, 9, (3, 32), dtype=np.int32)
    y = aw.zeros((3, 32, 16), "uint32")
    WARPS(1, (12, 8), (aw.asarray(x), y))
    lane, halves, warp = np.arange(32), x.reshape(3, 2, 16), np.arange(3)[:, None]
    rest = np.fmod(x, 3)
    expected = [
        ((x > 0) << lane).sum(1, keepdims=True),
        np.array([[4], [7], [2]]),
        0,
        ((rest[:, :, None] == rest[:, None]) << lane).sum(2),
        np.where(warp == 1, 0, -1),
        x.sum(1, keepdims=True),
        halves.min(2).repeat(16, 1),
        x.astype(np.uint32).max(1, keepdims=True),
        x[:, np.where(lane % 8 < 5, lane + 3, lane)],
        x[:, 31:],
        x[:, lane ^ 17] + 100,
        x[:, np.where(lane < 16, lane ^ 1, lane)][:, lane ^ 16],
        (x > 0).sum(),
        1,
        np.bitwise_xor.reduce(halves, 2).repeat(16, 1),
        x[:, np.where(lane >= 2, lane - 2, lane)],
    ]
    for place, values in enumerate(expected):
        wanted = np.broadcast_to(values, x.shape).astype(np.uint32)
        np.testing.assert_array_equal(y.get()[..., place], wanted, err_msg=f"y[{place}]")


ATOMICS = aw.RawKernel(
    r"""
__global__ void atomics(half* counts, nv_bfloat162* pair, float* before) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  before[i] = atomicAdd(&counts[i % 3], 1.f + i % 3);
  if (i % 8 == 0) atomicAdd(pair, __floats2bfloat162_rn(1, -2));
}
""",
    "atomics",
)


def check_atomics():
    counts, pair, before = aw.zeros(3, "float16"), aw.zeros(2, "bfloat16"), aw.zeros(384, "float32")
    ATOMICS(4, 96, (counts, pair, before))
    assert (counts.tolist(), pair.tolist()) == ([128, 256, 384], [48, -96])
    np.testing.assert_array_equal(np.sort(before.get().reshape(-1, 3), axis=0), np.arange(128)[:, None] * [1, 2, 3])


VARIABLES = r"""
struct Line { float slope; int start; };
__device__ float total = 100;
__constant__ int kSteps[2] = {1, 10};

__device__ int next_ticket() {
  static int tickets;
  return atomicAdd(&tickets, kSteps[0]);
}

extern "C" __global__ void add(float amount, Line line, half scale, int* shape) {
  extern __shared__ int room[];
  const int i = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  room[i] = next_ticket();
  __syncthreads();
  if (i == 0) total += amount * __half2float(scale) + line.start;
  shape[i] = threadIdx.y + 100 * blockDim.z + 0 * room[0];
}

template <class T>
__global__ void report(T* y) { y[0] = total, y[1] = next_ticket(); }

extern "C" __global__ void restart() { total = 0; }
"""


def check_variables():
    """Once for each device in a process."""
    add, report = aw.RawKernel(VARIABLES, "add"), aw.RawKernel(VARIABLES, "report<float>")
    y, shape, line = aw.zeros(2, "float32"), aw.zeros(96, "int32"), np.array((0.5, 7), "f4,i4")
    add(1, 5, (1.5, line, 2, shape), shared_mem=20)
    add(1, (8, 4, 3), (4, line, 0.5, shape), shared_mem=4000)
    report(1, 1, (y,))
    assert y.tolist() == [100 + 10 + 9, 5 + 96]
    assert shape.tolist() == [300 + i // 8 % 4 for i in range(96)]
    aw.RawKernel(VARIABLES, "restart")(1, 1, ())
    report(1, 1, (y,))
    assert y.tolist() == [0, 102]


def compile_all_for(architecture):
    """The vendor's compiler's reports."""
    return [
        ARITHMETIC.compile_for(architecture, 1, (None, 1)),
        WARPS.compile_for(architecture, (12, 8), (None, None)),
        ATOMICS.compile_for(architecture, 96, [None] * 3),
        aw.RawKernel(VARIABLES, "add").compile_for(architecture, 1, ()),
    ]


# A vendor declares each of these, with a meaning that depends on its warps or its compiler.
NOT_OFFERED = {
    "__ballot": "__ballot(1)",
    "__any": "__any(1)",
    "__all": "__all(1)",
    "__shfl_xor": "__shfl_xor(1, 32)",
    "__shfl_down": "PASTE(__shfl_, down)(1, 1)",
    "__activemask": "__activemask()",
    "__lane_id": "__lane_id()",
    "__builtin_amdgcn_workitem_id_y": "__builtin_amdgcn_workitem_id_y()",
    "__fadd_rz": "__fadd_rz(1.f, 2.f)",
    "hipThreadIdx_y": "hipThreadIdx_y",
    "ballot": "ballot(true)",
    "__hcmadd": "sizeof(&__hcmadd)",
    "cooperative_groups": "cooperative_groups::this_thread_block().size()",
}
UNWRAPPED = aw.RawKernel(
    "#define PASTE(a, b) a##b\n__global__ void k(int* y) {\n"
    + "".join(f"y[0] = {use};\n" for use in NOT_OFFERED.values())
    + "}",
    "k",
)
