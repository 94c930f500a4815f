"""Decode of a batch whose contexts differ in length, beside one whose contexts are equal and as long in all.

python bench/uneven.py bench/shapes/Qwen2.5-7B-Instruct.json
"""

import argparse
from pathlib import Path

from anywarp._engine import Model, model_options
from anywarp.cli.bench import random_prompts, time_requests

STEPS = 64
FIRST_TOKENS = 9  # by then every sequence has begun to decode
BATCHES = {
    "8: one of 30,000 tokens, the others of 1,000": [30_000] + [1_000] * 7,
    "32: one of 30,000, the others of 1,000": [30_000] + [1_000] * 31,
    "128: from 100 to 8,000, most of them short": [round(100 * 80 ** (i / 127)) for i in range(128)],
}


def decode_rate(model: Model, lengths: list[int]) -> float:
    prompts = random_prompts(model, lengths)
    time_requests(model, prompts, FIRST_TOKENS)  # from now on the prompts are cached
    short, long = (time_requests(model, prompts, FIRST_TOKENS + more) for more in (0, STEPS))
    return len(prompts) * STEPS / (long - short)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", type=Path, help="a config.json; the weights are random")
    options = model_options("gpu", max_model_len=32_768, max_num_seqs=128, speculative="off")
    options.random_weights = True
    model = Model(parser.parse_args().shape, options)
    print(f"{'Batch':48} {'Uneven':>8} {'Equal':>8}")
    for name, lengths in BATCHES.items():
        equal = [sum(lengths) // len(lengths)] * len(lengths)
        print(f"{name:48} {decode_rate(model, lengths):8,.0f} {decode_rate(model, equal):8,.0f}", flush=True)
    model.close()


if __name__ == "__main__":
    main()
