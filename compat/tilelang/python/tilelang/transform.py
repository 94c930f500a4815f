"""Options for the passes of TileLang's compiler. They are accepted, and none has an effect."""

from typing import TypeVar

_Function = TypeVar("_Function")


class _Keys:
    def __getattr__(self, name: str) -> str:
        family, _, option = name.partition("_")
        if not name.isupper() or family not in ("TL", "TIR", "CUDA"):
            raise AttributeError(f"PassConfigKey has no {name}.")
        return f"{family}.{option}".lower()


PassConfigKey = _Keys()


def simplify_prim_func(function: _Function) -> _Function:
    return function
