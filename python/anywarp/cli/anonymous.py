"""Takes the names of users and hosts out of a report, wherever they stand: also in paths and compilers' messages."""

import contextlib
import os
import pwd
import re
import socket
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

HIDDEN = "*"

# The parts of a path that are kept: those that installers choose. Any other may be someone's name.
_PUBLIC_PART = re.compile(
    r"\.{0,2}|usr|local|opt|home|tmp|var|dev|s?bin|lib(64)?|include|share|build|compat|wsl|\w+-linux-gnu"
    r"|\.cache|\.?venv|(site|dist)-packages|python[\d.]*|torch|anywarp(-compile)?|kernels?(\.\w+)?|[0-9a-f]{16}\.\w+\.trial"
    r"|(cuda|rocm|core|dtk|maca|corex|musa)(-[\d.]+)?|hip|hyhal|llvm|mxgpu_llvm|targets|nvidia|cu\d+|cuda_nvrtc|cublas"
    r"|_rocm_sdk_(core|libraries\w*)|kfd|mkfd|dri|mxcd|iluvatar\*?|hipcc|mxcc|mcc|clang(\+\+|-\d+)?|llc|lld|g\+\+"
    r"|lib(anywarp|cu|nv|amd|hip|galaxyhip|roc|rccl|nccl|mc|mu|mt|ix|hsa|stdc)[\w+-]*\.so[\d.]*"
)
_PATH = re.compile(r"(?:(?<![\w.*/+\]])|(?<=-[IL]))/[^\s\"'`:;,()<>]*[^\s\"'`:;,()<>.]")
# Accounts and machines are often called so, and then the name points at no one.
_COMMON_NAME = re.compile(r"root|user|ubuntu|debian|linux|localhost|cpu|gpu|cuda|rocm|anywarp|nvidia|amd|hygon|metax")
# Variables whose values are names of ours or numbers. Those of other variables are treated as paths.
_PLAIN_VARIABLE = re.compile(r"ANYWARP_(ARCH|ENABLE|DISABLE|CPU_ISA|COLLECTIVES|STREAM_EXPERTS|LOG)")


def _masked(path: str) -> str:
    return "/".join(part if _PUBLIC_PART.fullmatch(part) else HIDDEN for part in path.split("/"))


def variable_value(name: str, value: str) -> str:
    if _PLAIN_VARIABLE.fullmatch(name) or re.fullmatch(r"\d+([,.]\d+){0,2}|[\d,]+", value):
        return value
    return ":".join(map(_masked, value.split(":")))


def _own_names() -> set[str]:
    host = socket.gethostname()
    names = {host, host.split(".")[0], Path(os.environ.get("HOME", "")).name}
    names |= {os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER", "HOSTNAME")}
    with contextlib.suppress(KeyError):  # a container's user may have no entry
        names.add(pwd.getpwuid(os.getuid()).pw_name)
    return {name for name in names if len(name) > 1 and not _COMMON_NAME.fullmatch(name.lower())}


class Anonymizer:
    """`paths` are those that the report may mention. Only a path that is known can be followed past a space in it."""

    def __init__(self, paths: Iterable[str]) -> None:
        given = [*paths, os.path.expanduser("~"), os.curdir, sys.prefix, tempfile.gettempdir()]
        whole = {Path(form(path)) for path in given if path for form in (os.path.abspath, os.path.realpath)}
        folders = {str(folder) for path in whole for folder in (path, *path.parents)} - {"/"}
        self._known = re.compile(rf"(?:{_any_of(folders)})(?![\w-])")
        self._names = re.compile(rf"(?<![^\W_])(?:{_any_of(_own_names())})(?![^\W_])", re.IGNORECASE)

    def clean(self, value: Any) -> Any:
        """A copy of JSON data, with every string cleaned."""
        if isinstance(value, dict):
            return {key: self.clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.clean(item) for item in value]
        if not isinstance(value, str):
            return value
        for pattern in (self._known, _PATH):
            value = pattern.sub(lambda found: _masked(found[0]), value)
        return self._names.sub(HIDDEN, re.sub(r"~[\w.-]+(?=/)", "~", value))


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
