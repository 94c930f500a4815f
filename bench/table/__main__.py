"""Measures the table of docs/performance.md, and rewrites that page's figures and the README's chart.

    python bench/table gpu --peer 'llama.cpp=/path/to/llama-bench -fa 1'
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
from pathlib import Path

from cases import CASES, ROOT
from chart import draw_chart
from measure import Bench, MeasurementError
from page import rewrite

FIGURES = ROOT / "bench" / "figures.json"
PAGES = [ROOT / "docs" / "performance.md", ROOT / "README.md", ROOT / "README.zh-CN.md"]


def peer(text: str) -> tuple[str, list[str]]:
    name, _, command = text.partition("=")
    words = shlex.split(command)
    if not name or not words or not os.access(words[0], os.X_OK):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=PATH with the path of a llama-bench that can be run")
    return name, words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("part", choices=[*CASES, "write"])
    add("--peer", type=peer, action="append", default=[], metavar="NAME=PATH [FLAGS]")
    add("--only", default="*", metavar="PATTERN", help="of the cases' names, such as '7B*'")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, default=1, help="the programs take turns so many times, and the median counts")
    add("--repetitions", type=int, default=3, help="within one turn")
    add("--files", type=Path, help="where to keep the GGUF files (23 GB for a GPU); default: a temporary folder")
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
            for case in cases:
                try:
                    results = bench.measure(case, options.rounds)
                except MeasurementError as error:
                    sys.exit(f"error: {case.name}: {error}")
                kept[case.name] = results if options.part == "cpu" else kept.get(case.name, {}) | results
                FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
                rates = {who: (got["prefill_tokens_per_s"], got["decode_tokens_per_s"]) for who, got in results.items()}
                print(f"{case.name:32} {rates}", flush=True)
    for page in PAGES:
        page.write_text(rewrite(page.read_text(encoding="utf-8"), figures), encoding="utf-8")
    draw_chart(figures, ROOT / "docs" / "speed.svg")


if __name__ == "__main__":
    main()
