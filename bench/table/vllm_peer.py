"""Times cases in vLLM, with dummy weights: `python vllm_peer.py FOLDER CASES RESULTS`, in a Python that has vLLM.

FOLDER holds a config.json. CASES is a JSON list of objects with the sizes of cases.py. RESULTS is the file to write.
"""

import json
import os
import random
import sys
import time
from pathlib import Path
from typing import Any

GRAPH_SIZES = [1, 2, 4, 8, 16, 32, 64, 128, 192, 256]
RUNS = 2  # the faster counts
FIRST_TOKENS = 9  # by then every sequence of a batch has begun to decode


def open_engine(folder: str, **options: Any) -> Any:
    os.environ.update(VLLM_NO_USAGE_STATS="1", HF_HUB_OFFLINE="1", VLLM_HOST_IP="127.0.0.1")
    os.environ.update(VLLM_USE_FLASHINFER_SAMPLER="0", VLLM_USE_DEEP_GEMM="0")
    from vllm import LLM  # type: ignore[import-not-found]  # only now, since it reads those variables

    return LLM(
        folder,
        load_format="dummy",
        skip_tokenizer_init=True,
        dtype="bfloat16",
        max_model_len=32768,
        max_num_seqs=256,
        enable_prefix_caching=False,
        compilation_config={"cudagraph_capture_sizes": GRAPH_SIZES},
        **options,
    )


def seconds_of(engine: Any, requests: int, prompt: int, answer: int, runs: int = RUNS) -> float:
    from vllm import SamplingParams

    greedy = SamplingParams(max_tokens=answer, temperature=0, ignore_eos=True, detokenize=False)
    times = []
    for _ in range(runs):
        prompts = [{"prompt_token_ids": random.choices(range(10_000), k=prompt)} for _ in range(requests)]
        start = time.perf_counter()
        engine.generate(prompts, greedy, use_tqdm=False)
        times.append(time.perf_counter() - start)
    return min(times)


def rates_of(engine: Any, case: dict[str, int]) -> dict[str, float]:
    prompt, steps, batch, requests = (case[size] for size in ("prompt", "steps", "batch", "requests"))
    if requests:
        return {"output_tokens_per_s": requests * steps / seconds_of(engine, requests, prompt, steps, runs=1)}
    rates = {}
    if prompt:
        rates["prefill_tokens_per_s"] = prompt / seconds_of(engine, 1, prompt, 1, runs=RUNS + 1)
    if steps:  # two lengths of answer, so that the prompts' time cancels
        short, long = (seconds_of(engine, batch, max(case["depth"], 1), FIRST_TOKENS + more) for more in (0, steps))
        rates["decode_tokens_per_s"] = batch * steps / (long - short)
    return rates


if __name__ == "__main__":
    folder, cases, results = sys.argv[1:]
    engine = open_engine(folder)
    Path(results).write_text(json.dumps([rates_of(engine, case) for case in json.loads(cases)]))
