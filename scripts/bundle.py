"""Gathers anywarp's wheel and all that it needs on glibc 2.28 into a folder, for machines with no network.

bundle.py WHEEL FOLDER [EXTRA,...]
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
# pip takes each tag to mean just itself, not that glibc and all before it.
TAGS = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, 29))]


def download(requirements: set[str], python: str, folder: Path) -> None:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", f"--python-version={python}"]
    command += [f"--platform={tag}_{platform.machine()}" for tag in TAGS]
    subprocess.run([*command, f"--dest={folder}", *sorted(requirements)], check=True)


def needs_by_version(wheel: Path, python: str) -> Iterator[str]:
    """What a wheel needs under `python` but not under ours. pip judges such conditions by the Python that runs it."""
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        metadata = email.message_from_bytes(archive.read(name))
    theirs = {"python_version": python, "python_full_version": f"{python}.0"}
    for need in map(Requirement, metadata.get_all("Requires-Dist", [])):
        if need.marker and need.marker.evaluate(theirs) and not need.marker.evaluate():
            need.marker = None
            yield str(need)


def gather(first: str, python: str, folder: Path) -> None:
    requirements = {first}
    while True:
        download(requirements, python, folder)
        needs = {need for wheel in folder.iterdir() for need in needs_by_version(wheel, python)}
        if needs <= requirements:
            return
        requirements |= needs


def main() -> None:
    wheel, folder = Path(sys.argv[1]), Path(sys.argv[2])
    extras = f"[{sys.argv[3]}]" if len(sys.argv) > 3 else ""
    folder.mkdir(parents=True)
    for python in PYTHONS:
        print(f"Gathering wheels for Python {python}", flush=True)
        with tempfile.TemporaryDirectory() as draft:
            try:
                gather(f"{wheel}{extras}", python, Path(draft))
            except subprocess.CalledProcessError:
                sys.exit(f"error: pip could not download the wheels for Python {python}, so {folder} is incomplete.")
            for path in Path(draft).iterdir():
                shutil.copyfile(path, folder / path.name)
    print(f"Copy {folder} to the other machine, and there run:")
    print(f"  python3 -m pip install --no-index --find-links {folder.name} 'anywarp{extras}'")


if __name__ == "__main__":
    main()
