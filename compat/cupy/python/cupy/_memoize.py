"""Remembers a function's results, such as the kernels that it builds."""

import functools
from collections.abc import Callable
from typing import Any

import anywarp

_tables: list[dict[Any, Any]] = []


def memoize(for_each_device: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        table: dict[Any, Any] = {}
        _tables.append(table)

        @functools.wraps(function)
        def remembered(*args: Any, **kwargs: Any) -> Any:
            key = (for_each_device and anywarp.current_device(), args, frozenset(kwargs.items()))
            if key not in table:
                table[key] = function(*args, **kwargs)
            return table[key]

        return remembered

    return decorate


def clear_memo() -> None:
    for table in _tables:
        table.clear()
