"""Copying and filling whole tiles."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..ir.arithmetic import apply, select
from ..ir.nodes import ZERO, Const, Expr, Load, Store, TileError, Var, integer
from ..tracing.builder import current, region_of
from ..tracing.parallel import parallel
from ..tracing.values import Region, Tensor, Value, expr_of
from ._hints import accept
from ._numbers import index_to_coordinates

__all__ = ["async_copy", "c2d_im2col", "clear", "copy", "fill", "im2col", "transpose"]

_NEARNESS = {"global": 0, "shared": 1, "fragment": 2, "local": 2}


def _sliced(tile: Any) -> Any:
    """A whole tensor, as a region that may have lengths of T.dynamic."""
    return tile[:] if isinstance(tile, Tensor) and len(tile.buffer.sizes) < len(tile.buffer.shape) else tile


def paired(src: Any, dst: Any) -> tuple[Region, Region]:
    """With the same shape, but for axes of length 1. That of the side nearer to the threads counts, as in TileLang."""
    src, dst = _sliced(src), _sliced(dst)
    regions = [region_of(src, dst), region_of(dst, src)]
    extents = [list(region.extents) for region in regions]
    if len({sum(n != 1 for n in one) for one in extents}) > 1:  # then an index stands for the range that starts there
        for axis in range(-min(map(len, extents)), 0):
            for own, other in (extents, extents[::-1]):
                own[axis] = other[axis] if own[axis] == 1 else own[axis]
    read, written = ([n for n in one if n != 1] for one in extents)
    follows_source = _NEARNESS[regions[0].buffer.scope] >= _NEARNESS[regions[1].buffer.scope]
    if len(read) != len(written) or (not follows_source and any(a > b > 0 for a, b in zip(read, written, strict=True))):
        raise TileError(f"The shapes {regions[0].extents} and {regions[1].extents} do not match.")
    # A write stays inside its slice.
    shape = [min(a or b, b or a) if follows_source else b or a for a, b in zip(read, written, strict=True)]
    lengths = [n for n, extent in zip(regions[0].lengths, extents[0], strict=False) if extent != 1]

    def fitted(region: Region, own: list[int], limits: list[Any]) -> Region:
        sizes, ends = iter(shape), iter(limits)
        given = region.lengths or (None,) * len(own)
        merged = [old if n == 1 else _shorter(old, next(ends, None)) for n, old in zip(own, given, strict=True)]
        return replace(region, extents=tuple(n if n == 1 else next(sizes) for n in own), lengths=tuple(merged))

    return fitted(regions[0], extents[0], []), fitted(regions[1], extents[1], lengths if follows_source else [])


def _shorter(one: Any, other: Any) -> Any:
    return apply("min", one, other) if one and other else one or other


def copy(src: Any, dst: Any, coalesced_width: int | None = None, **hints: Any) -> None:
    """Copies and converts. An element stands for the box that starts there. Past an edge are zeros, and no writes."""
    accept(hints)
    source, target = paired(src, dst)
    _set(target, lambda value: value, source)


def _set(target: Region, value: Callable[..., Expr], *sources: Region) -> None:
    """Each element of `target` to value(that of each source), however long the region is."""
    builder = current()
    if 0 not in target.extents:
        return builder.for_each(target, lambda _, *given: value(*given), *sources)
    axes = zip(target.extents, target.lengths, strict=True)
    with parallel(builder, [length or integer(extent) for extent, length in axes if extent != 1]) as indices:

        def at(region: Region) -> Load:
            steps = iter(indices)
            return region.at(*(ZERO if extent == 1 else next(steps).expr for extent in region.extents))

        return builder.store(at(target), value(*map(at, sources)))


async_copy = copy


def fill(buffer: Any, value: Any, **hints: Any) -> None:
    accept(hints)
    builder, expr = current(), expr_of(value)
    if not isinstance(expr, Const | Var):  # it may read the tile
        expr = builder.let("filling", expr)
    _set(region_of(_sliced(buffer)), lambda: expr)


def clear(buffer: Any, **hints: Any) -> None:
    fill(buffer, 0, **hints)


def transpose(src: Any, dst: Any, **hints: Any) -> None:
    """dst[j, i] = src[i, j]"""
    accept(hints)
    builder, source, target = current(), region_of(src), region_of(dst)
    shapes = [one.extents[-2:] for one in (source, target) if one.is_fixed and set(one.extents[:-2]) <= {1}]
    if len(shapes) != 2 or len(shapes[0]) != 2 or shapes[0] != shapes[1][::-1]:
        raise TileError(f"The transpose of {source.extents} is not {target.extents}.")
    builder.over(shapes[1], lambda j, i: Store(builder.where, target.at(j, i), source.at(i, j)))


def im2col(
    img: Any, col: Any, nhw_step: Any, c_step: Any, kernel: int, stride: int, dilation: int, pad: int, **hints: Any
) -> None:
    """Tile (nhw_step, c_step) of the matrix [images * output pixels, kernel * kernel * channels] of an NHWC tensor."""
    accept(hints)
    builder, target = current(), region_of(col)
    if not isinstance(img, Tensor) or len(img.shape) != 4 or len(target.extents) != 2:
        raise TileError("T.im2col takes a whole tensor of four axes, and a tile of two.")
    (count, *sides, channels), (rows, cols) = img.shape, target.extents
    height, width = ((side + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1 for side in sides)

    def gather(i: Var, j: Var) -> Store:
        image, y, x = index_to_coordinates(nhw_step * rows + Value(i), (count, height, width))
        if isinstance(channels, int) and channels % cols == 0:  # a row is then a run of channels, and copies fast
            dy, dx, first = index_to_coordinates(c_step * cols, (kernel, kernel, channels))
            channel = first // cols * cols + Value(j)
        else:
            dy, dx, channel = index_to_coordinates(c_step * cols + Value(j), (kernel, kernel, channels))
        top = select(expr_of(dy < kernel), expr_of(y * stride + dy * dilation - pad), expr_of(-1))
        place = (expr_of(image), top, expr_of(x * stride + dx * dilation - pad), expr_of(channel))
        return Store(builder.where, target.at(i, j), Load(img.buffer, place))

    builder.over(target.extents, gather)


c2d_im2col = im2col
