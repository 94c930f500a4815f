"""Errors that name what CuPy has and anywarp lacks."""

from collections.abc import Callable
from typing import NoReturn


def refusing(module: str) -> Callable[[str], NoReturn]:
    """A module's __getattr__."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(
            f"module {module!r} has no attribute {name!r}. This is CuPy's interface on anywarp: its docs/arrays.md "
            "lists what is missing."
        )

    return refuse
