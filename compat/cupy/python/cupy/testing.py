"""NumPy's assertions, for arrays on any device."""

from collections.abc import Callable, Sequence
from typing import Any

import anywarp

from . import _missing

__getattr__ = _missing.refusing(__name__)


def _on_host(name: str) -> Callable[..., Any]:
    def fetched(value: Any) -> Any:
        return value.get() if isinstance(value, anywarp.Array) else value

    def check(*args: Any, **kwargs: Any) -> Any:
        import numpy.testing  # slow to load

        return getattr(numpy.testing, name)(*map(fetched, args), **{key: fetched(one) for key, one in kwargs.items()})

    return check


assert_allclose = _on_host("assert_allclose")
assert_array_almost_equal = _on_host("assert_array_almost_equal")
assert_array_almost_equal_nulp = _on_host("assert_array_almost_equal_nulp")
assert_array_equal = _on_host("assert_array_equal")
assert_array_less = _on_host("assert_array_less")
assert_array_max_ulp = _on_host("assert_array_max_ulp")


def assert_array_list_equal(
    xlist: Sequence[Any], ylist: Sequence[Any], err_msg: str = "", verbose: bool = True
) -> None:
    if len(xlist) != len(ylist):
        raise AssertionError(f"One list has {len(xlist)} arrays, and the other {len(ylist)}.")
    for x, y in zip(xlist, ylist, strict=True):
        assert_array_equal(x, y, err_msg=err_msg, verbose=verbose)
