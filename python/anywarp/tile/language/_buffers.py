"""Tensors, tiles and variables, and views of them."""

import math
from typing import Any

from ..ir.nodes import Buffer as _Buffer
from ..ir.nodes import Declare, Message, Scope, TileError
from ..ir.types import NIBBLES, TYPES
from ..tracing.builder import current
from ..tracing.values import DType, TensorType, Value, Variable, constant_of, expr_of, index_of, shape_of
from ..tracing.values import Tensor as _Tensor

__all__ = [
    "Buffer",
    "FragmentBuffer",
    "LocalBuffer",
    "SharedBuffer",
    "StridedTensor",
    "Tensor",
    "alloc_buffer",
    "alloc_fragment",
    "alloc_global",
    "alloc_local",
    "alloc_shared",
    "alloc_var",
    "empty",
    "reshape",
    "view",
]

_SCOPES: dict[str, Scope] = {
    "shared": "shared",
    "shared.dyn": "shared",
    "local.fragment": "fragment",
    "local": "local",
    "local.var": "local",
    "global": "global",
}


class Tensor:
    """`T.Tensor(shape, dtype)` or `T.Tensor[shape, dtype]` annotates a parameter. With `data`, it is a view."""

    def __new__(cls, shape: Any, dtype: Any = "float32", data: Any = None, scope: str | None = None) -> Any:
        return TensorType(shape, dtype) if data is None else view(data, shape, dtype)

    def __class_getitem__(cls, key: Any) -> TensorType:
        has_dtype = isinstance(key, tuple) and len(key) == 2 and not isinstance(key[1], int | Value)
        return TensorType(*key) if has_dtype else TensorType(key)


class StridedTensor:
    """A call takes a tensor of any strides, and gives the kernel a dense one."""

    def __new__(cls, shape: Any, strides: Any, dtype: Any = "float32") -> Any:
        return TensorType(shape, dtype, shape_of(strides))

    def __class_getitem__(cls, key: tuple[Any, Any, Any]) -> TensorType:
        return TensorType(key[0], key[2], shape_of(key[1]))


Buffer = SharedBuffer = FragmentBuffer = LocalBuffer = Tensor


def empty(*shape: Any, dtype: Any = None) -> Any:
    """A new tensor, which a function under @jit returns."""
    if dtype is None and len(shape) == 2 and not isinstance(shape[1], int | Value):
        return empty(shape[0], dtype=shape[1])
    return current().parameter("", TensorType(shape[0] if len(shape) == 1 else shape, dtype or "float32"))


def alloc_buffer(shape: Any, dtype: Any = "float32", scope: str = "global") -> Any:
    builder = current()
    if scope not in _SCOPES:
        raise TileError(f"There is no scope {scope!r} on every card. Choose from {', '.join(_SCOPES)}.")
    if scope == "global":
        builder.program.scratch.append(builder.tensor("", TensorType(shape, dtype)))
        return _Tensor(builder.program.scratch[-1])
    sizes = [constant_of(size, "A tile's size") for size in shape_of(shape)]
    buffer = builder.allocate(sizes or [1], dtype, _SCOPES[scope])
    if buffer.scope == "local":
        builder.add(Declare(builder.where, buffer))
    return _Tensor(buffer)


def alloc_global(shape: Any, dtype: Any, scope: str = "global") -> Any:
    """Scratch that all the kernels of one call share."""
    return alloc_buffer(shape, dtype, scope)


def alloc_shared(shape: Any, dtype: Any, scope: str = "shared") -> Any:
    """A tile in the block's shared memory."""
    return alloc_buffer(shape, dtype, scope)


def alloc_fragment(shape: Any, dtype: Any, scope: str = "local.fragment") -> Any:
    """A tile that is spread over the registers of the block's threads."""
    return alloc_buffer(shape, dtype, scope)


def alloc_local(shape: Any, dtype: Any, scope: str = "local") -> Any:
    """A small array of zeros for each thread. Inside T.Parallel, each turn has its own."""
    return alloc_buffer(shape, dtype, scope)


def alloc_var(dtype: Any, init: Any = None, scope: str = "local.var") -> Any:
    """A number that loops and branches can change."""
    builder = current()
    element = builder.variable(dtype)
    builder.store(element, expr_of(0 if init is None or isinstance(init, str) else init))  # a scope may come second
    return Variable(element)


def view(src: Any, shape: Any = None, dtype: Any = None) -> Any:
    """The same memory with another shape or type."""
    if not isinstance(src, _Tensor):
        raise TileError("A view is of a whole tensor or tile.")
    old, kind = src.buffer, str(DType(dtype or src.dtype))
    sizes = old.shape if shape is None else tuple(map(index_of, shape_of(shape)))
    made = _Buffer(old.name, sizes, kind, old.scope, old.where, old.root)
    if kind != old.dtype and (
        old.scope in ("fragment", "local") or (old.scope == "shared" and {kind, old.dtype} & {*NIBBLES})
    ):
        raise TileError("Registers and tiles of four bits cannot be viewed as another type. Use T.reinterpret.")
    bits = [math.prod(one.sizes) * TYPES[one.dtype].bits for one in (old, made)]
    if len(old.sizes) < len(old.shape) or len(made.sizes) < len(sizes):
        current().program.conditions.append(_same_bits(src, _Tensor(made)))
    elif bits[0] != bits[1]:
        raise TileError(f"{old.name} has {bits[0]} bits, but this view of it has {bits[1]}.")
    old.root.has_views |= old.scope == "shared"
    return _Tensor(made)


def _same_bits(*tensors: _Tensor) -> Any:
    old, new = (math.prod(one.shape, start=DType("int64")(one.dtype.bits)) for one in tensors)
    return (old == new).expr, Message(current().where, "A view must have as many bits as its tensor.", is_failure=True)


def reshape(src: Any, shape: Any) -> Any:
    return view(src, shape)
