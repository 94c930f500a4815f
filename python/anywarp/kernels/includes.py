"""Resolves the includes of a user's CUDA C, as no header of a vendor's is on every card."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import CompileError
from .names import NOT_CODE

# What these declare is there already.
_BUILT_IN = """
cuda.h cuda_runtime.h cuda_runtime_api.h cuda_fp16.h cuda_bf16.h device_launch_parameters.h device_functions.h
vector_types.h vector_functions.h math.h cmath float.h cfloat limits.h climits stddef.h cstddef stdio.h cstdio stdlib.h
cstdlib cuda/std/cfloat cuda/std/climits
"""
# Each header of ours in src/kernels/gpu/user, and those that it stands for.
_OURS = {
    "integers.h": "stdint.h cstdint cuda/std/cstdint",
    "math_constants.h": "math_constants.h cupy/math_constants.h",
    "complex.h": "cupy/complex.cuh thrust/complex.h",
    "cu_complex.h": "cuComplex.h cupy/cuComplex_bridge.h",
    "cooperative_groups.h": "cooperative_groups.h cooperative_groups/reduce.h cooperative_groups/scan.h",
    "cub_warp.h": "cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh cub/thread/thread_operators.cuh",
    "cub_block.h": "cub/cub.cuh cub/block/block_reduce.cuh cub/block/block_scan.cuh cub/block/block_load.cuh "
    "cub/block/block_store.cuh cub/block/block_radix_sort.cuh",
}
_STANDS_FOR = {name: ours for ours, names in _OURS.items() for name in names.split()}
_DIRECTIVE = re.compile(
    rf"""^[ \t]*\#[ \t]*(?:include[ \t]*(?P<open>[<"])(?P<name>[^>"\n]+)[>"]|(?P<once>pragma[ \t]+once\b)"""
    rf"""|(?P<branch>if|el|endif))|{NOT_CODE}""",
    re.MULTILINE | re.DOTALL,
)
_MOST_PASTED = 4096  # files, counting each time that one is included


def our_header(name: str) -> str:
    return f'#include "kernels/gpu/user/{name}"\n'


class _Resolver:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.headers: dict[str, None] = {}  # ours, in order
        self._folders = folders
        self._pasted = 0
        self._numbers: dict[Path, int] = {}
        self._finished: set[Path] = set()  # guarded files that are surely included already
        self._open: list[Path] = []

    def resolved(self, code: str, file: str, conditions: int = 0) -> str:
        """`conditions` counts the #if around it, which may be false."""
        code = re.sub(r"\r\n?", "\n", code.removeprefix("\ufeff"))
        if "\0" in code:
            raise CompileError(f"{file} holds a zero byte. Save it as UTF-8.")

        def replaced(found: re.Match[str]) -> str:
            nonlocal conditions
            conditions += (found["branch"] == "if") - (found["branch"] == "endif")
            if found["name"]:
                line = code.count("\n", 0, found.start()) + 1
                return self._included(found["name"], found["open"] == '"', file, line, conditions)
            if found[0].startswith("/*"):  # the library would take such a line for one of its own
                return re.sub(r"(?m)^#(?=include|line)", " #", found[0])
            return "" if found["once"] else found[0]

        return f'#line 1 "{file}"\n{_DIRECTIVE.sub(replaced, code)}\n'

    def _included(self, name: str, quoted: bool, file: str, line: int, conditions: int) -> str:
        if name in _STANDS_FOR:
            self.headers[_STANDS_FOR[name]] = None
        if name in _STANDS_FOR or name in _BUILT_IN.split():
            return ""
        beside = [path.parent for path in self._open[-1:] if quoted]
        folders = [Path()] if Path(name).is_absolute() and quoted else [*beside, *self._folders]
        path = next((found.resolve() for folder in folders if (found := folder / name).is_file()), None)
        if path is not None:
            return f'{self._pasted_file(path, conditions)}#line {line} "{file}"\n'
        problem = f"{name} is not there on every card. Paste in what you need of it, or name its folder with -I."
        if conditions > 0:
            return f'#error "{problem}"'
        raise CompileError(f"{file}:{line}: {problem}")

    def _pasted_file(self, path: Path, conditions: int) -> str:
        if path in self._open or path in self._finished:
            return ""
        self._pasted += 1
        if self._pasted > _MOST_PASTED:
            raise CompileError(f"The source includes over {_MOST_PASTED} files. Put `#pragma once` in {path.name}.")
        code = path.read_text(encoding="utf-8-sig", errors="replace")
        bare = re.sub(NOT_CODE, " ", code, flags=re.DOTALL)
        once = re.search(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", bare, re.MULTILINE)
        guarded = re.fullmatch(r"\s*#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b.*#\s*endif\s*", bare, re.DOTALL)
        if once and conditions <= 0:
            self._finished.add(path)
        self._open.append(path)
        text = self.resolved(code, re.sub(r"[^\w.]", "_", path.name, flags=re.ASCII), conditions - bool(guarded))
        self._open.pop()
        guard = f"AW_INCLUDED_{self._numbers.setdefault(path, len(self._numbers))}"
        return f"#ifndef {guard}\n#define {guard}\n{text}#endif\n" if once and conditions > 0 else text


def marked(code: str, file: str, folders: Sequence[Path] = ()) -> str:
    """With its includes resolved, and with marks so that a compiler's messages count the user's lines."""
    resolver = _Resolver(folders)
    text = resolver.resolved(code, file)
    return "".join(map(our_header, resolver.headers)) + text
