"""Random operations on arrays, each compared with NumPy's, for this process and for one with stand-in cards."""

import warnings

import numpy as np
import pytest

import anywarp as aw

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
TYPES = ("bool", *INTEGERS, *FLOATS)
EXACT_UNARY = [
    "abs",
    "negative",
    "positive",
    "sign",
    "square",
    "floor",
    "ceil",
    "trunc",
    "isnan",
    "isinf",
    "isfinite",
    "logical_not",
    "bitwise_invert",
]
ROUNDED_UNARY = [
    "sqrt",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
]
EXACT_BINARY = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "remainder",
    "maximum",
    "minimum",
    "copysign",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "bitwise_left_shift",
    "bitwise_right_shift",
]
ROUNDED_BINARY = ["floor_divide", "pow", "atan2", "hypot"]
FUNCTIONS = EXACT_UNARY + ROUNDED_UNARY + EXACT_BINARY + ROUNDED_BINARY
REDUCTIONS = ("sum", "prod", "mean", "min", "max", "argmin", "argmax", "any", "all", "var", "std")


def to_bfloat16(values):
    """The nearest bfloat16 values, as float32."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def assert_same(ours, expected, *, ulps=0, absolute=0, note=""):
    expected = np.asarray(expected)
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype), note
    if expected.dtype.kind in "fc" and ulps:
        limits, wide = np.finfo(expected.dtype), np.promote_types(expected.dtype, float)
        tolerance = {"rtol": ulps * float(limits.eps), "atol": absolute + ulps * float(limits.smallest_subnormal)}
        np.testing.assert_allclose(ours.get().astype(wide), expected.astype(wide), **tolerance, err_msg=str(note))
    else:
        np.testing.assert_array_equal(ours.get(), expected, err_msg=str(note))


class Cases:
    def __init__(self, device, seed):
        self.device = device
        self.rng = np.random.default_rng(seed)

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def shape(self, least_rank=0, most_rank=4):
        sizes = (0, *(1, 2, 3, 5, 8) * 6, 33)
        while True:
            shape = tuple(self.choice(sizes) for _ in range(self.rng.integers(least_rank, most_rank + 1)))
            if np.prod(shape) < 1500:
                return shape

    def values(self, shape, dtype, edges=True):
        kind = np.dtype(dtype).kind
        if kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if kind == "c":
            parts = self.values((*np.atleast_1d(shape).astype(int), 2), np.finfo(dtype).dtype, edges)
            return parts.view(dtype)[..., 0]
        if kind == "f":
            usual, rare = self.rng.normal(0, 3, shape), [0.0, -0.0, 1.0, -1.0, 2.5, np.inf, -np.inf, np.nan]
        else:
            limits = np.iinfo(dtype)
            usual, rare = self.rng.integers(max(limits.min, -9), 10, shape), [limits.min, limits.max, limits.max // 3]
        picked = self.rng.choice(np.array(rare, dtype), shape)
        return np.where(self.rng.random(shape) < 0.1 * edges, picked, np.asarray(usual).astype(dtype))

    def pair(self, shape, dtype, edges=True):
        """The same view, with its axes in any order and with any steps, of ours and of NumPy's."""
        order = self.rng.permutation(len(shape)) if self.rng.random() < 0.5 else np.arange(len(shape))
        steps = [self.choice((1, 1, 1, -1, 2, -3)) for _ in shape]
        base = self.values(tuple(shape[axis] * abs(steps[axis]) for axis in order), dtype, edges)
        key = (*(slice(None, None, step) for step in steps), ...)
        return tuple(array.transpose(np.argsort(order))[key] for array in (aw.asarray(base, device=self.device), base))

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        return tuple(size if self.rng.random() < 0.8 else 1 for size in shape[self.choice((0, 0, 1, 2)) :])

    def elementwise(self, name=None):
        name, shape = name or self.choice(FUNCTIONS), self.shape()
        pairs = [self.pair(shape, self.choice(TYPES))]
        if name in EXACT_BINARY + ROUNDED_BINARY:
            number = self.choice((True, 3, 2, 0.1, 0))
            pairs.append(
                (number, number) if self.rng.random() < 0.3 else self.pair(self.narrowed(shape), self.choice(TYPES))
            )
            pairs = pairs[:: self.choice((1, -1))]
        ours, theirs = zip(*pairs, strict=True)
        note = (name, *(getattr(operand, "dtype", operand) for operand in theirs))
        try:
            with np.errstate(all="ignore"):
                expected = getattr(np, name)(*theirs)
        except (TypeError, ValueError):
            with pytest.raises(aw.InvalidArgumentError):
                getattr(aw, name)(*ours)
        else:
            ulps = 0 if name in EXACT_UNARY + EXACT_BINARY else 6
            assert_same(getattr(aw, name)(*ours), expected, ulps=ulps, note=note)

    def selection(self):
        shape = self.shape()
        ours, theirs = zip(*(self.pair(self.narrowed(shape), self.choice(TYPES)) for _ in range(3)), strict=True)
        assert_same(aw.where(*ours), np.where(*theirs))
        assert_same(
            aw.clip(*ours), np.minimum(np.maximum(*(x.astype(np.result_type(*theirs)) for x in theirs[:2])), theirs[2])
        )

    def conversion(self):
        source, target = self.choice(TYPES), self.choice(TYPES)
        truncates = source in FLOATS and target in INTEGERS
        ours, theirs = self.pair(self.shape(), source, edges=not truncates)
        with np.errstate(all="ignore"):
            expected = (theirs.astype("int64") if truncates else theirs).astype(target)
        assert_same(ours.astype(target), expected, note=(source, target))

    def reduction(self, name=None, shape=None, dtype=None, axis=...):
        name = name or self.choice(REDUCTIONS)
        shape, dtype = self.shape() if shape is None else shape, dtype or self.choice(TYPES)
        if axis is ...:
            axes = tuple(at - len(shape) * self.choice((0, 1)) for at in range(len(shape)) if self.rng.random() < 0.5)
            axis = self.choice((None, *axes)) if name.startswith("arg") else self.choice((None, axes, axes))
        ours, theirs = self.pair(shape, dtype, edges=name not in ("mean", "var", "std"))
        self.compare_reduction(name, ours, theirs, axis, self.choice((False, True)))

    def compare_reduction(self, name, ours, theirs, axis, keepdims=False):
        note = (name, theirs.dtype, theirs.shape, theirs.strides, axis)
        if name == "prod" and theirs.dtype.kind == "f":  # near 1, so that no order of the factors overflows
            ours = aw.clip(ours, 0.95, 1.05)
            theirs = ours.get()
        sums = name in ("sum", "prod", "mean", "var", "std")
        wide = theirs.astype(float) if sums and theirs.dtype.kind == "f" else theirs
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)
                expected = np.asarray(getattr(np, name)(wide, axis=axis, keepdims=keepdims))
                expected = expected.astype(theirs.dtype) if wide is not theirs else expected
        except ValueError:
            with pytest.raises(aw.InvalidArgumentError, match="of no elements"):
                getattr(aw, name)(ours, axis=axis)
            return
        terms = theirs.size / max(expected.size, 1)
        slack = 10 * (terms if name == "sum" else 1) ** 0.75 * (2**-52 if expected.dtype == "float64" else 2**-23)
        result = getattr(aw, name)(ours, axis=axis, keepdims=keepdims)
        assert_same(result, expected, ulps=sums * (2 if expected.dtype == "float16" else 40), absolute=slack, note=note)

    def key(self, shape):
        """Slices, integers, None, an ellipsis, and arrays of indices or a mask, in any mix."""
        entries, axis = [], 0
        listed = self.choice(((3,), (2, 1), (2, 3), (0,)))
        may_mask = self.rng.random() < 0.3
        while axis < len(shape) and self.rng.random() < 0.9:
            size, kind = shape[axis], self.choice(("slice", "slice", "integer", "array", "new", "rest"))
            if kind == "new":
                entries += [None] * (not any(entry is None for entry in entries))
                continue
            if kind == "rest" and not any(entry is ... for entry in entries):
                entries.append(...)
                axis = self.rng.integers(axis, len(shape) + 1)
                continue
            if kind == "array" and may_mask and not any(isinstance(entry, np.ndarray) for entry in entries):
                entries.append(self.rng.random(shape[axis : axis + self.choice((1, 2))]) < 0.5)
                axis += entries[-1].ndim - 1
            elif kind == "array" and size and not may_mask:
                entries.append(
                    self.rng.integers(-size, size, self.choice((listed, listed[-1:]))).astype(
                        self.choice(("int8", "int64"))
                    )
                )
            elif kind == "integer" and size:
                entries.append(int(self.rng.integers(-size, size)))
            else:
                ends = [self.choice((None, None, int(self.rng.integers(-size - 2, size + 2)))) for _ in range(2)]
                entries.append(slice(*ends, self.choice((None, 1, 2, -1, -2))))
            axis += 1
        return (*entries, *[slice(None)] * (len(shape) - axis))

    def indexing(self):
        shape, dtype = self.shape(), self.choice(TYPES)
        ours, theirs = self.pair(shape, dtype)
        key = self.key(shape)
        moved = self.choice(
            (key, tuple(aw.asarray(e, device=self.device) if isinstance(e, np.ndarray) else e for e in key))
        )
        assert_same(ours[moved], theirs[key], note=(shape, key))
        # Where an index repeats, any of its values may win, so they are made equal.
        fresh = self.values(shape, dtype)[key]
        value = self.choice((1, fresh, aw.asarray(fresh, device=self.device)))
        ours[moved], theirs[key] = value, 1 if isinstance(value, int) else fresh
        assert_same(ours, theirs, note=(shape, key))

    def rearrangement(self):
        shape = self.shape(least_rank=1)
        ours, theirs = self.pair(shape, self.choice(TYPES))
        factors = [part for size in shape for part in ((2, size // 2) if size == 8 else (size,))]
        cut = self.rng.integers(len(factors) + 1)
        sizes = (int(np.prod(factors[:cut])), *self.choice((factors[cut:], factors[cut:][::-1])))
        if np.prod(sizes) == theirs.size:
            reshaped, expected = ours.reshape(sizes), theirs.reshape(sizes)
            assert_same(reshaped, expected)
            assert not theirs.size or (reshaped.data_ptr == ours.data_ptr) == np.shares_memory(expected, theirs)
        axis = int(self.rng.integers(-len(shape), len(shape)))
        for name in ("flip", "expand_dims"):
            assert_same(getattr(aw, name)(ours, axis), getattr(np, name)(theirs, axis))
        assert_same(aw.squeeze(ours.T), np.squeeze(theirs.T))
        more, others = self.pair(shape, self.choice(TYPES))
        assert_same(aw.concat([ours, more], axis), np.concatenate([theirs, others], axis))
        assert_same(aw.stack([ours, more], axis), np.stack([theirs, others], axis))

    def product(self):
        rows, depth, cols = (self.choice((1, 2, 5, 16, 19, 70)) for _ in range(3))
        batch = self.shape(most_rank=2) if rows * cols < 100 else self.choice(((), (2,)))
        shapes = [(*self.narrowed(batch), rows, depth), (*self.narrowed(batch), depth, cols)]
        shapes = [(depth,) if self.rng.random() < 0.15 else shape for shape in shapes]
        types = [self.choice(TYPES + FLOATS)] * 2 if self.rng.random() < 0.7 else [self.choice(TYPES) for _ in shapes]
        self.compare_product(*(self.pair(*operand, edges=False) for operand in zip(shapes, types, strict=True)))

    def compare_product(self, left, right):
        (a, first), (b, second) = left, right
        dtype = np.result_type(first, second)
        expected = (first.astype(float) @ second.astype(float)).astype(dtype) if dtype.kind == "f" else first @ second
        slack = 30 * a.shape[-1] * (2**-52 if dtype == "float64" else 2**-23)
        assert_same(a @ b, expected, ulps=2, absolute=slack, note=(a.shape, a.dtype, b.shape, b.dtype))

    def overlap(self):
        size = self.choice((2, 7, 30))
        ours, theirs = self.pair((size, size), self.choice(INTEGERS + FLOATS), edges=False)
        for array in (ours, theirs):
            array[1:] = array[:-1]
            array += array.T
            array[:, ::-1] *= array[0]
        assert_same(ours, theirs)

    KINDS = ("elementwise", "selection", "conversion", "reduction", "indexing", "rearrangement", "product", "overlap")

    def run(self, kind, count):
        with np.errstate(all="ignore"):
            for _ in range(count):
                getattr(self, kind)()
