"""NumPy's universal functions: an elementwise function with its keywords and its methods."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, folding, gathering, rules, views
from .applying import apply, apply_to_one, delivered
from .builtin import WHERE
from .core import Array, Axes, checked_order, derived
from .creation import asarray, operands
from .dtypes import AnyDType, DTypeLike, as_dtype
from .indexing import change_items
from .operations import Operation, loop_for


def as_mask(where: Any, like: Array) -> Array:
    mask = asarray(where, bool if dtypes.letter_of(where) else None, device=like.device)
    dtypes.require_cast(mask.dtype, dtypes.bool_, "safe", "`where`")
    return mask


class ufunc:  # noqa: N801
    """An elementwise function, made of a snippet of C that sets `out0`, ... from `in0`, `in1`, ...

    `types` are its loops in NumPy's letters, such as "ff->f dd->d". `code` may be a dictionary of snippets, by the
    kinds of the first input. On the CPU `host` computes the same from NumPy arrays. Without it the snippet runs on the
    simulator there, which needs g++. `reorderable` lets reductions combine elements in any order, and so in parallel.
    """

    def __init__(
        self,
        name: str,
        types: str,
        code: str | Mapping[str, str],
        host: Callable[..., Any] | None = None,
        preamble: str = "",
        *,
        identity: Any = None,
        reorderable: bool = False,
    ) -> None:
        listed = tuple(types.split())
        sides = {tuple(map(len, one.split("->"))) for one in listed}
        if len(sides) != 1 or len(min(sides)) != 2 or not set(types) <= {*dtypes.BY_CHAR, *"->", *" \n"} - {"V"}:
            raise InvalidArgumentError(f"{types!r} are no loops. Write them in NumPy's letters, as 'ff->f dd->d'.")
        snippets = {"biufc": code} if isinstance(code, str) else dict(code)
        self._bind(Operation(name, listed, snippets, host, preamble, None, identity, reorderable))

    @classmethod
    def of(cls, operation: Operation) -> ufunc:
        made = cls.__new__(cls)
        made._bind(operation)
        return made

    def _bind(self, operation: Operation) -> None:
        self._operation = operation
        self.name = self.__name__ = operation.name
        self.types, self.ntypes, self.identity = list(operation.types), len(operation.types), operation.identity
        self.nin, self.nout = map(len, operation.types[0].split("->"))
        self.nargs = self.nin + self.nout

    def __repr__(self) -> str:
        return f"<ufunc {self.name!r}>"

    def _results(self, given: Any, out: Any = (), dtype: AnyDType = None, casting: str = "same_kind") -> Any:
        return apply(self._operation, given, out, dtype, casting)

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        where: Any = True,
        dtype: DTypeLike = None,
        casting: str = "same_kind",
        order: str | None = "K",
        subok: bool = True,
    ) -> Array:
        """Takes arrays of one device and numbers. A new result is row-major, unless `order` is "F".

        Several results come as a tuple.
        """
        if len(args) == 1 and self.nargs == 2 and type(args[0]) is Array and args[0]._view.ndim:
            is_plain = out is dtype is None and where is True and (casting, order) == ("same_kind", "K")
            if is_plain and (made := apply_to_one(self._operation, args[0])) is not None:
                return made
        if len(args) != self.nin:
            if not self.nin < len(args) <= self.nargs or out is not None:
                raise rules.refusal(TypeError, f"{self.name} takes {self.nin} operands, not {len(args)}.")
            args, out = args[: self.nin], args[self.nin :]
        targets = () if out is None else out if isinstance(out, tuple) else (out,)
        wanted = None if dtype is None else as_dtype(dtype)
        is_column_major = order != "K" and checked_order(order) == "F"
        if targets and (len(targets) > self.nout or not all(one is None or isinstance(one, Array) for one in targets)):
            raise rules.refusal(TypeError, f"As `out`, {self.name} takes {self.nout} array(s).")
        if where is True and (not targets or sum(one is not None for one in targets) == self.nout):
            results = self._results(args, targets, wanted, casting)
        else:
            whole = self._results(args, (), wanted, casting)
            targets = (*targets, *[None] * self.nout)
            results = [_stored(one, target, where, casting) for one, target in zip(whole, targets, strict=False)]
        if is_column_major and not targets:
            results = [asarray(one, order="F") for one in results]
        return cast(Array, results[0] if self.nout == 1 else tuple(results))

    def _folding_type(self, array: Array, dtype: DTypeLike, out: Array | None) -> AnyDType:
        if (self.nin, self.nout) != (2, 1):
            raise InvalidArgumentError(f"Only a function of two operands and one result can reduce, not {self.name}.")
        if dtype is not None:
            return loop_for(self._operation, as_dtype(dtype).char * 2, as_dtype(dtype)).outputs[0]
        own = array.dtype
        if self.name in ("add", "multiply"):
            own = dtypes.uint64 if own.kind == "u" else dtypes.int64 if own.kind in "bi" else own
            is_wider = isinstance(out, Array) and out.dtype.kind in "fc"
            own = dtypes.promote_types(own, out.dtype) if is_wider else own  # type: ignore[union-attr]
        loop = loop_for(self._operation, "??" if self.name.startswith("logical_") else own.char * 2)
        if loop.inputs[0] is not loop.outputs[0]:
            raise rules.refusal(TypeError, f"{self.name} cannot reduce {own}, since it gives {loop.outputs[0]}.")
        return loop.outputs[0]

    def reduce(
        self,
        array: Any,
        axis: Axes = 0,
        dtype: DTypeLike = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        a, out = asarray(array), out[0] if isinstance(out, tuple) else out
        work = self._folding_type(a, dtype, out)
        axes = views.checked_axes(None if not a.ndim and axis in (0, -1) else axis, a.ndim)
        if len(axes) > 1 and not self._operation.reorderable:
            raise InvalidArgumentError(f"The order of {self.name} matters, so it reduces one axis at a time.")
        kept = tuple(size for at, size in enumerate(a.shape) if at not in axes)
        neutral = initial if self.identity is None else numpy.asarray(self.identity)
        is_empty = not math.prod(a.shape[at] for at in axes)
        if neutral is None and (is_empty or where is not True):
            raise InvalidArgumentError(f"There is no {self.name} of no elements. Give `initial`.")
        if where is not True:
            mask = views.spread(as_mask(where, a), a.shape)
            a = apply(WHERE, (mask, copying.converted(a, work), copying.filled((), neutral, work, a.device)))[0]
        if is_empty:
            result = copying.filled(kept, neutral if initial is None else initial, work, a.device)
        elif initial is None:
            result = folding.fold(self._operation, a, axes, work)
        else:
            result = self._fold_after(asarray(initial, work, device=a.device), a, axes, work)
        if keepdims:
            result = copying.with_shape(result, tuple(1 if at in axes else size for at, size in enumerate(a.shape)))
        return delivered(result, out)

    def _fold_after(self, initial: Array, a: Array, axes: views.Shape, work: AnyDType) -> Array:
        if self._operation.reorderable or not axes:
            return apply(self._operation, (initial, folding.fold(self._operation, a, axes, work)))[0]
        a = copying.copy_of(a, work)
        head = views.along(a, axes[0], 0)
        apply(self._operation, (initial, head), (head,))
        return folding.fold(self._operation, a, axes, work)

    def accumulate(self, array: Any, axis: int = 0, dtype: DTypeLike = None, out: Array | None = None) -> Array:
        a, out = asarray(array), out[0] if isinstance(out, tuple) else out
        work = self._folding_type(a, dtype, out)
        return delivered(folding.scan(self._operation, a, views.checked_axis(axis, a.ndim), work), out)

    def reduceat(
        self, array: Any, indices: Any, axis: int = 0, dtype: DTypeLike = None, out: Array | None = None
    ) -> Array:
        a, out = asarray(array), out[0] if isinstance(out, tuple) else out
        work, axis = self._folding_type(a, dtype, out), views.checked_axis(axis, a.ndim)
        starts = asarray(indices, dtypes.int64, device=a.device if isinstance(indices, Array) else "cpu")
        if starts.ndim != 1:
            raise InvalidArgumentError(f"The indices of reduceat have one axis, not {starts.ndim}.")
        if starts.on_host or not a.shape[axis]:
            gathering.check_range(starts.get(), a.shape[axis], from_end=False)
        return delivered(folding.fold_segments(self._operation, a, asarray(starts, device=a.device), axis, work), out)

    def outer(self, a: Any, b: Any, /, **options: Any) -> Array:
        a, b = operands(a, b)
        if isinstance(a, Array):
            a = derived(a, a._view[(..., *[None] * getattr(b, "ndim", 0))])
        return self(a, b, **options)

    def at(self, a: Array, indices: Any, b: Any = None, /) -> None:
        """a[indices] = f(a[indices], b), once for each time that an index occurs, and on a card in any order."""
        if not isinstance(a, Array) or self.nout != 1 or self.nin != 1 + (b is not None):
            raise rules.refusal(TypeError, f"{self.name}.at takes an array, indices and {self.nin - 1} operand(s).")
        b = operands(a, b)[1]
        letter = "" if b is None else b.dtype.char if isinstance(b, Array) else dtypes.letter_of(b)
        work = loop_for(self._operation, a.dtype.char + letter).inputs[0]
        values = (
            asarray(b, work, device=a.device) if isinstance(b, Array) else copying.filled((), b or 0, work, a.device)
        )
        change_items(self._operation, a, indices, values)


def _stored(result: Array, target: Array | None, where: Any, casting: str) -> Array:
    if target is None:
        return result
    dtypes.require_cast(result.dtype, target.dtype, casting, "The result")
    apply(WHERE, (as_mask(where, target), copying.converted(result, target.dtype), target), (target,))
    return target
