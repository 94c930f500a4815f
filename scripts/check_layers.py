"""Checks that every include points down the layers, and that code for one vendor or family stays in its own files."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Top first.
LAYERS = [
    "capi",
    "tools",
    "engine",
    "runtime",
    "models",
    "formats",
    "arrays",
    "ops",
    "kernels",
    "tensor",
    "device",
    "core",
]
# Text that is compiled at run time, into kernels: it stands in for a vendor's compiler, so it sits beside them.
KERNEL_TEXT = "device/sim/builtins/"
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"')
VENDOR_CODE = re.compile(r"\basm\b|__CUDA_ARCH__|__HIP|__MACA|__MUSA|__ILUVATAR|__builtin_amdgcn|__shfl|\bdouble\b")
# Descriptions, preludes, and the simulator's independent account of each chip.
VENDORS_OWN = ("device/vendors/", "kernels/gpu/prelude/", "device/sim/")
# A test of who made a card, or a call into one vendor's library. Messages may name vendors.
VENDOR_NAME = re.compile(
    r'"(nvidia|amd|hygon|metax|iluvatar|mthreads|cuda|hip|maca|musa|gfx\w*|sm_\d*|xcore\d*|ivcore\d*|mp_\d*):?"'
    r"|\b(nvidia|amd|hygon|metax|iluvatar|mthreads)\(\)"
    r"|\b(cu|cuda|cublas|nvrtc|hip|hiprtc|mc|mcrtc|mu|musa|nccl|mccl)[A-Z]\w+|\brocblas_"
    r"|<(cuda|hip|mc|musa)[_/.]"
)
FAMILIES = "models/families/"
# The runtime decides where a layer runs, so models know of no card, host link or rank.
NOT_FOR_MODELS = ("ops/transfer/", "ops/moe/expert", "ops/dispatch.h", "device/gpu/", "device/cpu/", "device/ranks/")


def family_names() -> re.Pattern[str]:
    """Every family's file name without its version, but for a program, a file, a scaling, and longer words."""
    files = (Path(__file__).parent.parent / "src" / FAMILIES).glob("*.cpp")
    names = sorted({re.sub(r"[\d_]+$", "", file.stem) for file in files} - {"list"})
    others = r"\.cpp|(?<=llama)(?:3|_4_scaling)|(?<=phi)[a-z]|(?<=sentence_bert)_config"
    return re.compile(rf"(?:{'|'.join(names)})(?!{others})", re.IGNORECASE)


FAMILY_NAME = family_names()


def layer_of(path: str) -> int | None:
    folder = "kernels" if path.startswith(KERNEL_TEXT) else path.split("/")[0]
    folder = "capi" if folder == "anywarp" else folder
    return LAYERS.index(folder) if folder in LAYERS else None


def faults_in(path: str, text: str) -> Iterator[str]:
    """`path` is relative to src/."""
    own = layer_of(path)
    shared = not path.startswith(VENDORS_OWN)
    portable = shared and re.match(r"kernels/(gpu|shared)/", path)
    # These offer CUDA's words and float64 to users, so they must spell them.
    offered = ("__shfl", "double") if re.match(r"kernels/gpu/(user|arrays)/", path) else ()
    for number, line in enumerate(text.splitlines(), 1):
        if include := INCLUDE.match(line):
            other = layer_of(include[1])
            if own is None or other is None or other < own:
                yield f"src/{path}:{number}: {include[1]} is not in this layer or one below it"
            if path.startswith("models/") and include[1].startswith(NOT_FOR_MODELS):
                yield f"src/{path}:{number}: {include[1]} is for src/runtime, not for a model"
        code = line.split("//")[0]
        if not path.startswith(FAMILIES) and (family := FAMILY_NAME.search(code)):
            yield f"src/{path}:{number}: {family[0]} belongs in its file in src/{FAMILIES}"
        if portable and (words := [word for word in VENDOR_CODE.findall(code) if word not in offered]):
            yield f"src/{path}:{number}: {words[0]} does not belong in a portable kernel"
        if shared and (name := VENDOR_NAME.search(code.replace("cuComplex", "") if offered else code)):
            yield f"src/{path}:{number}: {name[0]} belongs in src/device/vendors or src/kernels/gpu/prelude"


def main() -> int:
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "src"
    files = sorted(path for path in source.rglob("*") if path.suffix in (".h", ".cpp"))
    faults = [fault for path in files for fault in faults_in(path.relative_to(source).as_posix(), path.read_text())]
    print("\n".join(faults) or f"The includes of {len(files)} files point down the layers.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
