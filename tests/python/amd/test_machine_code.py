"""What the real hipRTC makes of anywarp's kernels, executed by the emulator."""

import json
import re
import shutil

import pytest

from support.amd_emulator import BUILD, CHIPS, attempt, card_tests, faults_of, needs_rocm, run, run_card_tests
from support.commands import ANYWARP
from support.devices import FULL

pytestmark = needs_rocm
on_each_chip = pytest.mark.parametrize("chip", CHIPS)

# Compiling is most of the cost, so each chip has one type, and the chips take turns with the models.
PLANS = {
    "gfx906": ("float16", "llama-overflow", "gptq-own-orders", "qwen3_moe-odd", "qwen3_5"),
    "gfx942": ("bfloat16", "qwen3", "fp8-block", "deepseek_v3", "qwen3_5"),
    "gfx1100": ("bfloat16", "qwen2-yarn", "gguf-like-Q4_K_M-split", "qwen3_moe", "qwen3_5"),
    "gfx1201": ("float16", "llama-biases", "awq", "deepseek_v2", "qwen3_5"),
    "gfx908": ("bfloat16", "qwen2", "Q4_K", "qwen2_moe", "qwen3_5"),
    "gfx90a": ("float16", "llama-overflow", "IQ4_XS", "deepseek_v3", "qwen3_5"),
    "gfx1030": ("float32", "qwen3", "Q8_0", "qwen3_moe", "qwen3_5"),
}
MODEL_TESTS = {
    "dense": ("test_parity.py", "test_random_model"),
    "quantised": ("test_quantized.py", "test_random_model"),
    "moe": ("test_mixtures.py", "test_each_family"),
    "recurrent": ("test_families.py", "test_whole_chunked_stepwise_and_reused"),
}
RAGGED = ("kernels/test_tile_language.py", "test_a_ragged_product_of_one_step")


@on_each_chip
def test_doctor(chip):
    (report,) = json.loads(run(chip, *ANYWARP, "doctor", "--device=amd", f"--dtype={PLANS[chip][0]}", "--json"))[
        "reports"
    ]
    assert (report["passed"], report["switched_off"]) == (True, {})
    assert ("matrix" in report["fast_paths"]) == (chip not in ("gfx906", "gfx1030"))


@on_each_chip
def test_ops(chip):
    def run_matching(patterns, **variables):
        """Returns the names of the tests that were skipped."""
        wanted = ":".join(f"On/{pattern}/emulated_{chip}" for pattern in patterns)
        output = run(chip, BUILD / "anywarp_tests", f"--gtest_filter={wanted}", **variables)
        assert re.search(r"PASSED  \] [1-9]", output)
        return set(re.findall(r"SKIPPED \] On/(\S+)/", output))

    # The covering set skips some. `doctor` and the models run their kernels too, at fewer sizes.
    every_size = {"ANYWARP_TEST_ALL_PROFILES": "1"} if FULL else {}
    if (skipped := run_matching(["*Op.*", "SmallOps.*"], **every_size)) and FULL:
        assert not run_matching(skipped, ANYWARP_TEST_FULL="1")


@pytest.mark.parametrize("kind", MODEL_TESTS)
@on_each_chip
def test_model(chip, kind):
    dtype, *names = PLANS[chip]
    path, test = MODEL_TESTS[kind]
    name = dict(zip(MODEL_TESTS, names, strict=True))[kind]
    assert run_card_tests(chip, path, f"{test}[{name}-amd-{dtype}") == 1


@on_each_chip
def test_users_cuda_c(chip):
    assert run_card_tests(chip, "kernels/test_cuda_c.py", "not compile_error") >= 5
    if FULL:  # that file runs them on gfx942 itself
        assert run_card_tests(chip, "kernels/test_cuda_meaning.py", "not intrinsic_of_a") >= 5


@on_each_chip
def test_users_tile_programs(chip):
    # Every chip has the examples and the products of its matrix unit. By default only one has every feature, with
    # one size of the reductions, and one of the large tiles, which are slow to compile.
    selection, least = "test_tile_examples[ or ragged_product_of_one_step or (ragged_edges and float16)", 6
    if FULL or chip == "gfx942":
        files = " or ".join(f"test_tile_{name}" for name in ("examples[", "language", "threads", "types", "memory"))
        sizes = "(groups_of_warps and not 128-128-32) or random_tiles[amd-0 or random_tiles[amd-2"
        selection, least = (f"{files} or test_tile_random", 34) if FULL else (f"({files}) and not ({sizes})", 21)
    assert run_card_tests(chip, "kernels", f"({selection}) and not operands_of_groups") >= least


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
def test_without_the_statement_that_pins_wmma_the_emulator_objects(chip, tmp_path):
    """The library carries its kernels as text, so a copy of it can have that statement blanked out."""
    statement = b'asm volatile("" : "+v"(sums));'
    library = (BUILD / "libanywarp.so").read_bytes()
    assert statement in library
    (tmp_path / "libanywarp.so").write_bytes(library.replace(statement, b" " * len(statement)))
    shutil.copy(BUILD / "anywarp-compile", tmp_path)
    result = attempt(chip, *card_tests(*RAGGED), ANYWARP_LIBRARY=str(tmp_path / "libanywarp.so"))
    assert result.returncode == 1
    assert re.match(r"one_step.*a matrix instruction under a partial mask, at `v_wmma", faults_of(result)[0])
