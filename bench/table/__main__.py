"""Measures the table of docs/performance.md, and rewrites that page's figures and the README's chart.

    python bench/table gpu --vllm /path/to/its/python --peer 'llama.cpp=/path/to/llama-bench -fa 1'
    python bench/table cpu --threads 2 --rounds 3 --peer 'ik_llama.cpp=/path/to/llama-bench -rtr 1'
    python bench/table write

Needs anywarp[bench]. Results replace those of the same name in bench/figures.json; on a GPU, a peer that is not given
keeps the figures that it has there. On the CPU only those of one run can be compared. `write` measures nothing.
"""

import argparse
import fnmatch
import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cases import CASES, DECODE, OUTPUT, PREFILL, ROOT, Case, Result
from chart import draw_chart
from measure import Bench, MeasurementError
from page import number, rewrite

FIGURES = ROOT / "bench" / "figures.json"
PAGES = [ROOT / "docs" / "performance.md", ROOT / "README.md", ROOT / "README.zh-CN.md"]


def peer(text: str) -> tuple[str, list[str]]:
    name, _, command = text.partition("=")
    words = shlex.split(command)
    if not name or not words or not os.access(words[0], os.X_OK):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=PATH with the path of a llama-bench that can be run")
    return name, words


def measure_all(
    bench: Bench, cases: list[Case], rounds: int, vllm: str | None
) -> Iterator[tuple[Case, dict[str, Result]]]:
    """Model by model."""
    for model in dict.fromkeys((case.shape, case.weights) for case in cases):
        own = [case for case in cases if (case.shape, case.weights) == model]
        for case in own:
            yield case, bench.measure(case, rounds)
        if vllm and (shared := [case for case in own if case.for_vllm]):
            for case, result in zip(shared, bench.run_vllm(vllm, shared), strict=True):
                yield case, {"vLLM": result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("part", choices=[*CASES, "write"])
    add("--peer", type=peer, action="append", default=[], metavar="NAME=PATH [FLAGS]")
    add("--vllm", metavar="PYTHON", help="an interpreter that has vLLM, which then runs after anywarp on each model")
    add("--only", default="*", metavar="PATTERN", help="of the cases' names, such as '7B*'")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=1, help="the programs take turns so many times, and the median counts")
    add("--repetitions", type=int, default=3, help="within one turn")
    add("--files", type=Path, help="where to keep the GGUF files (33 GB for a GPU); default: a temporary folder")
    options = parser.parse_args()
    if min(options.threads, options.rounds, options.repetitions) < 1:
        parser.error("--threads, --rounds and --repetitions must be 1 or more")
    figures = json.loads(FIGURES.read_text())
    if options.part != "write":
        cases = [case for case in CASES[options.part] if fnmatch.fnmatch(case.name, options.only)]
        if not cases:
            parser.error(f"--only matches none of: {', '.join(case.name for case in CASES[options.part])}")
        with tempfile.TemporaryDirectory() as folder:
            files = options.files or Path(folder)
            bench = Bench(options.part, options.threads, dict(options.peer), files, options.repetitions)
            known = {case.name for case in CASES[options.part]}
            kept = figures[options.part] = {name: old for name, old in figures[options.part].items() if name in known}
            try:
                for case, results in measure_all(bench, cases, options.rounds, options.vllm):
                    kept[case.name] = results if options.part == "cpu" else kept.get(case.name, {}) | results
                    FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
                    for program, result in results.items():
                        rates = [number(result[key]) for key in (PREFILL, DECODE, OUTPUT) if key in result]
                        print(f"{case.name:48} {program:10}", *rates, flush=True)
            except MeasurementError as error:
                sys.exit(f"error: {error}")
    for page in PAGES:
        page.write_text(rewrite(page.read_text(encoding="utf-8"), figures), encoding="utf-8")
    draw_chart(figures, ROOT / "docs" / "speed.svg")


if __name__ == "__main__":
    main()
