"""Serves the same load with one replica and with several, and reports the ratio. Needs aiohttp.

    python bench/replicas.py bench/shapes/SmolLM2-135M-Instruct.json --random-weights --device cpu
    python bench/replicas.py MODEL --replicas 8 --threads-each 4 --clients 256

Flags that it does not know go to `anywarp serve`. The two servers take turns, so that both meet the same disturbances.
The load comes from load.py, which needs a little of a core too.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path


def tokens_per_second(options: argparse.Namespace, flags: list[str], count: int, split: str) -> float:
    """Of a server with `count` replicas or stages, as the flag `split` says."""
    sizes = {
        split: count,
        "--threads": count * options.threads_each,
        "--max-num-seqs": options.clients,
        "--max-model-len": options.prompt_tokens + options.output_tokens + 1,
    }
    serve = [sys.executable, "-m", "anywarp", "serve", options.model, "--port=0", "--speculative=off"]
    serve += [
        "--disable-access-log",
        "--disable-log-stats",
        *(f"{flag}={size}" for flag, size in sizes.items()),
        *flags,
    ]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            log = ""
            while not (found := re.search(r"at (http://\S+/v1),", log)):
                if not (line := server.stderr.readline()):
                    sys.exit(f"The server did not start:\n{log}")
                log += line
            load = [sys.executable, str(Path(__file__).with_name("load.py")), found[1], "--json"]
            load += [f"--clients={options.clients}", f"--requests={options.requests or 4 * options.clients}"]
            load += [f"-p{options.prompt_tokens}", f"-n{options.output_tokens}"]
            result = json.loads(subprocess.run(load, stdout=subprocess.PIPE, check=True).stdout)
        finally:
            server.terminate()
    if result["failed"]:
        sys.exit(f"{result['failed']} requests failed: {result['first_error']}")
    return float(result["output_tokens_per_s"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("model")
    add("--replicas", type=int, default=2)
    add("--threads-each", type=int, default=1, help="CPU threads of one replica")
    add("--clients", type=int, default=16)
    add("--requests", type=int, help="default: four for each client")
    add("-p", "--prompt-tokens", type=int, default=128)
    add("-n", "--output-tokens", type=int, default=128)
    add("--turns", type=int, default=3)
    options, flags = parser.parse_known_args()
    if options.replicas < 2 or options.turns < 1:
        parser.error("--replicas must be 2 or more, and --turns 1 or more")
    ratios = []
    for _ in range(options.turns):
        one, several = (
            tokens_per_second(options, flags, count, "--data-parallel-size") for count in (1, options.replicas)
        )
        ratios.append(several / one)
        print(f"one replica {one:.1f}, {options.replicas} replicas {several:.1f} output tokens/s", flush=True)
    print(f"{statistics.median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
