"""The deeper paths from which programs import. Each is a module with a few of this package's names."""

import sys
from types import ModuleType
from typing import Any

import anywarp.tile.language as T
from anywarp import UnsupportedError, tile

from . import driver, layout, profiler, testing, transform, tvm

_EMITTER = "writes one vendor's matrix instructions by hand. Use T.gemm, which finds those of the card"
_SPARSE = "is for products of 2:4 sparse tiles, which few cards can do. Expand the tile, and use T.gemm"
_CARVER = "belongs to TileLang's model of NVIDIA's and AMD's cards. Give the autotuner a list of configs"


def _refused(name: str, reason: str) -> type:
    """Importing it is harmless, since a program may use it only on another path."""

    def refuse(*_: Any, **__: Any) -> None:
        raise UnsupportedError(f"{name} {reason}.")

    return type(name, (), {"__init__": refuse})


def _refusing(reason: str, *names: str) -> dict[str, Any]:
    return {name: _refused(name, reason) for name in names}


class _TypeNames:
    def __getitem__(self, torch_type: Any) -> str:
        return str(T.dtype(torch_type))


def _fp8_type(fp8_format: str = "e4m3") -> Any:
    return T.dtype(f"float8_{fp8_format}")


_SWIZZLES: dict[str, Any] = dict.fromkeys(
    ("make_mma_swizzle_layout", "make_mfma_swizzle_layout"), layout.make_swizzled_layout
)
_SWIZZLES["get_swizzle_layout"] = lambda row, col, *_, **__: (row, col)
_MMA = ("TensorCoreIntrinEmitter", "INT4TensorCoreIntrinEmitter", "TensorCoreIntrinEmitterWithLadderTransform")
_MFMA = ("MatrixCoreIntrinEmitter", "MatrixCorePreshuffleIntrinEmitter")
_MODULES: dict[str, dict[str, Any]] = {
    "tilelang.carver.arch": _refusing(_CARVER, "CUDA", "CDNA"),
    "tilelang.carver.arch.driver": vars(driver),
    "tilelang.carver.roller.rasterization": _refusing(_CARVER, "NoRasterization"),
    "tilelang.carver.template": _refusing(_CARVER, "MatmulTemplate", "ConvTemplate", "FlashAttentionTemplate"),
    "tilelang.contrib.nvcc": vars(driver),
    "tilelang.cuda.intrinsics": _SWIZZLES | _refusing(_EMITTER, *_MMA),
    "tilelang.cuda.intrinsics.layout.mma_layout": _SWIZZLES,
    "tilelang.cuda.intrinsics.macro.mma_macro_generator": _refusing(_EMITTER, *_MMA),
    "tilelang.cuda.intrinsics.sparse_layout": _refusing(
        _SPARSE, "GROUP_CONFIG", "get_e_factor", "get_e_replicate_factor"
    ),
    "tilelang.engine.callback": _refusing(
        "edits the CUDA source that TileLang writes. Use an anywarp.RawKernel", "register_cuda_postproc_callback"
    ),
    "tilelang.tools.cuda": _refusing("traces with NVIDIA's IKET. Use T.print", "iket"),
    "tilelang.engine.param": {"KernelParam": tile.Parameter},
    "tilelang.intrinsics": _SWIZZLES | _refusing(_EMITTER, *_MMA),
    "tilelang.intrinsics.mma_layout": _SWIZZLES,
    "tilelang.intrinsics.mma_macro_generator": _refusing(_EMITTER, *_MMA),
    "tilelang.language.dtypes": {name: value for name, value in vars(T).items() if isinstance(value, T.dtype)}
    | {"dtype": T.dtype, "_TORCH_DTYPE_TO_STR": _TypeNames()},
    "tilelang.language.fp8": {
        "determine_fp8_type": _fp8_type,
        "determine_torch_fp8_type": lambda fp8_format="e4m3": _fp8_type(fp8_format).as_torch(),
    },
    "tilelang.primitives.gemm.base": {"GemmWarpPolicy": T.GemmWarpPolicy},
    "tilelang.rocm.intrinsics.mfma_macro_generator": _refusing(_EMITTER, *_MFMA),
    "tilelang.tileop.base": {"GemmWarpPolicy": T.GemmWarpPolicy},
    "tilelang.tools": _refusing("reads TVM's form of a program. Use kernel.get_profiler()", "Analyzer"),
    "tilelang.transform.simplify": dict.fromkeys(
        ("apply_simplify", "simplify_prim_func"), transform.simplify_prim_func
    ),
    "tilelang.utils.tensor": {
        "TensorSupplyType": profiler.TensorSupplyType,
        "get_tensor_supply": profiler.get_tensor_supply,
        "map_torch_type": lambda dtype: T.dtype(dtype).as_torch(),
        "torch_assert_close": testing.torch_assert_close,
    },
    "tilelang.tvm.testing": vars(testing),
    "tilelang.tvm.tir": vars(tvm.tir),
    "tilelang.tvm.tirx": vars(tvm.tirx),
}


def _module(path: str) -> ModuleType:
    if path not in sys.modules:
        parent, _, name = path.rpartition(".")
        sys.modules[path] = ModuleType(path)
        setattr(_module(parent), name, sys.modules[path])
    return sys.modules[path]


def install() -> None:
    for path, names in _MODULES.items():
        vars(_module(path)).update({name: value for name, value in names.items() if not name.startswith("__")})
    if "tvm" not in sys.modules:
        ours = {path: module for path, module in sys.modules.items() if f"{path}.".startswith("tilelang.tvm.")}
        sys.modules.update({path.removeprefix("tilelang."): module for path, module in ours.items()})
