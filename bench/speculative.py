#!/usr/bin/env python3
"""Compare the speed of answers with drafts and without, on a trained model.

    bench/speculative.py MODEL [--device cpu] [--speculative auto] [--rounds 5] [--tokens 256]

The model is loaded twice, and the two answer each task in turn, so a busy machine slows both alike. The answers must
be equal on the CPU. With one thread there, CPU time is the steadier measure.
"""

import argparse
import statistics
import time
from typing import NamedTuple

import anywarp

FILE = '''def read_orders(path):
    """Reads one order from each line of a file."""
    orders = []
    with open(path, encoding="utf-8") as file:
        for number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            name, count, price = line.split(";")
            if int(count) < 0:
                raise ValueError(f"Line {number} has a negative count.")
            orders.append({"name": name.strip(), "count": int(count), "price": float(price)})
    return orders


def total_of(orders, discount=0.0):
    """The sum of all orders, less the discount."""
    total = sum(order["count"] * order["price"] for order in orders)
    return round(total * (1 - discount), 2)
'''

TASKS = {
    "rewriting a file": f"```python\n{FILE}```\n\nRename `orders` to `items` in this file, and print the whole file.",
    "free prose": "Write a long story about a lighthouse keeper who finds a map.",
}


class Answer(NamedTuple):
    tokens: list[int]
    rate: float  # tokens in a second, after the first
    cpu_rate: float  # the same, in a second of this process's CPU time
    steps: int


def timed_answer(llm: anywarp.LLM, question: str, tokens: int) -> Answer:
    arrivals, steps = [], llm.stats()["steps"]
    with llm.stream([{"role": "user", "content": question}], max_tokens=tokens, temperature=0) as stream:
        for piece in stream:
            arrivals.append((time.perf_counter(), time.process_time(), len(piece.token_ids)))
    later = sum(count for *_, count in arrivals[1:])
    rate, cpu_rate = (later / (arrivals[-1][clock] - arrivals[0][clock]) for clock in (0, 1))
    return Answer(list(stream.reply.token_ids), rate, cpu_rate, llm.stats()["steps"] - steps)


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"


def compare(plain: anywarp.LLM, drafting: anywarp.LLM, question: str, rounds: int, tokens: int) -> str:
    before, pairs = drafting.stats(), []
    for turn in range(rounds):
        order = (plain, drafting) if turn % 2 == 0 else (drafting, plain)
        results = {llm: timed_answer(llm, question, tokens) for llm in order}
        pairs.append((results[plain], results[drafting]))
    drafted, accepted = (drafting.stats()[key] - before[key] for key in ("draft_tokens", "accepted_tokens"))
    return (
        f"{spread([on.rate / off.rate for off, on in pairs])} "
        f"the {statistics.median(off.rate for off, _ in pairs):.1f} tokens/s without drafts; "
        f"by CPU time {spread([on.cpu_rate / off.cpu_rate for off, on in pairs])}; "
        f"{sum(on.steps for _, on in pairs)} steps for {sum(off.steps for off, _ in pairs)}; "
        f"{accepted} of {drafted} drafts accepted; "
        f"{'equal' if all(on.tokens == off.tokens for off, on in pairs) else 'DIFFERENT'} answers"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--speculative", default="auto")
    parser.add_argument("--quantize")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=256)
    flags = parser.parse_args()
    options = {"quantize": flags.quantize, "threads": flags.threads, "max_num_seqs": 1, "max_model_len": 2048}
    plain = anywarp.LLM(flags.model, flags.device, speculative="off", **options)
    drafting = anywarp.LLM(flags.model, flags.device, speculative=flags.speculative, **options)
    with plain, drafting:
        print(f"{drafting.info['device_name']}, drafts from {drafting.info['speculative']}")
        for task, question in TASKS.items():
            print(f"{task}: {compare(plain, drafting, question, flags.rounds, flags.tokens)}", flush=True)


if __name__ == "__main__":
    main()
