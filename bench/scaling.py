"""Gives the same work to one device, to a pipeline and to replicas, and reports the ratios. Needs aiohttp.

    python bench/scaling.py bench/shapes/SmolLM2-135M-Instruct.json --random-weights --device cpu
    python bench/scaling.py MODEL --only replicas --size 8 --threads-each 4 --clients 256

Each server answers the clients of load.py. Then all but the replicas prefill one long prompt. Flags that this does not
know go to `anywarp serve`. The servers take turns, so that all meet the same disturbances. On the CPU it needs a quiet
core for each thread, and the server and its clients need a little of one too.
"""

import argparse
import contextlib
import json
import random
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

SPLITS = {"stages": "--pipeline-parallel-size", "replicas": "--data-parallel-size"}
MODEL_NAME = "model"


@contextlib.contextmanager
def server(options: argparse.Namespace, flags: list[str]) -> Iterator[str]:
    """Gives its URL."""
    context = max(options.long_prompt, options.prompt_tokens + options.output_tokens) + 1
    command = [sys.executable, "-m", "anywarp", "serve", options.model, "--port=0", "--speculative=off"]
    command += ["--disable-access-log", "--disable-log-stats", f"--served-model-name={MODEL_NAME}"]
    command += [f"--max-num-seqs={options.clients}", f"--max-model-len={context}", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            log = ""
            while not (found := re.search(r"at (http://\S+/v1),", log)):
                if not (line := process.stderr.readline()):
                    sys.exit(f"The server did not start:\n{log}")
                log += line
            yield found[1]
        finally:
            process.terminate()
            process.communicate()


def serving_speed(options: argparse.Namespace, url: str) -> float:
    load = [sys.executable, str(Path(__file__).with_name("load.py")), url, "--json"]
    load += [f"--clients={options.clients}", f"--requests={options.requests or 2 * options.clients}"]
    load += [f"-p{options.prompt_tokens}", f"-n{options.output_tokens}"]
    result = subprocess.run(load, stdout=subprocess.PIPE)
    if result.returncode != 0:  # it has said why
        sys.exit(result.returncode)
    return float(json.loads(result.stdout)["output_tokens_per_s"])


def prefill_speed(options: argparse.Namespace, url: str) -> float:
    body = {"model": MODEL_NAME, "prompt": random.choices(range(100, 20000), k=options.long_prompt), "max_tokens": 1}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/completions", json.dumps(body).encode(), headers)
    start = time.perf_counter()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        tokens = json.load(response)["usage"]["prompt_tokens"]
    return float(tokens / (time.perf_counter() - start))


def measure(options: argparse.Namespace, flags: list[str], split: str | None) -> dict[str, float]:
    """Tokens a second, by the kind of work."""
    size = options.size if split else 1
    sizes = [f"--threads={size * options.threads_each}", *([f"{SPLITS[split]}={size}"] if split else [])]
    with server(options, [*sizes, *flags]) as url:
        speeds = {"serving": serving_speed(options, url)}
        if "replicas" not in (split, options.only):
            speeds["prefill"] = prefill_speed(options, url)
    shown = ", ".join(f"{work} {speed:.1f}" for work, speed in speeds.items())
    print(f"{size} {split or 'device'}: {shown} tokens/s", flush=True)
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("model")
    add("--only", choices=SPLITS)
    add("--size", type=int, default=2, help="how many stages, and how many replicas")
    add("--threads-each", type=int, default=1, help="CPU threads of one stage or replica")
    add("--long-prompt", type=int, default=4096, help="tokens to prefill")
    add("--clients", type=int, default=16)
    add("--requests", type=int, help="default: two for each client")
    add("-p", "--prompt-tokens", type=int, default=128, help="of a client")
    add("-n", "--output-tokens", type=int, default=128)
    add("--turns", type=int, default=1)
    options, flags = parser.parse_known_args()
    if options.size < 2 or min(options.turns, options.long_prompt) < 1:
        parser.error("--size must be 2 or more, and --turns and --long-prompt 1 or more")
    ratios = defaultdict(list)
    for _ in range(options.turns):
        one = measure(options, flags, None)
        for split in [options.only] if options.only else SPLITS:
            for work, speed in measure(options, flags, split).items():
                ratios[f"{options.size} {split}, {work}"].append(speed / one[work])
    for name, seen in ratios.items():
        print(f"{name}: {statistics.median(seen):.2f} times as fast ({min(seen):.2f} to {max(seen):.2f})")


if __name__ == "__main__":
    main()
