"""Includes and options, and what anywarp has in place of CUDA's libraries."""

import pytest

import anywarp as aw
from support import cuda_libraries
from support.amd_emulator import ROCM, needs_rocm


def test_cub(one_device):
    cuda_libraries.check_cub()


def test_cooperative_groups(one_device):
    cuda_libraries.check_groups()


def test_complex_numbers(one_device):
    cuda_libraries.check_complex()


def test_maths_and_constants(one_device):
    cuda_libraries.check_maths()


@pytest.mark.parametrize("architecture", ["sm_90", pytest.param("amd:gfx942", marks=needs_rocm)])
def test_real_compilers_take_them(monkeypatch, architecture):
    monkeypatch.setenv("ANYWARP_AMD_ROOT", ROCM or "")
    assert all(report["registers"] > 0 for report in cuda_libraries.compile_all_for(architecture))


def test_a_grid_cannot_wait(cpu):
    code = "#include <cooperative_groups.h>\n__global__ void k() { cooperative_groups::this_grid().sync(); }"
    with pytest.raises(aw.CompileError, match="split the kernel in two"):
        aw.RawKernel(code, "k", enable_cooperative_groups=True)(1, 1, ())


SOURCE = """
#ifdef NEVER
#include <hip/hip_runtime.h>
#include "first.h"
#endif
/*
#include "absent.h"
*/
#include "first.h"
#include <more/second.h>
typedef unsigned long uint64_t;
__global__ void k(int* y) { *y = TWICE(kFirst) + second() + sizeof(uint64_t); }
"""


@pytest.fixture
def headers(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "first.h").write_bytes(
        b'\xef\xbb\xbf#pragma once\r\n#include "more/second.h"\r\nconst int kFirst = 50;'
    )
    second = '#ifndef SECOND\n#define SECOND\n#include "../first.h"\n__device__ int second() { return VALUE; }\n#endif'
    (tmp_path / "more" / "second.h").write_text(second)
    return tmp_path


def test_headers_come_from_the_folders_named(cpu, headers):
    options = ("-I", str(headers), "-DTWICE(x)=2*x", "--define-macro=VALUE=1000", "-DNEVER", "-UNEVER", "--fmad=true")
    y = aw.zeros(1, "int32")
    aw.RawKernel(SOURCE, "k", (*options, "--std=c++14", "-Xptxas", "-O3"))(1, 1, (y,))
    assert y.item() == 1108


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-DTWICE(x)=x",), r"line 4 of second.h:\n    __device__ int second"),
        (("-DVALUE",), r"line 12 of k.cu:\n    __global__ void k"),
        (("-DNEVER",), "hip/hip_runtime.h is not there on every card"),
        (("--fmad=false",), "__fmul_rn"),
    ],
)
def test_errors_name_the_file_and_the_line(cpu, headers, options, message):
    with pytest.raises(aw.CompileError, match=message):
        aw.RawKernel(SOURCE, "k", (f"-I{headers}", *options))(1, 1, (aw.zeros(1, "int32"),))
