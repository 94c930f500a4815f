"""dist/bundle on a host like its users': glibc 2.28, and no network, root or compiler. Run by `make test-bundle`."""

import os
import platform
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import trained

ROOT = Path(__file__).parents[2]
BUNDLE = ROOT / "dist" / "bundle"
TOOLCHAINS = ROOT / ".toolchains"
OLD_GLIBC = TOOLCHAINS / "manylinux" / f"{platform.machine()}-conda-linux-gnu" / "sysroot" / "lib64"
# Other packages' wheels need a libgcc and a libstdc++, and the system's would need the system's glibc.
ON_OLD_GLIBC = [OLD_GLIBC / "ld-2.28.so", "--library-path", f"{OLD_GLIBC}:{TOOLCHAINS / 'manylinux' / 'lib'}"]
INSTALL = ["-m", "pip", "install", "--no-index", "--no-compile", "--find-links", BUNDLE]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


class Host:
    """A new virtual environment, whose Python runs on the old glibc."""

    def __init__(self, folder: Path, python: str) -> None:
        output_of(ROOT / "scripts" / "toolchain.sh", f"python{python}")
        output_of(TOOLCHAINS / f"python{python}" / "bin" / "python", "-m", "venv", folder)
        self.folder = folder
        self._python = [*ON_OLD_GLIBC, folder / "bin" / "python"]
        assert self.offline("-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.28\n"

    def online(self, *arguments: str) -> str:
        return output_of(*self._python, *arguments)

    def offline(self, *arguments: str | Path) -> str:
        alone = ["unshare", "--user", "--map-user=1000", "--net"]
        bare = ["env", "-i", f"HOME={self.folder}", f"PATH={self.folder / 'bin'}", f"PIP_CONFIG_FILE={os.devnull}"]
        return output_of(*alone, *bare, *self._python, *arguments)

    def packages(self) -> set[str]:
        return set(self.offline("-m", "pip", "list", "--format=freeze").split())

    def install_and_ask(self) -> str:
        self.offline(*INSTALL, "anywarp", "anywarp-cupy", "anywarp-tilelang")
        self.offline("-m", "pip", "check")
        # Views and small operators are in C++, which finds this Python's and this NumPy's ABI as it runs.
        arrays = "import cupy, tilelang; x = cupy.arange(6.0).reshape(2, 3); print((x[::-1].T + 1).tolist())"
        assert self.offline("-c", arrays) == "[[4.0, 1.0], [5.0, 2.0], [6.0, 3.0]]\n"
        question = ["-p", "What is the capital of France?", "--temperature", "0", "--device", "cpu"]
        return self.offline(self.folder / "bin" / "anywarp", "run", trained.download(), *question).strip()


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13"])
def test_alone(tmp_path: Path, python: str) -> None:
    assert Host(tmp_path, python).install_and_ask() == "The capital of France is Paris."


@pytest.mark.parametrize(
    ("python", "present"),
    [("3.10", ["transformers==4.41.*", "huggingface_hub==0.23.*"]), ("3.12", ["transformers==4.*"])],
    ids=["oldest", "newest"],
)
def test_beside_numpy_1_and_transformers_4(tmp_path: Path, python: str, present: list[str]) -> None:
    host = Host(tmp_path, python)
    host.online("-m", "pip", "install", "--no-compile", "--only-binary=:all:", "numpy==1.26.*", *present)
    before = host.packages()
    assert host.install_and_ask() == "The capital of France is Paris."
    assert before < host.packages()
    logits = "import anywarp, sys, transformers; print(anywarp.LLM(sys.argv[1], 'cpu').logits([1, 2]).shape)"
    assert host.offline("-c", logits, trained.download()) == "(2, 49152)\n"


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13"])
def test_grammars_can_be_installed_from_glibc_2_31_on(tmp_path: Path, python: str) -> None:
    host = [f"--platform=manylinux_2_31_{platform.machine()}", f"--python-version={python}", "--only-binary=:all:"]
    output_of(sys.executable, *INSTALL, "--isolated", "--target", tmp_path, *host, "llguidance")
    assert (tmp_path / "llguidance").is_dir()


@pytest.fixture
def binaries(tmp_path: Path) -> Path:
    (wheel,) = BUNDLE.glob("anywarp-*.whl")
    assert wheel.name.endswith(f"-py3-none-manylinux_2_28_{platform.machine()}.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
        for entry in archive.infolist():  # zipfile drops the modes, which pip keeps
            (tmp_path / entry.filename).chmod(entry.external_attr >> 16)
    return tmp_path / "anywarp" / "lib"


def test_the_chat_page_is_in_the_wheel(binaries: Path) -> None:
    shipped, written = (
        sorted(path.name for path in (package / "server" / "static").iterdir())
        for package in (binaries.parent, Path(__file__).parents[2] / "python" / "anywarp")
    )
    assert shipped == written


@pytest.mark.parametrize("name", ["libanywarp.so", "anywarp-compile"])
def test_a_binary_brings_its_own_runtime_and_names_no_folder(binaries: Path, name: str) -> None:
    dynamic = output_of("readelf", "--dynamic", binaries / name)
    assert "libc.so.6" in dynamic
    assert not [word for word in ("libstdc++", "libgcc", "RPATH", "RUNPATH") if word in dynamic]


def test_the_compile_helper_starts_on_the_old_glibc(binaries: Path) -> None:
    helper = binaries / "anywarp-compile"
    here, there = (subprocess.run([*loader, helper], capture_output=True) for loader in ([], ON_OLD_GLIBC))
    assert here.stderr.startswith(b"Usage")
    assert (there.returncode, there.stderr) == (here.returncode, here.stderr)
