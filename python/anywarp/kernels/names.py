"""Keeps a vendor's intrinsics and macros away from a user's CUDA C.

Vendors declare CUDA's names with other meanings, and names of their own. Nobody can list them all, but nearly all start
with two underscores. So each such name in the user's text gets the prefix `aw`. It then means what the headers in
src/kernels/gpu/user define, or nothing.
"""

import re

# Comments and literals, in which no word is a name.
NOT_CODE = r""""(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\\n])'|//(?:\\\n|[^\n])*|/\*.*?\*/"""

# These mean the same to every compiler. The 16-bit types are macros of ours.
_KEPT = """
__device__ __host__ __shared__ __constant__ __forceinline__ __noinline__ __inline__ __inline __align__ __restrict__
__restrict __asm__ __asm __volatile__ __typeof__ __alignof__ __int128 __int128_t __uint128_t __extension__
__attribute__ __aligned__ __packed__ __always_inline__ __unused__ __may_alias__ __vector_size__
__VA_ARGS__ __VA_OPT__ __LINE__ __FILE__ __COUNTER__ __func__ __FUNCTION__ __PRETTY_FUNCTION__ __cplusplus __LP64__
__builtin_expect __builtin_unreachable __builtin_assume __builtin_assume_aligned
__half __half2 __nv_bfloat16 __nv_bfloat162
"""
_RENAMED = (
    rf"(?!(?:{'|'.join(_KEPT.split())})\b)"
    r"(?:__\w*|h2?(?:trunc|ceil|floor|rint|r?sqrt|rcp|log|log2|log10|exp|exp2|exp10|sin|cos|tanh|tanh_approx)"
    r"|_Float16|hip[A-Z_]\w*|amd_\w+|(?:un)?safeAtomic\w+|wall_clock64|cooperative_groups|nvcuda"
    r"|make_(?:half2|bfloat162)|syncthreads_\w+)\b"
)
# A name behind ## is the end of another name.
_TOKEN = re.compile(rf"{NOT_CODE}|##\s*\w+|\b({_RENAMED})", re.DOTALL | re.ASCII)

# What NVRTC defines. Other vendors' cards count as compute capability 8.0, the first with all that is offered here.
MACROS = """
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 600
#define aw__CUDA_ARCH__ __CUDA_ARCH__
#else
#define aw__CUDA_ARCH__ 800
#endif
#define aw__CUDA_ARCH_LIST__ aw__CUDA_ARCH__
#define aw__CUDACC__ 1
#define aw__CUDACC_RTC__ 1
#define aw__CUDACC_VER_MAJOR__ 12
#define aw__CUDACC_VER_MINOR__ 0
#define aw__CUDACC_VER_BUILD__ 0
#undef CUDA_VERSION
#undef CUDART_VERSION
#define CUDA_VERSION 12000
#define CUDART_VERSION 12000
"""

_NO_MASK = re.compile(r"\baw(__(?:ballot|any|all|shfl|shfl_up|shfl_down|shfl_xor))\b")


def renamed(code: str) -> str:
    return _TOKEN.sub(lambda found: f"aw{found[1]}" if found[1] else found[0], code)


def explained(messages: str) -> str:
    """A compiler's messages with the user's own names again, and a remedy where one of them may be missing."""
    complaints = "\n".join(line for line in messages.splitlines() if "error" in line)
    if old := _NO_MASK.search(complaints):
        messages += f"\nCUDA has dropped {old[1]}. Use {old[1]}_sync, with the mask of the lanes that take part."
    elif re.search(r"\baw__", complaints):
        messages += "\nanywarp offers only the intrinsics that mean the same on every card. See docs/kernels.md."
    return re.sub(rf"\baw(?={_RENAMED})|\baw_(?=(?:min|max|any|all|ballot|half2?)\b)", "", messages, flags=re.ASCII)
