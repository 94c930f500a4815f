"""einsum, as a chain of batched matrix products."""

import math
import operator
import string
from collections import Counter
from typing import Any

import numpy

from ..errors import InvalidArgumentError
from . import dtypes, rules, views
from .applying import delivered
from .core import Array
from .creation import asarray, together
from .dtypes import AnyDType, DTypeLike, as_dtype
from .products import matmul

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of NumPy's numbers for them

Labels = list[int]  # one for each axis. Those of an ellipsis are negative, and count from its end


def _spelled(labels: Any) -> str:
    try:
        return "".join(
            "..." if one is ... else _LETTERS[range(len(_LETTERS)).index(operator.index(one))] for one in labels
        )
    except ValueError:
        raise InvalidArgumentError(f"The labels are {labels}. Use numbers from 0 to {len(_LETTERS) - 1}.") from None


def _subscripts(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """From either of NumPy's forms."""
    if len(arguments) < 2:
        raise InvalidArgumentError("einsum needs subscripts and at least one array.")
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    pairs = len(arguments) // 2 * 2
    result = f"->{_spelled(arguments[-1])}" if pairs < len(arguments) else ""
    return ",".join(map(_spelled, arguments[1:pairs:2])) + result, arguments[:pairs:2]


def _labels(term: str, rank: int | None, spread: int = 0) -> Labels:
    """Of an operand with `rank` axes; or of the result, whose ellipsis has `spread`."""
    before, dots, after = term.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise InvalidArgumentError(f"The subscripts {term!r} may hold only letters and one ellipsis.")
    extra = spread if rank is None else rank - len(before + after)
    if extra < 0 or (extra and not dots):
        what = "a result with broadcast axes" if rank is None else f"an array of {rank} axes"
        raise InvalidArgumentError(f"The subscripts {term!r} do not fit {what}.")
    return [*map(_LETTERS.index, before), *range(-extra, 0), *map(_LETTERS.index, after)]


def _parsed(subscripts: str, arrays: list[Array]) -> tuple[list[Labels], Labels]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(arrays):
        raise InvalidArgumentError(f"The subscripts {subscripts!r} are for {len(terms)} arrays, not {len(arrays)}.")
    inputs = [_labels(term, one.ndim) for term, one in zip(terms, arrays, strict=True)]
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        return inputs, sorted(label for label, count in counts.items() if label < 0 or count == 1)
    output = _labels(wanted, None, sum(label < 0 for label in counts))
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise InvalidArgumentError(f"Each letter of the result {wanted!r} must occur once, and in an operand.")
    return inputs, output


def _diagonal(array: Array, labels: Labels) -> tuple[Array, Labels]:
    """With each label once."""
    sizes: dict[int, int] = {}
    strides: Counter[int] = Counter()
    for label, size, stride in zip(labels, array.shape, array.strides, strict=True):
        if sizes.setdefault(label, size) != size:
            raise InvalidArgumentError(f"The axes {_LETTERS[label]!r} of an array of the shape {array.shape} differ.")
        strides[label] += stride
    return views.restrided(array, [*sizes.values()], [strides[label] for label in sizes]), [*sizes]


def _summed(array: Array, labels: Labels, needed: set[int], dtype: AnyDType) -> tuple[Array, Labels]:
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    return array.sum(axes, dtype) if axes else array, [label for label in labels if label in needed]


def _grouped(array: Array, labels: Labels, *groups: Labels) -> Array:
    """With one axis for each group of labels."""
    sizes = dict(zip(labels, array.shape, strict=True))
    ordered = views.permuted(array, [labels.index(label) for group in groups for label in group])
    return ordered.reshape([math.prod(sizes[label] for label in group) for group in groups])


def _contracted(left: tuple[Array, Labels], right: tuple[Array, Labels], needed: set[int]) -> tuple[Array, Labels]:
    (a, own), (b, other) = left, right
    sizes = dict(zip(own + other, a.shape + b.shape, strict=True))
    batch = [label for label in own if label in other and label in needed]
    depth = [label for label in own if label in other and label not in needed]
    rows, cols = [label for label in own if label not in other], [label for label in other if label not in own]
    a, b = _grouped(a, own, batch, rows, depth), _grouped(b, other, batch, depth, cols)
    labels = batch + rows + cols
    return (matmul(a, b) if depth else a * b).reshape([sizes[label] for label in labels]), labels


def _path(terms: list[tuple[Array, Labels]], output: Labels, optimize: Any) -> list[tuple[int, ...]]:
    """Which operands to multiply in each step. NumPy plans that from the shapes."""
    if isinstance(optimize, list | tuple) and optimize and optimize[0] == "einsum_path":
        return list(optimize[1:])
    if len(terms) < 3:
        return [tuple(range(len(terms)))]
    numbers = {label: number for number, label in enumerate({label for _, labels in terms for label in labels})}
    shapes = [(numpy.broadcast_to(0.0, one.shape), [numbers[label] for label in labels]) for one, labels in terms]
    method = optimize if isinstance(optimize, str) else "greedy"
    listed = [part for pair in shapes for part in pair]
    return list(numpy.einsum_path(*listed, [numbers[label] for label in output], optimize=(method, 2**62))[0][1:])


def einsum(
    *operands: Any,
    out: Array | None = None,
    dtype: DTypeLike = None,
    order: str = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Array:
    """Three or more arrays are always multiplied in a good order. One array with no sum gives a view."""
    subscripts, given = _subscripts(operands)
    arrays = together(*given)
    inputs, output = _parsed(subscripts, arrays)
    is_view = len(arrays) == 1 and set(inputs[0]) == set(output) and out is None  # NumPy then ignores `dtype`
    chosen = dtypes.result_type(*arrays) if dtype is None or is_view else as_dtype(dtype)
    for one in arrays:
        dtypes.require_cast(one.dtype, chosen, casting, "An operand of einsum")
    terms = [_diagonal(one, labels) for one, labels in zip(arrays, inputs, strict=True)]
    sizes: dict[int, int] = {}
    for one, labels in terms:
        for label, size in zip(labels, one.shape, strict=True):
            if size != 1 and sizes.setdefault(label, size) != size:
                shapes = [one.shape for one in arrays]
                raise InvalidArgumentError(f"The shapes {shapes} do not fit the subscripts {subscripts!r}.")
    for number, (one, labels) in enumerate(terms):  # an axis that is broadcast is dropped
        kept = [(label, size) for label, size in zip(labels, one.shape, strict=True) if size == sizes.get(label, 1)]
        terms[number] = asarray(one, chosen).reshape([size for _, size in kept]), [label for label, _ in kept]

    def needed_by(others: list[tuple[Array, Labels]]) -> set[int]:
        return {*output, *(label for _, labels in others for label in labels)}

    for step in _path(terms, output, optimize):
        if not step or len(set(step)) < len(step) or not set(step) <= set(range(len(terms))):
            raise rules.refusal(IndexError, f"The path's step {step} does not name some of {len(terms)} operands.")
        current, *taken = (terms[number] for number in step)
        terms = [term for number, term in enumerate(terms) if number not in step]
        while taken:
            other = taken.pop(0)
            current = _summed(*current, needed_by([*terms, *taken, other]), chosen)
            other = _summed(*other, needed_by([*terms, *taken, current]), chosen)
            current = _contracted(current, other, needed_by([*terms, *taken]))
        terms.append(_summed(*current, needed_by(terms), chosen))
    if len(terms) != 1:
        raise InvalidArgumentError(f"The path {optimize} leaves {len(terms)} operands.")
    result, labels = terms[0]
    result = views.permuted(result, [labels.index(label) for label in output])
    return delivered(result if is_view else asarray(result, order="F" if order == "F" else "C"), out, casting)
