"""TileLang's words that anywarp lacks, each with what to write in its place."""

import re
from typing import Any

from ..ir.nodes import TileError

_ONLY_NVIDIA = "which only NVIDIA's cards have"
_REASONS = {
    r".*tma_.*|copy_cluster": f"uses the tensor memory accelerator, {_ONLY_NVIDIA}. Use T.copy in T.Pipelined",
    r".*(tcgen05|tmem).*": f"uses tensor memory, {_ONLY_NVIDIA}. Use T.gemm, with its sums in T.alloc_fragment",
    r".*(wgmma|warpgroup|descriptor).*": f"drives a group of warps, {_ONLY_NVIDIA}. T.gemm does that where it can",
    r".*[Cc]luster.*|clc_.*": f"uses clusters of blocks, {_ONLY_NVIDIA}. Use T.Kernel, and share through global memory",
    r".*barrier.*|ws|ws_op|WS.*|annotate_ws_schedule|shuffle_elect|fence_proxy_async": (
        f"is for warps with roles of their own, which wait at barriers in memory, {_ONLY_NVIDIA}. "
        "Let the whole block copy and multiply, in T.Pipelined"
    ),
    r".*gemm_blockscaled": f"scales inside the matrix unit, {_ONLY_NVIDIA}. Multiply the sums of T.gemm by the scales",
    r"gemm_sp.*": "multiplies 2:4 sparse tiles, which few cards can. Expand the tile, and use T.gemm",
    r"ptx_.*|(tvm_)?mma_.*|tvm_mfma.*|ds_read_.*|(ld|st)[gs]\d+": (
        "is an instruction of one vendor's. Use T.copy, T.vectorized and T.gemm"
    ),
    r"call_extern|call_pure_extern|call_intrin|access_ptr|address_of|CUDASourceCodeKernel": (
        "is for calling a vendor's source. Write that part as a T.macro, or the kernel as an anywarp.RawKernel"
    ),
    r"ptr|make_tensor|handle": "takes a bare address, whose edges cannot be checked. Pass a T.Tensor and offsets",
    r"(u?int|b?float)\w+x\d+|(add|sub|mul|fma|max|min|abs)2|Broadcast|Ramp": (
        "is for vectors in one register. Write each element in T.vectorized or T.Parallel, whose accesses are wide"
    ),
    r"ieee_.*": "fixes how one operation rounds, which compilers here may fuse. Use Python's operators and T.sqrt",
    r"s?block|launch_thread|let|(match|decl)_buffer": "is TVMScript's. Use T.Kernel, T.Tensor and Python's `=`",
    r"rng_.*": "draws from cuRAND. Fill a tensor with anywarp.random, and pass that",
    r"activemask": "tells how one card happens to schedule its lanes. Use T.ballot of the branch's condition",
}


class UnknownWordError(TileError, AttributeError):
    pass


def __getattr__(name: str) -> Any:
    for pattern, reason in _REASONS.items():
        if re.fullmatch(pattern, name):
            raise UnknownWordError(f"T.{name} {reason}.")
    raise UnknownWordError(f"anywarp's tile language has no T.{name}. docs/tile-language.md lists what it has.")
