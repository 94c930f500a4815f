"""The decorator that makes kernels of functions, and keeps one for each choice of settings."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar

from ..errors import InvalidArgumentError
from ._kernel import Kernel, accept_options
from .tracing.syntax import Source
from .tracing.template import Place, Template, holds_kernel
from .tracing.values import Value


def key_of(value: Any) -> Hashable:
    """Tells 1 from 1.0 and True, and takes lists and dicts."""
    if isinstance(value, int | float | str):  # first, since every call comes through here
        return type(value).__qualname__, value
    if isinstance(value, Mapping):
        return tuple((name, key_of(one)) for name, one in sorted(value.items()))
    if isinstance(value, set):
        return frozenset(map(key_of, value))
    if isinstance(value, Value):  # whose == is the kernel's
        return value.expr
    if isinstance(value, tuple | list):
        return tuple(map(key_of, value))
    return type(value).__qualname__, value


class Jitted:
    """A function that holds a T.Kernel is called with its tensors. One that returns a T.prim_func gives a Kernel."""

    kernel_type: ClassVar[type[Kernel]] = Kernel

    def __init__(
        self,
        function: Callable[..., Any],
        out_idx: int | Sequence[int] | None = None,
        target: Any = None,
        **options: Any,
    ) -> None:
        accept_options(options)
        functools.update_wrapper(self, function)
        self.source = source = Source(function)
        self.template = Template(source) if holds_kernel(source) else None
        self.signature = inspect.signature(function)
        own = self.signature.parameters.values()
        self._positional = [one.name for one in own if one.kind <= one.POSITIONAL_OR_KEYWORD]
        self._defaults = self._bound((), {})
        self._function, self._out_idx, self._target = function, out_idx, target
        self._kernels: dict[Hashable, Kernel] = {}
        self._constants: dict[Hashable, dict[str, Place | None]] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        kernel = self.compile(*arguments, **keywords)
        return kernel if self.template is None else kernel(*self.passed(kernel, arguments, keywords))

    def named(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The function's own arguments, with defaults, and then the other keywords."""
        first = dict(zip(self._positional, arguments, strict=False))
        if len(first) == len(arguments) and first.keys().isdisjoint(keywords):
            return {**self._defaults, **first, **keywords}  # several times faster than binding them
        return self._bound(arguments, keywords)

    def _bound(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in keywords.items() if name in self.signature.parameters}
        bound = self.signature.bind_partial(*arguments, **own)
        bound.apply_defaults()
        return {**bound.arguments, **keywords}

    def passed(self, kernel: Kernel, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """What of a call goes to the kernel."""
        named, names = self.named(arguments, keywords), [one.name for one in kernel.inputs]
        if missing := [name for name in names if name not in named]:
            raise TypeError(f"{self._function.__name__} lacks {', '.join(missing)}. To compile only, use .compile().")
        return [named[name] for name in names]

    def compile(self, *arguments: Any, **keywords: Any) -> Kernel:
        """Sizes of T.const may be given by name, in place of the tensors that would tell them."""
        named = self.named(arguments, keywords)
        if self.template is None:
            if (key := key_of(named)) not in self._kernels:
                self._kernels[key] = self.kernel_type(
                    self._function(*arguments, **keywords), self._out_idx, self._target
                )
            return self._kernels[key]
        names = [name for name in self.signature.parameters if name not in self.template.passed]
        if missing := [name for name in names if name not in named]:
            raise TypeError(f"{self._function.__name__} lacks {', '.join(missing)}.")
        settings = {name: named[name] for name in names}
        settings_key = key_of(settings)
        if settings_key not in self._constants:
            self._constants[settings_key] = self.template.find_constants(settings)
        constants = self._constants_of(self._constants[settings_key], named)
        if (key := (settings_key, key_of(constants))) not in self._kernels:
            self._kernels[key] = self.kernel_type(self.template.trace(settings, constants), self._out_idx, self._target)
        return self._kernels[key]

    def _constants_of(self, places: Mapping[str, Place | None], named: dict[str, Any]) -> dict[str, int]:
        if unknown := [name for name in named if name not in places and name not in self.signature.parameters]:
            raise TypeError(f"{self._function.__name__} has no parameter or T.const called {unknown[0]}.")
        constants = {}
        for name, place in places.items():
            if name in named:
                constants[name] = named[name]
            elif place and place.tensor in named:
                shape = getattr(named[place.tensor], "shape", ())
                if len(shape) <= place.axis:
                    raise InvalidArgumentError(f"{place.tensor} must be a tensor with more axes than {tuple(shape)}.")
                constants[name] = place.size_in(shape)
        return constants


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Used as `@jit` or `@jit(out_idx=[-1], target=...)`. Options for TileLang's own compiler have no effect."""
    return functools.partial(Jitted, **options) if function is None else Jitted(function, **options)
