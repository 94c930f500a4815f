"""Runs clang-tidy on a build's translation units, skipping those whose text has passed before.

tidy.py CLANG_TIDY BUILD_FOLDER
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "anywarp" / "clang-tidy"
FINDING_START = re.compile(r"^(?=\S.*:\d+:\d+: error: )", re.MULTILINE)


def output_of(command: list[str], folder: str | Path = ROOT) -> bytes:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def findings_in(unit: dict[str, str], clang_tidy: str, settings: bytes) -> list[str]:
    words = shlex.split(unit["command"])
    compiler, *flags = words[: words.index("-o")]  # CMake ends each command with: -o OBJECT -c SOURCE
    # With its comments and macros, which are checked too, and wherever the checkout lies.
    text = output_of([compiler, *flags, "-E", "-C", "-dD", "-P", unit["file"]], unit["directory"])
    stamp = PASSED / hashlib.sha256(settings + text.replace(bytes(ROOT), b"")).hexdigest()
    if stamp.exists():
        return []
    command = [clang_tidy, "--quiet", f"--config-file={CONFIG}", unit["file"], "--", *flags]
    result = subprocess.run(command, cwd=unit["directory"], capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
        return []
    findings = [finding for finding in FINDING_START.split(result.stdout) if finding]
    return findings or [f"clang-tidy ended with status {result.returncode} on {unit['file']}\n{result.stderr}"]


def main() -> int:
    clang_tidy = os.path.abspath(sys.argv[1])
    units = json.loads(Path(sys.argv[2], "compile_commands.json").read_text())
    settings = output_of([clang_tidy, "--version"]) + CONFIG.read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)
    clean = 0
    shown: set[str] = set()  # a header's findings come once for each unit that includes it
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(lambda unit: findings_in(unit, clang_tidy, settings), units):
            print(*sorted(set(findings) - shown), sep="", end="", flush=True)
            shown.update(findings)
            clean += not findings
    print(f"clang-tidy: {clean} of {len(units)} units are clean.")
    return 0 if clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
