"""Puts a user's CUDA C behind an entry of ours."""

import re
from collections.abc import Sequence

from ..arrays.launching import C_TYPES
from . import names
from .includes import our_header

TYPE_NAMES = C_TYPES | {
    "float16": "aw_half",
    "bfloat16": "aw_bfloat16",
    "complex64": "thrust::complex<float>",
    "complex128": "thrust::complex<double>",
}
STRUCT_CODES = dict(zip(TYPE_NAMES, "?bhiqBHIQeefd", strict=False))

_FIXED_WIDTH = r"u?int(?:8|16|32|64)_t"
_OWN_INTEGER = re.compile(rf"\btypedef\b[^;]*\b({_FIXED_WIDTH})\s*;|\busing\s+({_FIXED_WIDTH})\s*=")


def with_complex(users: str, *others: str) -> str:
    """CuPy gives every elementwise or reduction kernel its complex numbers. They take time to compile."""
    return (our_header("complex.h") if re.search(r"\bcomplex\s*<", "".join((users, *others))) else "") + users


def _with_integers(users: str, body: str) -> str:
    """Some compilers declare uint64_t and the like, and some do not. A user's own typedef may disagree with them."""
    own = sorted({first or second for first, second in _OWN_INTEGER.findall(users)})
    if our_header("integers.h") in users or not own:
        return (our_header("integers.h") if re.search(_FIXED_WIDTH, users + body) else "") + users
    return "".join(f"#define {name} aw_{name}\n" for name in own) + users


def launch_header(header: str, block: Sequence[int], members: Sequence[str]) -> str:
    """For one shape of block. `members` are the types of aw_args.a0, aw_args.a1 and so on."""
    fields = "".join(f"  alignas(8) {kind} a{number};\n" for number, kind in enumerate(members or ["int"]))
    return (
        f'#include "kernels/gpu/user/{header}"\n#include "kernels/gpu/user/place.h"\nnamespace anywarp {{\n'
        f"AW_DEVICE Place block_shape() {{ return {{{', '.join(map(str, block))}}}; }}\n"
        f"struct AwArguments {{\n{fields}}};\n}}\n"
    )


def wrapped(entry: str, header: str, users: str, body: str) -> str:
    """`header` defines anywarp::AwArguments and anywarp::block_shape. `body` runs with the arguments `aw_args`."""
    users = _with_integers(users, body)
    if our_header("complex.h") in users or our_header("cu_complex.h") in users:
        header = our_header("complex.h") + header  # before the arguments, which may name the type
    return (
        f"{header}AW_DEVICE void aw_run(const anywarp::AwArguments& aw_args);\n"
        f"namespace anywarp {{\nAW_KERNEL {entry}(const AwArguments args) {{ aw_run(args); }}\n}}\n"
        f'#define AW_USERS_CUDA_C\n#include "kernels/gpu/user/cuda_c.h"\n{names.MACROS}{names.renamed(users)}'
        f'#line 1 "call"\nAW_DEVICE void aw_run(const anywarp::AwArguments& aw_args) {{\n{names.renamed(body)}\n}}\n'
    )
