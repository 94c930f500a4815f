"""Gives one stage and a pipeline a long prompt and then many clients, and reports the ratios. Needs aiohttp.

    python bench/pipeline.py bench/shapes/SmolLM2-135M-Instruct.json --random-weights --device cpu
    python bench/pipeline.py MODEL --stages 4 --threads-each 4 --clients 256

Flags that it does not know go to `anywarp bench` and `anywarp serve`. The two sizes take turns, so that both meet the
same disturbances. On the CPU it needs a quiet core for each thread, and the clients need a little of one too.
"""

import argparse
import json
import statistics
import subprocess
import sys

from replicas import tokens_per_second

SPLIT = "--pipeline-parallel-size"


def prefill(options: argparse.Namespace, flags: list[str], stages: int) -> float:
    bench = [sys.executable, "-m", "anywarp", "bench", options.model, "--json", "-n0", "-r1"]
    bench += [f"-p{options.long_prompt}", f"{SPLIT}={stages}", f"--threads={stages * options.threads_each}", *flags]
    result = subprocess.run(bench, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return float(json.loads(result.stdout)["prefill_tokens_per_s"])


def serving(options: argparse.Namespace, flags: list[str], stages: int) -> float:
    return tokens_per_second(options, flags, stages, SPLIT)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("model")
    add("--stages", type=int, default=2)
    add("--threads-each", type=int, default=1, help="CPU threads of one stage")
    add("--only", choices=["prefill", "serving"])
    add("--long-prompt", type=int, default=4096, help="tokens to prefill")
    add("--clients", type=int, default=16)
    add("--requests", type=int, help="default: four for each client")
    add("-p", "--prompt-tokens", type=int, default=128, help="of a client")
    add("-n", "--output-tokens", type=int, default=128)
    add("--turns", type=int, default=3)
    options, flags = parser.parse_known_args()
    if options.stages < 2 or options.turns < 1:
        parser.error("--stages must be 2 or more, and --turns 1 or more")
    for measure in (prefill, serving):
        name, ratios = measure.__name__, []
        if options.only not in (None, name):
            continue
        for _ in range(options.turns):
            one, several = (measure(options, flags, count) for count in (1, options.stages))
            ratios.append(several / one)
            print(f"{name}: one stage {one:.1f}, {options.stages} stages {several:.1f} tokens/s", flush=True)
        print(f"{name}: {statistics.median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
