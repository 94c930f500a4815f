"""Compares decode with the busiest experts on the card against whole layers there. Needs numpy and gguf.

    python bench/busy_experts.py bench/shapes/Qwen3-30B-A3B.json

The card gets a quarter of the experts both times. The model is a random Qwen3-MoE in Q4_K whose skew is made up: two
topics have 1,024 tokens each, which carry a mark that every router reads. For a topic's tokens, a random quarter of
each layer's experts gets 60% of the routes. Other tokens route evenly. The two placements take turns,
and a row gives their medians. The model is written to $TMPDIR, which /dev/shm makes quicker.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import random_gguf

import anywarp

BUSY_SHARE = 0.6
SHARE_TOLERANCE = 0.03
ROW_TOKENS = 100
TURN_TOKENS = 20  # short, since a shared host's bandwidth drifts within a second
SETTLING_ROWS = 4  # of a topic, which its median leaves out
TOPIC_TOKENS = 1024
MARK_WIDTH = 32  # columns of the residual stream for each topic, which no layer writes
MARK = 2**-6
EMBEDDING_DEVIATION = 0.25
LOGIT_DEVIATION = 0.1  # so that a token's experts weigh about the same
RESERVE_BYTES = 256 << 20
rng = np.random.default_rng(0)


def lead_for_busy_share(experts: int, chosen: int) -> float:
    """By how many deviations the logits of a quarter of the experts must lead."""
    noise, is_busy = rng.standard_normal((4000, experts)), np.arange(experts) < experts // 4
    leads = np.arange(0, 3, 0.02)
    shares = [is_busy[np.argpartition(-noise - lead * is_busy, chosen)[:, :chosen]].mean() for lead in leads]
    return float(np.interp(BUSY_SHARE, shares, leads))


def blocks_of(tensor: gguf.ReaderTensor) -> np.ndarray:
    """Q4_K: a scale and a min of 2 bytes each, 12 bytes of sub-scales and sub-mins, and the codes."""
    return tensor.data.reshape(*tensor.data.shape[:-1], -1, 144)


def mark_topics(embedding: np.ndarray) -> None:
    step = EMBEDDING_DEVIATION / np.arange(16).std()
    embedding[:, 1:, :4] = np.array([step, 7.5 * step], np.float16).view(np.uint8)
    embedding[:, 1:, 4:16] = [1] * 8 + [0x11] * 4
    embedding[:, 1:, 16:] = rng.integers(0, 256, embedding[:, 1:, 16:].shape, np.uint8)
    embedding[:, 0] = 0
    embedding[:, 0, 2:4] = random_gguf.half(-MARK)
    for topic in range(2):
        embedding[topic * TOPIC_TOKENS : (topic + 1) * TOPIC_TOKENS, 0, 8 + topic] = 1


def write_model(config: dict[str, Any], folder: Path) -> Path:
    (folder / "config.json").write_text(json.dumps(config))
    path = folder / "skewed.gguf"
    random_gguf.main(str(folder / "config.json"), "Q4_K", str(path))
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path, "r+").tensors}
    width, experts, chosen = config["hidden_size"], config["num_experts"], config["num_experts_per_tok"]
    mark_topics(blocks_of(tensors["token_embd.weight"]))

    # Each layer adds the same variance to the stream, so its norm shrinks the marks by a known factor.
    deviation = gguf.quants.dequantize(tensors["blk.0.ffn_up_exps.weight"].data[0], random_gguf.Type.Q4_K).std()
    gate, up = rng.standard_normal((2, 100_000)) * deviation * width**0.5
    added = np.mean((gate / (1 + np.exp(-gate)) * up) ** 2) * deviation**2 * config["moe_intermediate_size"] / chosen
    lead = lead_for_busy_share(experts, chosen)
    for layer in range(config["num_hidden_layers"]):
        # Attention would average the tokens, and that common part would favour some experts.
        tensors[f"blk.{layer}.attn_norm.weight"].data[:] = 1e-3
        for name in ("attn_output", "ffn_down_exps"):
            blocks_of(tensors[f"blk.{layer}.{name}.weight"])[..., : 2 * MARK_WIDTH, :, :4] = 0
        rms = ((EMBEDDING_DEVIATION**2 * (width - 256) + layer * added * (width - 2 * MARK_WIDTH)) / width) ** 0.5
        router = rng.choice([-1.0, 1.0], (experts, width)) * LOGIT_DEVIATION / width**0.5
        for topic in range(2):
            is_busy = rng.permutation(experts)[:, None] < experts // 4
            columns = slice(topic * MARK_WIDTH, (topic + 1) * MARK_WIDTH)
            router[:, columns] = is_busy * lead * LOGIT_DEVIATION * rms / (MARK * MARK_WIDTH)
        tensors[f"blk.{layer}.ffn_gate_inp.weight"].data[:] = router
    return path


def utilization_for(llm: anywarp.LLM, experts: float) -> float:
    """The share of the card that would hold so many experts, by the placement of `llm`."""
    card, host = llm.info["placement"].values()
    held = sum(count for key, count in card.items() if key.endswith("_bytes"))
    side = card if card["experts"] else host
    more = (experts - card["experts"]) * side["expert_bytes"] / side["experts"]
    memory = next(device["memory_bytes"] for device in anywarp.devices() if device["id"] == llm.info["device"])
    return float((RESERVE_BYTES + held + more) / memory)


def decode(llm: anywarp.LLM, topic: int | None, tokens: int, seed: int) -> tuple[float, int, int]:
    """Tokens a second, the routes that the host computed, and the experts that moved."""
    words = range(0) if topic is None else range(topic * TOPIC_TOKENS, (topic + 1) * TOPIC_TOKENS)
    prompt, bias = [words[0] if words else 2 * TOPIC_TOKENS], dict.fromkeys(words, 100.0)
    before, start = llm.stats(), time.perf_counter()
    llm.generate(prompt, max_tokens=tokens, temperature=1, top_k=0, seed=seed, logit_bias=bias, ignore_eos=True)
    speed, after = tokens / (time.perf_counter() - start), llm.stats()
    return speed, after["host_routes"] - before["host_routes"], after["moved_experts"] - before["moved_experts"]


def take_turns(
    by_layers: anywarp.LLM, by_use: anywarp.LLM, topic: int | None, routes_per_token: int
) -> tuple[list[float], float]:
    """Prints the rest of a row. Returns each turn's ratio, and the share of the routes that stayed on the card."""
    fixed, moving, on_host, moves = [], [], 0, 0
    for seed in rng.integers(1 << 31, size=ROW_TOKENS // TURN_TOKENS).tolist():
        fixed.append(decode(by_layers, topic, TURN_TOKENS, seed)[0])
        speed, routes, moved = decode(by_use, topic, TURN_TOKENS, seed)
        moving.append(speed)
        on_host, moves = on_host + routes, moves + moved
    ratios = [speed / other for speed, other in zip(moving, fixed, strict=True)]
    share = 1 - on_host / (ROW_TOKENS * routes_per_token)
    medians = "{:15.1f}{:10.1f}{:8.2f}".format(*map(statistics.median, (fixed, moving, ratios)))
    print(f"{medians}{share:21.1%}{moves:8}", flush=True)
    return ratios, share


def compare(by_layers: anywarp.LLM, by_use: anywarp.LLM, routes_per_token: int, rows: int) -> None:
    for llm in (by_layers, by_use):
        print(f"{llm.info['placement']['device']['experts']} experts on the card", flush=True)
        decode(llm, None, 10, 0)  # records the graphs
    print("Routing   Tokens   Whole layers   Busiest   Ratio   Routes on the card   Moves")
    for name, topic in (("even", None), ("topic 1", 0), ("topic 2", 1)):
        settled = []
        for row in range(rows):
            print(f"{name:9}{(row + 1) * ROW_TOKENS:7}", end="")
            ratios, share = take_turns(by_layers, by_use, topic, routes_per_token)
            if share > (1 / 4 if topic is None else BUSY_SHARE) + SHARE_TOLERANCE:
                sys.exit("The model's routing is more skewed than it should be, so these figures are void.")
            settled += ratios if topic is None or row >= SETTLING_ROWS else []
        low, median, high = statistics.quantiles(settled)
        print(f"{name}: {median:.3f} times whole layers, in the median (quartiles {low:.3f} and {high:.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", type=Path)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--layers", type=int, help="fewer than the shape's, to load sooner")
    parser.add_argument("--rows", type=int, default=8, help="of 100 tokens, for each kind of routing")
    options = parser.parse_args()
    config = json.loads(options.shape.read_text())
    if config["model_type"] != "qwen3_moe" or options.rows <= SETTLING_ROWS:
        parser.error(f"the shape must be a qwen3_moe, and --rows more than {SETTLING_ROWS}")
    config["num_hidden_layers"] = options.layers or config["num_hidden_layers"]
    settings: dict[str, Any] = {"device": options.device, "max_model_len": 256, "max_num_seqs": 1, "speculative": "off"}
    quarter = config["num_hidden_layers"] * config["num_experts"] // 4
    with tempfile.TemporaryDirectory() as folder:
        path = write_model(config, Path(folder))
        for experts in ("cpu", "auto"):  # the second shows what experts take on the card, with their scratch
            with anywarp.LLM(path, experts=experts, **settings) as llm:
                settings["gpu_memory_utilization"] = utilization_for(llm, quarter + 0.5)
        with anywarp.LLM(path, experts="layers", **settings) as by_layers, anywarp.LLM(path, **settings) as by_use:
            compare(by_layers, by_use, config["num_hidden_layers"] * config["num_experts_per_tok"], options.rows)


if __name__ == "__main__":
    main()
