"""anywarp.fft against NumPy's, in float64."""

import math

import numpy as np
import pytest

import anywarp as aw
from anywarp.fft import passes
from support.devices import CARD, FULL, on_card
from support.kernel_sources import COMPILERS, reports_of

# A function, the shape, and its other arguments. Each length is a kernel of its own to compile.
CASES = [
    ("fft", (5, 512), {}),  # one pass of three stages
    ("ifft", (2, 1001), {"norm": "ortho"}),  # odd primes, whose stages have unequal shares
    ("fft", (2, 1 << 15), {}),  # two passes
    ("ifft", (3, 200), {"n": 251}),  # a convolution, by 512
    ("fft", (3, 60, 7), {"axis": 1}),  # columns
    ("rfft", (3, 60), {"norm": "forward"}),
    ("rfft", (3, 502), {}),
    ("irfft", (2, 600), {"n": 1024}),
    ("rfft", (3, 60, 7), {"axis": 1}),
    ("hfft", (3, 31, 7), {"axis": 1}),
    ("irfft", (2, 400), {"n": 1001}),
]
MORE_CASES = [
    *(("fft", (3, n), {}) for n in (1, 2, 3, 4, 8, 13, 16, 17, 36, 64, 100, 169, 2048, 3000, 4096, 8192, 16384, 13**4)),
    *((name, (5, n), {}) for name in ("rfft", "irfft", "ihfft") for n in (2, 4, 6, 7, 256, 1 << 16)),
    ("ifft", (2, 1100, 3), {"axis": 1}),
    ("fft", (19, 33), {"axis": 0}),
    ("fftn", (8, 6, 10), {}),
    ("irfftn", (8, 6, 10), {"s": (5, 8), "axes": (2, 0)}),
    ("rfft2", (2, 64, 64), {}),
]


def values(name, shape, dtype):
    x = np.random.default_rng(0).normal(size=(2, *shape))
    real = name.startswith(("rfft", "ihfft"))
    return x[0].astype(np.finfo(dtype).dtype) if real else (x[0] + 1j * x[1]).astype(dtype)


def check(name, x, **arguments):
    result = getattr(aw.fft, name)(ours := aw.asarray(x, order="K"), **arguments)
    expected = getattr(np.fft, name)(x.astype(np.result_type(x, float)), **arguments)
    assert (result.shape, result.dtype.kind, aw.finfo(result).dtype) == (
        expected.shape,
        expected.dtype.kind,
        x.real.dtype,
    )
    assert np.linalg.norm(result.get() - expected) <= 6 * np.finfo(x.dtype).eps * np.linalg.norm(expected)
    np.testing.assert_array_equal(ours.get(), x)
    return result


@pytest.mark.parametrize(("name", "shape", "arguments"), CASES + (MORE_CASES if FULL else []))
@pytest.mark.parametrize(
    ("place", "dtype"),
    [
        ("cpu", "F"),
        ("sim:gfx936", "F"),
        *([("sim:gfx942", "F"), ("sim:sm_90", "D")] if FULL else []),
        on_card(CARD, "F"),
        on_card(CARD, "D"),
    ],
)
def test_transforms(place, dtype, name, shape, arguments):
    with aw.Device(place):
        check(name, values(name, shape, dtype), **arguments)


def test_float64_keeps_its_digits_and_columns_stay_columns():
    with aw.Device("sim:sm_90"):
        assert check("fft", np.asfortranarray(values("fft", (105, 3), "D")), axis=0).flags.f_contiguous


@pytest.mark.parametrize(("architecture", "simulator"), COMPILERS)
def test_real_compilers_keep_the_values_in_registers(architecture, simulator, monkeypatch):
    def work():
        aw.fft.irfft(aw.fft.rfft(aw.empty(8192 if FULL else 512, "float32", device=simulator)))
        for n in (1 << 20, 1001) if FULL else ():
            aw.fft.fft(aw.empty(n, "complex128", device=simulator))

    reports = reports_of(work, ["array_fft_pass", "array_fft_real"], architecture, monkeypatch)
    assert [report["spill_bytes"] for report in reports] == [0] * len(reports)


def test_every_smooth_length_has_a_plan_within_the_cards_limits(monkeypatch):
    monkeypatch.setattr(passes, "_pass", passes._pass.__wrapped__)
    rng = np.random.default_rng(0)
    lengths = [*filter(passes.is_smooth, range(2, 700)), *(2**power for power in range(10, 31))]
    lengths += [math.prod(map(int, rng.choice(passes.PRIMES, count))) for count in rng.integers(3, 11, 200)]
    for device, shared_bytes in ((aw.Device("sim:sm_90"), 227 << 10), (aw.Device("sim:gfx942"), 64 << 10)):
        for n, dtype, by_rows in zip(
            lengths * 4, np.repeat(list("FFDD"), len(lengths)), np.repeat([0, 1, 0, 1], len(lengths)), strict=True
        ):
            plan = passes._passes.__wrapped__(device, np.dtype(dtype), n, bool(by_rows))
            assert math.prod(one.length for one in plan) == n
            assert all(
                one.kernel.source.threads <= 1024 and one.kernel.source.shared_bytes <= shared_bytes for one in plan
            )


def test_types_empty_arrays_and_helpers(cpu):
    assert [aw.fft.fft(aw.ones(4, kind)).dtype for kind in ("int8", "float16", "bfloat16")] == ["D", "F", "F"]
    assert aw.fft.rfft(aw.zeros((0, 6))).shape == (0, 4)
    assert aw.fft.fft(aw.zeros((1, 0)), 2).tolist() == [[0, 0]]
    x = np.arange(15.0).reshape(3, 5)
    check("irfftn", x, s=(-1, 4), axes=(1, 0))
    np.testing.assert_array_equal(aw.fft.fftshift(aw.asarray(x)).get(), np.fft.fftshift(x))
    np.testing.assert_array_equal(aw.fft.ifftshift(aw.asarray(x), 1).get(), np.fft.ifftshift(x, 1))
    assert aw.fft.fftfreq(4, 0.5, dtype="float32").tolist() == [0, 0.5, -1, -0.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: aw.fft.fft(x, 0), "data points"),
        (lambda x: aw.fft.irfft(x[:1]), "data points"),
        (lambda x: aw.fft.fft(x, norm="none"), "ortho"),
        (lambda x: aw.fft.fft(x, axis=1), "axis"),
        (lambda x: aw.fft.rfft(x * 1j), "real part"),
        (lambda x: aw.fft.fftn(x, (2, 2), (0,)), "size for each"),
        (lambda x: aw.fft.rfftfreq(4, 0), "spacing"),
    ],
)
def test_refusals(cpu, call, message):
    with pytest.raises(aw.InvalidArgumentError, match=message):
        call(aw.ones(4))
