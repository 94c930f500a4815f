"""A kernel made of how one element is mapped, and how two values are combined."""

import math
import operator
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..arrays.core import Array, as_integers, empty
from ..arrays.devices import Device, Stream
from ..arrays.dtypes import DType
from ..arrays.shapes import broadcast_to
from ..errors import InvalidArgumentError
from . import cuda_c, declarations, includes
from .loading import Source, identifier, launch, target_of
from .options import parsed
from .parameters import TYPE_NAMES, Signature, axes_bytes, broadcast_shape, merged, read_scalar, scalar

_THREADS = 256
_PARTIAL_BYTES = 128  # user/reduction.h has the same
_ELEMENTS_PER_THREAD = 16  # at least, before the elements of one result are split among blocks
_BLOCKS_PER_CORE = 8
_MOST_BLOCKS = 1 << 22  # HIP counts a grid in threads, with 32 bits


class _Plan(NamedTuple):
    """user::ReductionPlan, without its pointer."""

    results: int
    elements: int  # of each result
    team: int  # the threads of a block that share a result
    interleaved: int  # whether neighbouring threads have neighbouring results, rather than elements
    parts: int  # the blocks that share a result
    of_partials: int = 0


def _power_of_two(least: int, most: int) -> int:
    return min(1 << max(least - 1, 0).bit_length(), most)


def _planned(results: int, elements: int, interleaved: bool, cores: int) -> _Plan:
    team = _power_of_two(-(-elements // 4), _THREADS)
    if interleaved:
        team = min(team, _THREADS // _power_of_two(results, 32))
    blocks = -(-results * team // _THREADS)
    parts = min(elements // (team * _ELEMENTS_PER_THREAD), cores * _BLOCKS_PER_CORE // blocks)
    return _Plan(results, elements, team, interleaved, max(parts, 1))


class ReductionKernel:
    """Maps each element, combines values `a` and `b` in any order, and stores the last `a` by `post_map_expr`."""

    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: str | float | None,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: Sequence[str] = (),
    ) -> None:
        self._signature = Signature(name, in_params, out_params, reserved="_i")
        self.name, self.nin, self.nout, self.identity = name, self._signature.nin, self._signature.nout, identity
        self.reduce_type, self.reduce_dims = reduce_type, reduce_dims
        if self.nout == 0:
            raise InvalidArgumentError(f"{name} has no output. Give one, such as 'T y'.")
        macros, folders = parsed(options)
        self._preamble = macros + includes.marked(preamble, "preamble", folders)
        parts = {"map_expr": map_expr, "reduce_expr": reduce_expr, "post_map_expr": post_map_expr}
        parts["identity"] = "" if identity is None else str(identity)
        self._parts = [includes.marked(code, file) for file, code in parts.items()]
        self._uses_float64 = declarations.uses_float64(";\n".join([self._preamble, *self._parts, reduce_type or ""]))
        self._loaded: dict[tuple[Any, ...], int] = {}

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        axis: int | Sequence[int] | None = None,
        keepdims: bool = False,
        stream: Stream | None = None,
    ) -> Any:
        """Takes the inputs, or those and the outputs."""
        if stream is not None:
            with stream:
                return self(*args, out=out, axis=axis, keepdims=keepdims)
        if out is not None:
            args += out if isinstance(out, tuple) else (out,)
        parameters = self._signature.parameters
        values, device = self._signature.values_of(args)
        types = self._signature.types(values, device, self._uses_float64)
        inputs = zip(parameters[: self.nin], values, strict=False)
        shape = broadcast_shape([value.shape for one, value in inputs if isinstance(value, Array) and not one.raw])
        reduced = self._axes(shape, axis)
        kept = [number for number in range(len(shape)) if number not in reduced]
        result = tuple(1 if at in reduced else size for at, size in enumerate(shape) if keepdims or at in kept)
        values += [empty(result, types[one.kind], device=device) for one in parameters[len(values) :]]
        for one, value in zip(parameters, values, strict=True):
            if one.written and not one.raw and value.shape != result:
                raise InvalidArgumentError(f"The output {one.name} has the shape {value.shape}, but needs {result}.")
        if math.prod(result):
            self._launch(device, types, values, shape, kept, reduced)
        results = self._signature.results(args, values)
        return results[0] if len(results) == 1 else results

    def _axes(self, shape: tuple[int, ...], axis: int | Sequence[int] | None) -> list[int]:
        given = range(len(shape)) if axis is None else as_integers(axis)
        axes = sorted({number % len(shape) for number in given if -len(shape) <= number < len(shape)})
        if len(axes) != len(given):
            raise InvalidArgumentError(f"The axes are {axis}, but the shape is {shape}. Name each axis at most once.")
        if self.identity is None and any(shape[number] == 0 for number in axes):
            raise InvalidArgumentError(f"{self.name} has no identity, so it cannot reduce an axis of size 0.")
        return axes

    def _launch(
        self,
        device: Device,
        types: dict[str, DType],
        values: list[Any],
        shape: tuple[int, ...],
        kept: list[int],
        reduced: list[int],
    ) -> None:
        kinds, packed, nearest = ["user::ReductionPlan"], b"", []
        for one, value in zip(self._signature.parameters, values, strict=True):
            if not isinstance(value, Array):
                kind, data = scalar(value, types[one.kind])
            elif one.raw or one.written:
                axes = merged(value.shape, value.strides)
                kind = f"user::View<{one.element(types)}, {len(axes[0])}, 0>"
                data = struct.pack("Pq", value.data_ptr, value.size) + axes_bytes(*axes)
            else:
                strides = (value if value.shape == shape else broadcast_to(value, shape)).strides
                outer, inner = (
                    merged([shape[at] for at in ats], [strides[at] for at in ats]) for ats in (kept, reduced)
                )
                kind = f"user::Reduced<{one.element(types)}, {len(outer[0])}, {len(inner[0])}>"
                data = struct.pack("P", value.data_ptr) + axes_bytes(*outer) + axes_bytes(*inner)
                nearest.append((value.size, *(abs(steps[-1]) if steps else math.inf for _, steps in (outer, inner))))
            kinds.append(kind)
            packed += data
        key = (device, *kinds, *types.values())
        if key not in self._loaded:
            self._loaded[key] = self._source(kinds, types).load(device)

        # Neighbouring threads read neighbouring elements of the largest input.
        _, outer_step, inner_step = max(nearest, key=operator.itemgetter(0), default=(0, 0, 0))
        results, elements = (math.prod(shape[at] for at in ats) for ats in (kept, reduced))
        plans = [_planned(results, elements, outer_step < inner_step, target_of(device).cores)]
        arrays = [value for value in values if isinstance(value, Array)]
        if plans[0].parts > 1:
            arrays.append(empty(results * plans[0].parts * _PARTIAL_BYTES, "uint8", device=device))
            plans.append(_planned(results, plans[0].parts, False, cores=0)._replace(of_partials=1))
        for plan in plans:
            grid = min(-(-results * plan.team // _THREADS), _MOST_BLOCKS), plan.parts
            head = struct.pack("7qP", *plan, results * elements, arrays[-1].data_ptr)
            launch(self._loaded[key], grid, head + packed, arrays)

    def _source(self, kinds: list[str], types: dict[str, DType]) -> Source:
        outside = inputs = outputs = ""
        for number, one in enumerate(self._signature.parameters, 1):
            member = f"aw_args.a{number}"
            if one.raw:
                outside += f"const auto {one.name} = {member};\n"
            elif one.written:
                outputs += f"{one.declared(types)} = {member}[_i];\n"
            elif "Reduced" in kinds[number]:
                inputs += f"{one.declared(types)} = {member}(_i, _J);\n"
            else:
                outside += f"{one.declared(types)} = {read_scalar(member, types[one.kind])};\n"
        mapped, combined, stored, identity = self._parts
        first_output = TYPE_NAMES[types[self._signature.parameters[self.nin].kind].name]
        users = self._signature.typedefs(types) + self._preamble
        users += f"typedef {self.reduce_type or first_output} _type_reduce;\n"
        body = (
            "const anywarp::user::Counted _in_ind{aw_args.a0.inputs}, _out_ind{aw_args.a0.results};\n"
            f"{outside}anywarp::user::reduce<{_THREADS}>(aw_args.a0, _type_reduce(\n{identity}),\n"
            "[&](long long _i, long long _J) {\nconst long long _j = _J * _out_ind.size() + _i;\n"
            f"{inputs}return static_cast<_type_reduce>(\n{mapped});\n}},\n"
            f"[&](_type_reduce a, _type_reduce b) -> _type_reduce {{ return\n{combined}; }},\n"
            f"[&](long long _i, _type_reduce a) {{\n{outputs}{stored};\n}});"
        )
        entry = f"launch_{identifier(self.name)}"
        header = cuda_c.launch_header("reduction.h", (_THREADS, 1, 1), kinds)
        return Source(cuda_c.wrapped(entry, header, cuda_c.with_complex(users, body), body), entry, _THREADS)
