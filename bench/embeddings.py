#!/usr/bin/env python3
"""Compare the speed of embedding texts of mixed lengths with that of sentence-transformers.

    bench/embeddings.py sentence-transformers/all-MiniLM-L6-v2 --device cpu --threads 1
    bench/embeddings.py bench/shapes/bge-m3.json --device gpu --dtype float16 --texts 8192 --batch-sizes 32 128 512

It needs sentence-transformers. A lone config gets random weights, and the tokenizer of --tokenizer. Both engines go
from strings to an array on the host, in the same type, and take turns. sentence-transformers runs at each of
--batch-sizes, and its best counts.
"""

import argparse
import functools
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig, AutoModel, AutoTokenizer

import anywarp
from anywarp.hub import resolve

PROSE = Path(__file__).parent.parent / "LICENSE"


def mixed_texts(count: int) -> list[str]:
    """From a query's few words to a long passage: 4 to 256 words, evenly on a logarithmic scale."""
    chance, words = random.Random(0), PROSE.read_text().split()
    lengths = (round(4 * 64 ** chance.random()) for _ in range(count))
    return [" ".join(words[(first := chance.randrange(len(words) - n)) : first + n]) for n in lengths]


def write_random_model(config: Path, tokenizer: str, folder: Path) -> Path:
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.from_pretrained(config)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    return folder


def measure(runs: dict[str, Callable[[], Any]], rounds: int, clock: Callable[[], float]) -> dict[str, float]:
    """The median seconds of each."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            start = clock()
            run()
            seconds[name].append(clock() - start)
    return {name: statistics.median(taken) for name, taken in seconds.items()}


def compare(folder: Path, options: argparse.Namespace) -> None:
    if options.threads:
        torch.set_num_threads(options.threads)
    ours = anywarp.LLM(folder, options.device, options.dtype, threads=options.threads)
    device = "cpu" if options.device == "cpu" else "cuda"
    peer = SentenceTransformer(str(folder), device=device, model_kwargs={"dtype": getattr(torch, options.dtype)})
    texts = mixed_texts(options.texts)
    runs: dict[str, Callable[[], Any]] = {"anywarp": functools.partial(ours.embed, texts, truncate=True)}
    for size in options.batch_sizes:
        runs[f"sentence-transformers, batches of {size}"] = functools.partial(peer.encode, texts, batch_size=size)

    vectors, *others = (run().astype(np.float32) for run in runs.values())  # this is also the warm-up
    distance = np.linalg.norm(vectors - others[0]) / np.linalg.norm(others[0])
    tokens = sum(min(len(ours.tokenize(text)), ours.info["max_model_len"]) for text in texts)
    print(f"{len(texts)} texts, {tokens} tokens, {options.dtype} on {ours.info['device_name']}")
    print(f"The vectors differ by {distance:.1e} of their length")
    seconds = measure(runs, options.rounds, time.process_time if options.cpu_time else time.perf_counter)
    for name, taken in seconds.items():
        print(f"{name:42}{tokens / taken:10.0f} tokens/s")
    own = seconds.pop("anywarp")
    print(f"anywarp is {min(seconds.values()) / own:.2f} times as fast as the best of them")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--tokenizer", default="FacebookAI/xlm-roberta-base")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--texts", type=int, default=256)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        is_config = options.model.endswith(".json")
        path = resolve(options.model)
        compare(write_random_model(path, options.tokenizer, Path(scratch)) if is_config else path, options)


if __name__ == "__main__":
    main()
