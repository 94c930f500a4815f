"""The emulator itself: right on what the compiler makes of plain C, and able to fail."""

import sys

import pytest

from support.amd_emulator import CHIPS, attempt, faults_of, needs_rocm, run

pytestmark = needs_rocm

FAULTY = r"""
import sys
import anywarp as aw

code = '''
extern "C" __global__ void faulty(int* x, int fault) {
  extern __shared__ int room[];
  const int i = threadIdx.x;
  if (fault == 1) x[(1LL << 33) + i] = 1;
  if (fault == 2) room[i + 1] = 1;
  if (fault == 3 && i % 2 == 0) x[i] = __shfl_xor_sync(0xffffffff, x[i], 1);
  if (fault == 4) asm("v_cubeid_f32 %0, %1, %1, %1" : "=v"(x[i]) : "v"(i));
  if (fault == 5) {
    room[i] = i;
    x[i] = room[127 - i];  // with no barrier before it
  }
}'''
with aw.Device("amd"):
    for fault in range(1, 6):
        x = aw.zeros(129, "int32")
        try:
            aw.RawKernel(code, "faulty")(1, 128, (x, fault), shared_mem=512)
            print(x.tolist()[0])
        except aw.Error as error:
            print(str(error).replace("\n", " "))
"""


@pytest.mark.parametrize("chip", CHIPS)
def test_plain_c_gives_what_numpy_gives(chip):
    run(chip, sys.executable, "-m", "support.plain_c")


def test_a_faulty_kernel_fails_its_launch_and_the_instruction_is_named():
    result = attempt("gfx942", sys.executable, "-c", FAULTY)
    assert len(faults_of(result)) == 4, result.stdout + result.stderr
    *errors, unsynchronised = result.stdout.splitlines()
    expected = [
        ("outside every allocation", "global_store_dword"),
        ("outside the block's LDS: offset", "ds_write_b32"),
        ("lane 0 needs lane 1, which is switched off", "ds_bpermute_b32"),
        ("unknown instruction", "v_cubeid_f32"),
    ]
    for error, printed, (cause, instruction) in zip(errors, faults_of(result), expected, strict=True):
        assert printed in error
        assert cause in printed
        assert f", at `{instruction} " in printed
    assert unsynchronised == "-1", "fresh LDS is full of ones"
