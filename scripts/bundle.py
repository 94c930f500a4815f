"""Gathers anywarp's wheel and all that it needs on glibc 2.28 into a folder, for machines with no network.

bundle.py WHEEL FOLDER [EXTRA,...]

The extra `grammar` always goes in, and so do the wheels of compat/ that lie beside WHEEL.
"""

import email
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

PYTHONS = ("3.10", "3.11", "3.12", "3.13")
GLIBC_MINOR = 28
GRAMMAR_GLIBC_MINOR = 31  # llguidance has no wheel for an older one


def download(requirements: set[str], python: str, folder: Path, glibc_minor: int = GLIBC_MINOR) -> None:
    # pip takes each tag to mean just itself, not that glibc and all before it.
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, glibc_minor + 1))]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", f"--python-version={python}"]
    command += [f"--platform={tag}_{platform.machine()}" for tag in tags]
    subprocess.run([*command, f"--dest={folder}", *sorted(requirements)], check=True)


def needs_only_with(wheel: Path, conditions: dict[str, str]) -> Iterator[str]:
    """What a wheel needs under these conditions, but not here and without extras."""
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        metadata = email.message_from_bytes(archive.read(name))
    for need in map(Requirement, metadata.get_all("Requires-Dist", [])):
        if need.marker and need.marker.evaluate(conditions) and not need.marker.evaluate():
            need.marker = None
            yield str(need)


def gather(first: str, python: str, folder: Path) -> None:
    """pip judges conditions on Python's version by the Python that runs it, so those needs are added by name."""
    requirements, version = {first}, {"python_version": python, "python_full_version": f"{python}.0"}
    while True:
        download(requirements, python, folder)
        needs = {need for wheel in folder.iterdir() for need in needs_only_with(wheel, version)}
        if needs <= requirements:
            return
        requirements |= needs


def with_extras(package: str, extras: list[str]) -> str:
    return f"{package}[{','.join(extras)}]" if extras else package


def main() -> None:
    wheel, folder = Path(sys.argv[1]), Path(sys.argv[2])
    extras = [name for names in sys.argv[3:] for name in names.split(",")]
    grammar = set(needs_only_with(wheel, {"extra": "grammar"}))
    folder.mkdir(parents=True)
    for path in wheel.parent.glob("anywarp_*.whl"):
        shutil.copyfile(path, folder / path.name)
    for python in PYTHONS:
        print(f"Gathering wheels for Python {python}", flush=True)
        with tempfile.TemporaryDirectory() as draft:
            try:
                gather(with_extras(str(wheel), [name for name in extras if name != "grammar"]), python, Path(draft))
                download(grammar, python, Path(draft), GRAMMAR_GLIBC_MINOR)
            except subprocess.CalledProcessError:
                sys.exit(f"error: pip could not download the wheels for Python {python}, so {folder} is incomplete.")
            for path in Path(draft).iterdir():
                shutil.copyfile(path, folder / path.name)
    print(f"Copy {folder} to the other machine, and there run:")
    print(f"  python3 -m pip install --no-index --find-links {folder.name} '{with_extras('anywarp', extras)}'")


if __name__ == "__main__":
    main()
