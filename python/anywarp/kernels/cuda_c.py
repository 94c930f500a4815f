"""Puts a user's CUDA C behind an entry of ours."""

import re
from collections.abc import Sequence

from ..errors import CompileError
from . import names

TYPE_NAMES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "float16": "aw_half",
    "bfloat16": "aw_bfloat16",
    "float32": "float",
    "float64": "double",
}
STRUCT_CODES = dict(zip(TYPE_NAMES, "?bhiqBHIQeefd", strict=True))

# What these declare is there already.
_BUILT_IN = {"cuda.h", "cuda_runtime.h", "cuda_fp16.h", "cuda_bf16.h", "device_launch_parameters.h", "math.h", "cmath"}
_BUILT_IN |= {"float.h", "cfloat", "limits.h", "climits", "stddef.h", "cstddef", "stdio.h", "cstdio"}
_INTEGERS = {"stdint.h", "cstdint"}
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)
_COMMENT = re.compile(names.NOT_CODE, re.DOTALL)


def marked(code: str, file: str) -> str:
    """So that a compiler's messages count the user's lines."""
    code = re.sub(r"\r\n?", "\n", code.removeprefix("\ufeff"))
    if "\0" in code:
        raise CompileError(f"{file} holds a zero byte. Save it as UTF-8.")
    comments = [found.span() for found in _COMMENT.finditer(code)]

    headers = []

    def included(found: re.Match[str]) -> str:
        if found[1] in _BUILT_IN or any(start <= found.start() < end for start, end in comments):
            return ""
        if found[1] in _INTEGERS:
            headers.append('#include "kernels/gpu/user/integers.h"\n')
            return ""
        line = code.count("\n", 0, found.start()) + 1
        raise CompileError(f"{file}:{line}: {found[1]} is not there on every card. Paste in what you need of it.")

    text = _INCLUDE.sub(included, code)
    return f'{"".join(headers)}#line 1 "{file}"\n{text}\n'


def defines(options: Sequence[str]) -> str:
    """The options of a compiler that mean the same to every vendor's."""
    lines = []
    for option in options:
        if found := re.fullmatch(r"(?:-D ?|--define-macro[ =])(\w+)(?:=(.*))?", option.strip()):
            lines.append(f"#define {found[1]} {1 if found[2] is None else found[2]}\n")
        elif not re.fullmatch(r"--?(std=c\+\+1[147]|use_fast_math|O\d|lineinfo)", option.strip()):
            raise CompileError(f"The option {option!r} is not known to every card's compiler. Only -D has an effect.")
    return "".join(lines)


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
    return (
        f"{header}AW_DEVICE void aw_run(const anywarp::AwArguments& aw_args);\n"
        f"namespace anywarp {{\nAW_KERNEL {entry}(const AwArguments args) {{ aw_run(args); }}\n}}\n"
        f'#define AW_USERS_CUDA_C\n#include "kernels/gpu/user/cuda_c.h"\n{names.MACROS}{names.renamed(users)}'
        f'#line 1 "call"\nAW_DEVICE void aw_run(const anywarp::AwArguments& aw_args) {{\n{names.renamed(body)}\n}}\n'
    )
