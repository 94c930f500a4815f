"""Counts what AMD's compiler makes of a model's products and attention. It needs no card, and says nothing of speed.

    scripts/toolchain.sh rocm && scripts/toolchain.sh llvm
    .venv/bin/python bench/amd_code.py bench/shapes/Qwen2.5-7B-Instruct.json [--arch gfx942] [--quantize Q4_K_M] [--all]

Each row is the worst of the kernels of that name and tile size. docs/performance.md explains the columns.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

TOOLCHAINS = Path(__file__).resolve().parent.parent / ".toolchains"
KERNELS = re.compile(r"matvec|matmul|packed_dot|attention_(decode|prefill)")
MATRIX = re.compile(r"v_(mfma|wmma)")
MULTIPLY = re.compile(r"v_(mfma|wmma|dot\d|(dual_|pk_)?fma)")
LOAD = re.compile(r"(global|flat)_load")
SIMDS = 4  # that share one LDS: those of a compute unit, or on RDNA of a work-group processor


@dataclass
class Counts:
    name: str
    tokens: int | None  # of a block
    constants: dict[str, str]
    registers: int
    spill_bytes: int
    shared_bytes: int
    waves: float  # on a SIMD, as registers and LDS allow
    overlap: float  # the share of the main loop's multiplies that issue while a global load is pending
    vector_per_matrix: float | None


def main_loop(listing: str) -> list[str]:
    """Of the innermost loops that both load and multiply, the one that multiplies most. All the code if none does."""
    code: list[str] = []
    labels: dict[str, int] = {}
    loops: list[range] = []
    for line in listing.splitlines():
        if label := re.search(r"<(L\d+)>:", line):
            labels[label[1]] = len(code)
        elif line.startswith("\t"):
            code.append(line.split("//")[0].strip())
            if (branch := re.match(r"s_c?branch\w* (L\d+)", code[-1])) and branch[1] in labels:
                loops.append(range(labels[branch[1]], len(code)))

    def count(pattern: re.Pattern[str], loop: range) -> int:
        return sum(bool(pattern.match(code[at])) for at in loop)

    work = MATRIX if count(MATRIX, range(len(code))) else MULTIPLY
    loops = [loop for loop in loops if count(LOAD, loop) and count(work, loop)]
    best = max(loops, key=lambda loop: (count(work, loop), -len(loop)), default=range(len(code)))
    return code[best.start : best.stop]


def overlap_in(loop: list[str], work: re.Pattern[str], repeats: bool) -> float:
    """Follows the counter of pending loads. A loop is followed twice, as a turn inherits loads from the one before."""
    pending = 0
    overlapped: list[bool] = []
    for _ in range(2 if repeats else 1):
        overlapped = []
        for instruction in loop:
            if LOAD.match(instruction):
                pending += 1
            elif wait := re.search(r"vmcnt\((\d+)\)", instruction):
                pending = min(pending, int(wait[1]))
            elif work.match(instruction):
                overlapped.append(pending > 0)
    return sum(overlapped) / len(overlapped)


def counts_of(entry: bytes, arch: str) -> Counts | None:
    """`entry` is a file of the kernel cache: the source, the compiler's remarks and the binary."""
    start = entry.index(b"\x7fELF")
    text = entry[:start].decode(errors="replace")
    name = re.findall(r"Function Name: (\w+)", text)[0]
    if not KERNELS.search(name):
        return None
    constants = dict(re.findall(r"(\w+) = (.+);", text.split('"constants"')[1].split("#line")[0]))

    def remark(what: str) -> int:
        return sum(map(int, re.findall(rf"remark: +(?:{what})[^:]*: (\d+)", text)))

    with tempfile.NamedTemporaryFile() as binary:
        Path(binary.name).write_bytes(entry[start:])
        command = [str(TOOLCHAINS / "llvm/bin/llvm-objdump"), "-d", "--symbolize-operands", binary.name]
        loop = main_loop(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
    lanes, lds_bytes = (64, 64 << 10) if arch.startswith("gfx9") else (32, 128 << 10)
    shared_bytes = int(constants.get("kSharedBytes", 0)) + remark("LDS Size")
    blocks = lds_bytes // max(shared_bytes, 1)
    products = sum(bool(MATRIX.match(instruction)) for instruction in loop)
    vectors = sum(instruction.startswith("v_") for instruction in loop) - products
    tokens = 16 * int(constants.get("kTokenTiles", 0)) or constants.get("kBlockTokens") or constants.get("kTokens")
    return Counts(
        name=name,
        tokens=int(tokens) if tokens else None,
        constants=constants,
        registers=remark("VGPRs(?! Spill)|AGPRs"),
        spill_bytes=remark("ScratchSize"),
        shared_bytes=shared_bytes,
        waves=min(remark("Occupancy"), blocks * int(constants["kThreads"]) / lanes / SIMDS),
        overlap=overlap_in(loop, MATRIX if products else MULTIPLY, repeats="branch" in loop[-1]),
        vector_per_matrix=vectors / products if products else None,
    )


def row_of(group: list[Counts]) -> str:
    ratios = [counts.vector_per_matrix for counts in group if counts.vector_per_matrix is not None]
    return (
        f"{group[0].name:19}{group[0].tokens or '':>6}{max(counts.registers for counts in group):11}"
        f"{max(counts.spill_bytes for counts in group):9}{max(counts.shared_bytes for counts in group):8}"
        f"{min(counts.waves for counts in group):7g}{min(counts.overlap for counts in group):9.0%}"
        f"{f'{max(ratios):.1f}' if ratios else '':>15}"
    )


def compile_model(model: str, arch: str, quantize: list[str]) -> list[Counts]:
    with tempfile.TemporaryDirectory() as cache:
        env = {"ROCM_PATH": str(TOOLCHAINS / "rocm"), **os.environ, "ANYWARP_CACHE_DIR": cache}
        for options in [[], *(["--quantize", name] for name in quantize)]:
            command = [sys.executable, "-m", "anywarp", "compile", model, "--arch", arch, "--json", *options]
            subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
        found = [counts_of(entry.read_bytes(), arch) for entry in Path(cache, "kernels").iterdir()]
    return sorted(filter(None, found), key=lambda counts: (counts.name, counts.tokens or 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--arch", nargs="+", default=["gfx906", "gfx942", "gfx1100"])
    parser.add_argument("--quantize", nargs="*", default=["Q4_K_M"], help="types to compile beside the model's own")
    parser.add_argument("--all", action="store_true", help="a row for each kernel, with its constants")
    args = parser.parse_args()
    for arch in args.arch:
        print(f"\n{arch:19}Tokens  Registers  Spilled     LDS  Waves  Overlap  Vector/matrix")
        groups = defaultdict(list)
        for counts in compile_model(args.model, arch, args.quantize):
            groups[counts.name, counts.tokens].append(counts)
        for group in groups.values():
            print(row_of(group), flush=True)
            for counts in group if args.all else []:
                print(row_of([counts]), "  ", *(f"{k}={v}" for k, v in counts.constants.items() if v != "false"))


if __name__ == "__main__":
    main()
