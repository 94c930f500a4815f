"""Runs a case in anywarp and in the peers' llama-bench."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cases import ROOT, Case, Result


class MeasurementError(Exception):
    pass


def output_of(command: Sequence[object], **variables: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise MeasurementError(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr[-1000:]}")
    return done.stdout


def median_of(results: list[Result]) -> Result:
    """The first, with each rate replaced by the median."""
    rates = [key for key, value in results[0].items() if key.endswith("_per_s") and value]
    return results[0] | {key: round(statistics.median(result[key] for result in results), 2) for key in rates}


@dataclass
class Bench:
    device: str
    threads: int
    peers: dict[str, list[str]]
    files: Path
    repetitions: int

    def measure(self, case: Case, rounds: int) -> dict[str, Result]:
        peers = self.peers if case.for_peers else {}
        turns = [
            {"anywarp": self.run_anywarp(case)} | {name: self.run_peer(words, case) for name, words in peers.items()}
            for _ in range(rounds)
        ]
        return {name: median_of([turn[name] for turn in turns]) for name in turns[0]}

    def gguf(self, case: Case) -> Path:
        path = self.files / f"{case.shape}-{case.weights}.gguf"
        if not path.exists():
            self.files.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part")
            output_of([sys.executable, ROOT / "bench" / "random_gguf.py", case.config, case.weights, unfinished])
            unfinished.rename(path)
        return path

    def run_anywarp(self, case: Case) -> Result:
        model = [case.config, "--random-weights"] if case.weights == "BF16" else [self.gguf(case)]
        sizes = ["-p", case.prompt, "-n", case.steps, "--batch", case.batch, "--depth", case.depth]
        flags = ["--device", self.device, "--threads", self.threads, "-r", self.repetitions, "--json", *case.flags]
        printed = output_of(
            [sys.executable, "-m", "anywarp", "bench", *model, *sizes, *flags], ANYWARP_DISABLE=case.disabled
        )
        return {key: value for key, value in json.loads(printed).items() if value is not None or "tokens_per_s" in key}

    def run_peer(self, words: list[str], case: Case) -> Result:
        sizes = ["-p", case.prompt, "-n", case.steps, *(["-d", case.depth] if case.depth else [])]
        flags = ["-ngl", 0 if self.device == "cpu" else 999, "-t", self.threads, "-r", self.repetitions, "-o", "json"]
        printed = output_of([*words, "-m", self.gguf(case), *sizes, *flags])
        tests, _ = json.JSONDecoder().raw_decode(printed[printed.index("[\n") :])  # some print notes around it
        rates = {test["n_gen"] > 0: statistics.median(test["samples_ts"]) for test in tests}
        return {"prefill_tokens_per_s": rates.get(False), "decode_tokens_per_s": rates.get(True)}
