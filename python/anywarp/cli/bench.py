"""`anywarp bench`."""

import contextlib
import json
import random
import statistics
import time
from collections.abc import Mapping
from typing import Annotated, Any

from typer import BadParameter

from .._engine import Model, model_options
from . import console
from .flags import EngineFlags, JsonFlag, ModelArgument, RandomWeightsFlag, SamplingFlags, count_option

_WARMING_REQUESTS = 16


def bench(
    model: ModelArgument,
    *,
    prompt: Annotated[int, count_option("--prompt-tokens", "-p", least=0, help="Tokens to prefill; 0 skips it.")] = 512,
    steps: Annotated[int, count_option("--decode-steps", "-n", least=0, help="Steps to decode; 0 skips it.")] = 128,
    batch: Annotated[int, count_option(least=1, help="Sequences that decode together.")] = 1,
    depth: Annotated[int, count_option(least=0, help="Tokens that each holds before decode is timed.")] = 0,
    requests: Annotated[
        int, count_option(least=0, help="Instead, time so many requests at once, each -p tokens in and -n out.")
    ] = 0,
    repetitions: Annotated[int, count_option("--repetitions", "-r", least=1, help="Runs to take the median of.")] = 3,
    random_weights: RandomWeightsFlag = False,
    as_json: JsonFlag = False,
    sampling: SamplingFlags,
    engine: EngineFlags,
) -> None:
    """Measure prefill and decode on random tokens."""
    if not prompt and not steps:
        raise BadParameter("-p 0 and -n 0 leave nothing to measure.")
    if requests and (not prompt or not steps or depth or batch > 1):
        raise BadParameter("--requests needs -p and -n of 1 or more, and takes no --batch or --depth.")
    if engine.data_parallel_size > 1:
        raise BadParameter(
            "this measures one replica, so leave --data-parallel-size out. Put load on `serve` for more."
        )
    drafts = (engine.keywords()["num_speculative_tokens"] or 0) if steps else 0
    context = prompt + steps if requests else max(prompt, max(depth, 1) + steps + drafts) + 1
    for flag, given, needed in (
        ("--max-model-len", engine.max_model_len, context),
        ("--max-num-seqs", engine.max_num_seqs, batch),
    ):
        if given is not None and given < needed:
            raise BadParameter(f"this run needs {flag} {needed} or more.")
    options = model_options(**engine.keywords(max_model_len=context, max_num_seqs=requests or batch))
    options.random_weights = random_weights
    path = engine.resolve(model, config_only=random_weights)
    with console.progress_bar("Loading") as progress:
        loaded = Model(path, options, progress)
    console.describe(loaded.info)
    with contextlib.closing(loaded), console.progress_bar("Measuring") as progress:
        sizes = {"prompt_tokens": prompt, "decode_steps": steps}
        if requests:
            rate = _output_rate(loaded, sampling.settings, [prompt] * requests, steps, repetitions)
            result = sizes | {"requests": requests, "output_tokens_per_s": rate}
        else:
            sizes |= {"batch": batch, "depth": depth, "drafts": drafts}
            result = loaded.bench(sampling.settings, progress, repetitions=repetitions, **sizes)
    print(json.dumps(result) if as_json else _summary(result), flush=True)


def time_requests(model: Model, prompts: list[list[int]], answer: int, **sampling: Any) -> float:
    """Seconds from submitting them all until the last has given `answer` tokens."""
    settings = {"temperature": 0, **sampling, "max_tokens": answer, "ignore_eos": True}
    start = time.perf_counter()
    for request in [model.submit(ids, settings) for ids in prompts]:
        while not request.read()[1]:
            pass
    return time.perf_counter() - start


def random_prompts(model: Model, lengths: list[int]) -> list[list[int]]:
    vocabulary = range(model.info["vocab_size"])
    return [random.choices(vocabulary, k=length) for length in lengths]


def _output_rate(model: Model, sampling: Mapping[str, Any], lengths: list[int], answer: int, runs: int) -> float:
    time_requests(model, random_prompts(model, lengths[:_WARMING_REQUESTS]), min(answer, 2), **sampling)
    times = [time_requests(model, random_prompts(model, lengths), answer, **sampling) for _ in range(runs)]
    return len(lengths) * answer / statistics.median(times)


def _summary(result: Mapping[str, Any]) -> str:
    if rate := result.get("output_tokens_per_s"):
        shape = f"{result['requests']} requests, {result['prompt_tokens']} tokens in and {result['decode_steps']} out"
        return f"output    {rate:11,.1f} tokens/s  ({shape})"
    lines = []
    if prefill := result["prefill_tokens_per_s"]:
        lines.append(f"prefill   {prefill:11,.1f} tokens/s  ({result['prompt_tokens']} tokens)")
    if decode := result["decode_tokens_per_s"]:
        shape = f"{result['decode_steps']} steps, batch {result['batch']}, depth {result['depth']}"
        lines.append(f"decode    {decode:11,.1f} tokens/s  ({shape})")
    if verify := result["verify_step_s"]:
        lines.append(f"verify    {1000 * verify:11,.2f} ms/step   ({verify / result['plain_step_s']:.2f} plain steps)")
    if bandwidth := result["read_bytes_per_s"]:
        line = f"bandwidth {bandwidth / 1e9:11,.1f} GB/s"
        if decode and result["batch"] == 1:
            line += f"      (decode uses {decode * result['bytes_per_token'] / bandwidth:.0%})"
        lines.append(line)
    return "\n".join(lines)
