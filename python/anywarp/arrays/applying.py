"""Runs an elementwise function: by NumPy on the CPU, and on a card by the library's kernel or by its snippet."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from ctypes import c_void_p
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import copying, dtypes, rules, views
from ._native import native, pack_array, packed_number
from .core import Array, adopt, as_value, new_array, over, require_array, require_one_device, require_writable
from .devices import Device, current_device
from .dtypes import BY_CHAR, WEAK, AnyDType, bfloat16
from .host import from_host, host_view, needs_host
from .mapping import run_map
from .memory import MOST_AXES, NUMPYS
from .operations import Loop, Operation, loop_for
from .quieting import quiet

# A result on the CPU of so many comes from the cache of memory, whose pages are mapped. Below 32 MiB, malloc does that.
POOLED_ELEMENTS = 1 << 22
_WEAK_LETTERS = {"b": "?", "i": "1", "u": "1", "f": "."}


def _letters_and_device(operands: Sequence[Any], out: Sequence[Any]) -> tuple[str, Device]:
    letters, device = "", None
    for one in (*operands, *out):
        if isinstance(one, Array):
            if device is not None:
                require_one_device(device, one)
            letters, device = letters + one._view.dtype.char, one._memory.device
        elif letter := dtypes.letter_of(one):
            letters += letter
        else:
            raise rules.refusal(
                TypeError, f"An array or a number is needed, not {type(one).__name__}. Use anywarp.asarray first."
            )
    return letters[: len(operands)], device or current_device()


def _number_for(value: Any, dtype: AnyDType) -> Any:
    """A NumPy scalar. bfloat16 has none, so its numbers stay float64 until the library rounds them."""
    if isinstance(value, int) and dtype.kind in "iu" and not -(2**63) <= value < 2**64:
        raise rules.refusal(OverflowError, "An integer has more than 64 bits. Convert it to a float.")
    return copying.typed(value, dtypes.float64 if dtype is bfloat16 else dtype)


def _by_numpy(
    operation: Operation, loop: Loop, operands: list[Any], out: Sequence[Array], shape: views.Shape, device: Device
) -> Sequence[Array]:
    assert operation.host is not None
    given = [
        host_view(one).astype(dtype, copy=False) if isinstance(one, Array) else one
        for one, dtype in zip(operands, loop.inputs, strict=True)
    ]
    may_refuse = operation.numpys is numpy.power and loop.outputs[0].kind == "i"  # when `out` is half written
    if device.is_host and operation.numpys and not may_refuse and (out or math.prod(shape) >= POOLED_ELEMENTS):
        results = out or [new_array(shape, dtype, device) for dtype in loop.outputs]
        operation.numpys(*given, out=tuple(one._view for one in results), casting="unsafe")
        return results
    made = operation.host(*given)
    parts = zip(made if len(loop.outputs) > 1 else [made], loop.outputs, strict=True)
    return [from_host(numpy.asarray(values, dtype, order="C"), device) for values, dtype in parts]


@functools.cache
def _library_agrees(operation: Operation, loop: Loop, letters: str) -> bool:
    """Whether the library finds this loop by itself. A space stands for a number, which there has no type."""
    weak = "".join(_WEAK_LETTERS[t.kind] if c == " " else c for c, t in zip(letters, loop.inputs, strict=True))
    if operation.narrows_builtin and any(c not in (" ", t.char) for c, t in zip(letters, loop.inputs, strict=True)):
        return False
    try:
        return bool(letters.strip()) and loop_for(operation, weak) == loop
    except TypeError:
        return False


@functools.cache
def library_result(operation: Operation, letters: str) -> AnyDType:
    """The type that aw_array_apply gives for such operands. None if it cannot take them as they are."""
    loop = loop_for(operation, letters)
    is_real = all(dtype.kind != "c" for dtype in loop.inputs)
    numbers = "".join(" " if letter in WEAK else letter for letter in letters)
    return loop.outputs[0] if operation.builtin and is_real and _library_agrees(operation, loop, numbers) else None


def _by_library(
    operation: Operation, loop: Loop, operands: list[Any], out: Sequence[Array], shape: views.Shape, device: Device
) -> Sequence[Array]:
    letters = "".join([one._view.dtype.char if isinstance(one, Array) else " " for one in operands])
    if not _library_agrees(operation, loop, letters):
        operands = [
            copying.converted(one, dtype) if isinstance(one, Array) else copying.filled((), one, dtype, device)
            for one, dtype in zip(operands, loop.inputs, strict=True)
        ]
    if len(shape) <= MOST_AXES and not out:
        result = c_void_p()
        native.aw_array_apply(operation.builtin, _packed(operands), len(operands), None, result)
        return [adopt(result.value or 0, device, shape, loop.outputs[0])]
    target = out[0] if out else new_array(shape, loop.outputs[0], device)
    arrays = [target, *(one for one in operands if isinstance(one, Array))]
    for into, *parts in [arrays] if len(shape) <= MOST_AXES else views.in_few_axes(arrays):
        given = [parts.pop(0) if isinstance(one, Array) else one for one in operands]
        native.aw_array_apply(operation.builtin, _packed(given), len(given), into._handle, None)
    return [target]


def _packed(operands: Sequence[Any]) -> bytes:
    return b"".join(
        [pack_array(0, one._handle) if isinstance(one, Array) else packed_number(one.item()) for one in operands]
    )


def _is_endangered(source: Array, target: Array) -> bool:
    """An element is read before its own result is written, so only other overlaps do harm."""
    same = (source.data_ptr, source.shape, source.strides) == (target.data_ptr, target.shape, target.strides)
    return not (same and source.itemsize == target.itemsize) and views.overlaps(source, target)


def _by_snippet(
    operation: Operation, loop: Loop, operands: list[Any], out: Sequence[Array], shape: views.Shape, device: Device
) -> Sequence[Array]:
    inputs, types = {}, {}
    for number, (one, dtype) in enumerate(zip(operands, loop.inputs, strict=True)):
        if isinstance(one, Array) and any(_is_endangered(one, target) for target in out):
            one = copying.copy_of(one)
        elif dtype is bfloat16 and not isinstance(one, Array):
            one = copying.filled((), one, dtype, device)
        inputs[f"in{number}"], types[f"in{number}"] = one, dtype
    results = out or [new_array(shape, dtype, device) for dtype in loop.outputs]
    outputs = {f"out{number}": one for number, one in enumerate(results)}
    run_map(operation.snippet(loop.inputs[0]), shape, device, inputs, outputs, preamble=operation.preamble, types=types)
    return results


def _in_float32(
    operation: Operation, loop: Loop, operands: list[Any], out: Sequence[Array], shape: views.Shape, device: Device
) -> Sequence[Array]:
    """NumPy has no bfloat16."""
    wide = Loop(*(tuple(dtypes.float32 if one is bfloat16 else one for one in side) for side in loop))
    given = [
        copying.filled((), one, dtype, device) if dtype is bfloat16 and not isinstance(one, Array) else one
        for one, dtype in zip(operands, loop.inputs, strict=True)
    ]
    results = _quietly_by_numpy(operation, wide, given, (), shape, device)
    return [copying.converted(one, dtype) for one, dtype in zip(results, loop.outputs, strict=True)]


def _quietly_by_numpy(*arguments: Any) -> Sequence[Array]:
    results: Sequence[Array] = quiet().run(rules.calling, _by_numpy, *arguments)
    return results


@functools.cache
def _runner(operation: Operation, loop: Loop, letters: str, device: Device) -> Any:
    types = (*loop.inputs, *loop.outputs, *(BY_CHAR[letter] for letter in letters if letter not in WEAK))
    has_bfloat16 = any(one is bfloat16 for one in types)
    if operation.builtin and not any(one.kind == "c" for one in types):
        return _quietly_by_numpy if device.is_host and operation.host and not has_bfloat16 else _by_library
    if operation.host and needs_host(device, *types):
        return _in_float32 if has_bfloat16 else _quietly_by_numpy
    return _by_snippet


@functools.cache
def _checked_loop(operation: Operation, letters: str, wanted: AnyDType, casting: str, outputs: str) -> Loop:
    loop = loop_for(operation, letters, wanted)
    for letter, dtype in zip(letters, loop.inputs, strict=True):
        own = dtypes.common(letter + dtype.char) if letter in WEAK else BY_CHAR[letter]
        if letter not in WEAK or (wanted is not None and own.kind != dtype.kind):
            dtypes.require_cast(own, dtype, casting, f"An operand of {operation.name}")
    for letter, dtype in zip(outputs, loop.outputs, strict=False):
        dtypes.require_cast(dtype, BY_CHAR[letter], casting, f"The result of {operation.name}")
    return loop


def apply_to_one(operation: Operation, array: Array) -> Array | None:
    """The short way for a function of one array that has axes. None if it must take the long one."""
    view = array._view
    if type(view) is numpy.ndarray:
        takes = operation.numpys and dtypes.HAS_NUMPY_2 and view.dtype.kind in "fc" and view.size < POOLED_ELEMENTS
        loop = loop_for(operation, view.dtype.char) if takes else None  # which refuses what it must
        if loop is None:
            return None
        return over(NUMPYS, numpy.ascontiguousarray(quiet().run(operation.numpys, view)))
    dtype = library_result(operation, view.dtype.char)
    if dtype is None or view.ndim > MOST_AXES:
        return None
    result = c_void_p()
    native.aw_array_apply(operation.builtin, pack_array(0, array._handle), 1, None, result)
    return adopt(result.value or 0, array._memory.device, view.shape, dtype)


def apply(
    operation: Operation,
    operands: Sequence[Any],
    out: Sequence[Array] = (),
    wanted: AnyDType = None,
    casting: str = "same_kind",
) -> Sequence[Array]:
    """The results. `out` has an array for each of them, or none."""
    letters, device = _letters_and_device(operands, out)
    loop = _checked_loop(operation, letters, wanted, casting, "".join([one._view.dtype.char for one in out]))
    shape = views.common_shape(*[one._view.shape for one in (*operands, *out) if isinstance(one, Array)])
    direct = out
    for one, dtype in zip(out, loop.outputs, strict=False):
        require_writable(one)
        if one._view.shape != shape:
            raise InvalidArgumentError(f"{operation.name} gives the shape {[*shape]}, but `out` has {[*one.shape]}.")
        direct = direct if one.dtype == dtype else ()
    given = [
        one if isinstance(one, Array) else _number_for(one, dtype)
        for one, dtype in zip(operands, loop.inputs, strict=True)
    ]
    results = _runner(operation, loop, letters, device)(operation, loop, given, direct, shape, device)
    for target, result in zip(out, results, strict=False):
        if target is not result:
            copying.assign(target, result)
    return out or (results if shape else [as_value(one) for one in results])


def delivered(result: Array, out: Array | None, casting: str = "unsafe") -> Array:
    """The result of a function that takes `out`."""
    if out is None:
        return as_value(result)
    require_array(out, "out")
    if out.shape != result.shape:
        raise InvalidArgumentError(f"The result has the shape {[*result.shape]}, but `out` has {[*out.shape]}.")
    dtypes.require_cast(result.dtype, out.dtype, casting, "The result")
    if out is not result:
        copying.assign(out, result)
    return out
