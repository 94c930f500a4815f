"""Runs a case in anywarp, in the peers' llama-bench and in vLLM."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from cases import DECODE, PREFILL, ROOT, Case, Result

# vLLM's fastest 4-bit kernels are those for GPTQ. Unless the modules are listed, it runs dummy weights in 16 bits.
GPTQ = {
    "quant_method": "gptq",
    "bits": 4,
    "group_size": 128,
    "sym": True,
    "desc_act": False,
    "modules_in_block_to_quantize": [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")],
}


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
        peers = self.peers if case.for_llama_bench else {}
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
        sizes += ["--requests", case.requests, "-r", 1] if case.requests else ["-r", self.repetitions]
        flags = ["--device", self.device, "--threads", self.threads, "--json", *case.flags]
        printed = output_of(
            [sys.executable, "-m", "anywarp", "bench", *model, *sizes, *flags], ANYWARP_DISABLE=case.disabled
        )
        return {key: value for key, value in json.loads(printed).items() if value is not None}

    def run_peer(self, words: list[str], case: Case) -> Result:
        sizes = ["-p", case.prompt, "-n", case.steps, *(["-d", case.depth] if case.depth else [])]
        flags = ["-ngl", 0 if self.device == "cpu" else 999, "-t", self.threads, "-r", self.repetitions, "-o", "json"]
        printed = output_of([*words, "-m", self.gguf(case), *sizes, *flags])
        tests, _ = json.JSONDecoder().raw_decode(printed[printed.index("[\n") :])  # some print notes around it
        return {DECODE if test["n_gen"] else PREFILL: statistics.median(test["samples_ts"]) for test in tests}

    def vllm_folder(self, case: Case) -> Path:
        config = json.loads(case.config.read_text()) | ({} if case.weights == "BF16" else {"quantization_config": GPTQ})
        folder = self.files / f"{case.shape}-{case.weights}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def run_vllm(self, python: str, cases: list[Case]) -> list[Result]:
        """The cases are of one model, since vLLM is slow to start. Its log stays in the model's folder."""
        folder = self.vllm_folder(cases[0])
        script, results = Path(__file__).with_name("vllm_peer.py"), folder / "results.json"
        log = output_of([python, script, folder, json.dumps(list(map(asdict, cases))), results])
        (folder / "log.txt").write_text(log)
        return list(json.loads(results.read_text()))
