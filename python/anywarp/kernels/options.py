"""The options of NVRTC that mean the same to every vendor's compiler."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import CompileError

# These are about warnings, debugging or speed, or they allow a compiler to be less exact.
_WITHOUT_EFFECT = re.compile(
    r"--?(std[= ]c\+\+\d\d|use_fast_math|O\d|lineinfo|generate-line-info|[gGw]|device-debug|disable-warnings|restrict"
    r"|(ftz|prec-div|prec-sqrt|rdc|relocatable-device-code)=(true|false)|fmad=true|maxrregcount[= ]\d+|dopt=on"
    r"|extra-device-vectorization|expt-relaxed-constexpr|default-device|device-as-default-execution-space"
    r"|device-int128|diag-suppress[= ][\d,]+|(Xptxas|ptxas-options)[= ](-O\d|-v))"
)
_WITH_VALUE = re.compile(r"(-[DUI]) ?(.+)|--(define-macro|undefine-macro|include-path)[ =](.+)")
_LETTERS = {"define-macro": "-D", "undefine-macro": "-U", "include-path": "-I"}


class Options(NamedTuple):
    macros: str  # lines of #define and #undef
    folders: tuple[Path, ...]  # where includes are looked for


def parsed(options: Sequence[str]) -> Options:
    if isinstance(options, str):
        raise TypeError(f"Give the options as a tuple, such as ({options!r},).")
    macros, folders = "", []
    remaining = (option.strip() for option in options)
    for option in remaining:
        if option in ("-D", "-U", "-I", "-Xptxas"):
            option += " " + next(remaining, "")
        found = _WITH_VALUE.fullmatch(option)
        letter, value = (found[1] or _LETTERS[found[3]], found[2] or found[4]) if found else ("", "")
        if letter == "-I":
            folders.append(Path(value.strip()))
        elif letter == "-D" and (macro := re.fullmatch(r"(\w+(?:\([\w, ]*\))?)(?:=(.*))?", value)):
            macros += f"#define {macro[1]} {1 if macro[2] is None else macro[2]}\n"
        elif letter == "-U" and value.isidentifier():
            macros += f"#undef {value}\n"
        elif re.fullmatch("--?fmad=false", option):
            raise CompileError(f"{option} cannot be had on every card. Write __fmul_rn or __dmul_rn where it matters.")
        elif not _WITHOUT_EFFECT.fullmatch(option):
            raise CompileError(
                f"The option {option!r} is not known to every card's compiler. Only -D, -U and -I have an effect."
            )
    return Options(macros, tuple(folders))
