"""Runs clang-tidy on a build's translation units, skipping those whose text has passed before."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "anywarp" / "clang-tidy"


def output_of(command: list[str], folder: str | Path = ROOT) -> bytes:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout


def fingerprint(unit: dict[str, str], settings: bytes) -> str:
    """Of the preprocessed text with its comments, wherever the checkout lies."""
    command = shlex.split(unit["command"])
    del command[command.index("-o") : command.index("-o") + 2]
    text = output_of([*command, "-E", "-C", "-P"], unit["directory"])
    return hashlib.sha256(settings + text.replace(bytes(ROOT), b"")).hexdigest()


def passes(unit: dict[str, str], build: Path, settings: bytes) -> bool:
    stamp = PASSED / fingerprint(unit, settings)
    if stamp.exists():
        return True
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", str(build), unit["file"]]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1])
    # clang-tidy runs every command that a file has, so each file is listed once.
    units = {unit["file"]: unit for unit in json.loads((build / "compile_commands.json").read_text())}
    settings = output_of(["clang-tidy", "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(unit, build, settings), units.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
