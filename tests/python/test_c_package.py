"""The CMake package, used as a C program's author uses it."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

import anywarp
from anywarp._capi import library_path
from support.random_models import RANDOM_MODELS

EXAMPLE = Path(__file__).parents[2] / "examples" / "c"


@pytest.fixture(scope="module")
def generate(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The example, built alone against an installed copy of the build under test."""
    build = library_path().parent
    if not (build / "cmake_install.cmake").exists():
        pytest.skip("needs the build folder of `make test`")
    folder = tmp_path_factory.mktemp("c package")
    subprocess.run(["cmake", "--install", build, "--prefix", folder / "staged"], check=True)
    prefix = (folder / "staged").rename(folder / "prefix")  # as a packager would
    (library,) = prefix.rglob("libanywarp.so")
    assert (library.parent / "anywarp-compile").is_file()
    configure = ["cmake", "-G", "Ninja", "-S", EXAMPLE, "-B", folder / "out", f"-DCMAKE_PREFIX_PATH={prefix}"]
    subprocess.run([*configure, "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -Wpedantic -Werror"], check=True)
    subprocess.run(["cmake", "--build", folder / "out"], check=True)
    assert str(library) in subprocess.check_output(["ldd", folder / "out" / "generate"], text=True)
    return folder / "out" / "generate"


def test_the_example_gives_the_tokens_that_python_gets(generate: Path, random_model: Callable[[str], Path]) -> None:
    folder, prompt = random_model("qwen3"), list(RANDOM_MODELS["qwen3"].tokens()[:9])
    with anywarp.LLM(folder, max_num_seqs=1) as llm:
        expected = llm.generate(prompt, max_tokens=40, temperature=0).token_ids
    assert len(set(expected)) > 5
    printed = subprocess.check_output([generate, folder, "40", *map(str, prompt)], text=True)
    assert list(map(int, printed.split())) == expected


def test_the_example_reports_a_missing_model(generate: Path, tmp_path: Path) -> None:
    result = subprocess.run([generate, tmp_path / "absent", "4", "1"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert str(tmp_path / "absent") in result.stderr
