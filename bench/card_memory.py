#!/usr/bin/env python3
"""Compare a card's memory with the plan, after steps of every batch size under every kind of sampling.

    bench/card_memory.py MODEL

It asks nvidia-smi, so the card must be NVIDIA's and otherwise idle.
"""

import itertools
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import anywarp

SEQUENCES = 64
RESERVE_MIB = 256
CHOICES: list[list[dict[str, Any]]] = [
    [{"temperature": 0}, {"temperature": 1}, {"top_k": 20}, {"top_p": 0.9}, {"top_k": 20, "top_p": 0.9, "min_p": 0.1}],
    [{}, {"repetition_penalty": 1.1}],
    [{}, {"logit_bias": {1: -1}}],
    [{}, {"logprobs": 2}],
]


def used_mib() -> int:
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.run(query, capture_output=True, check=True).stdout)


def all_settings() -> Iterator[dict[str, Any]]:
    for parts in itertools.product(*CHOICES):
        yield {name: value for part in parts for name, value in part.items()}


def main(model: str) -> None:
    anywarp.Device("gpu")
    opened = used_mib()
    with anywarp.LLM(model, "gpu", max_num_seqs=SEQUENCES, max_model_len=512) as llm:
        placed = llm.info["placement"]["device"]
        planned = sum(count for name, count in placed.items() if name.endswith("_bytes")) >> 20
        print(f"Planned: {planned} MiB, and {RESERVE_MIB} in reserve. Loaded: {used_mib() - opened} MiB.")
        most = 0
        for settings in all_settings():
            # They end one after another, so the batch passes through every size.
            streams = [llm.stream([n], max_tokens=8 + n, ignore_eos=True, **settings) for n in range(SEQUENCES)]
            for stream in streams:
                stream.wait()
            most = max(most, used_mib() - opened)
        llm.generate([list(range(500))] * SEQUENCES, max_tokens=2, cache_salt="long")
        print(f"At most, over {len(list(all_settings()))} settings: {max(most, used_mib() - opened)} MiB.")


if __name__ == "__main__":
    main(sys.argv[1])
