"""What the table measures."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NVIDIA_ONLY = "group_matrix,async_copy,early_launch,blas"
DECODE, PREFILL, OUTPUT = "decode_tokens_per_s", "prefill_tokens_per_s", "output_tokens_per_s"

Result = dict[str, Any]  # as `anywarp bench --json` prints it; a peer's has only rates
Figures = dict[str, Any]  # bench/figures.json: part, then case, then program, then a Result


@dataclass(frozen=True)
class Case:
    name: str
    shape: str
    weights: str = "BF16"  # or a GGUF type. BF16 is whatever the shape's config says
    prompt: int = 4096
    steps: int = 128
    batch: int = 1
    depth: int = 0
    requests: int = 0  # at once, each `prompt` tokens in and `steps` out
    flags: tuple[str, ...] = ()
    disabled: str = ""  # fast paths
    for_llama_bench: bool = True
    for_vllm: bool = False

    @property
    def config(self) -> Path:
        return ROOT / "bench" / "shapes" / f"{self.shape}.json"

    def variant(self, label: str, **changes: Any) -> "Case":
        return replace(self, name=f"{self.name}, {label}", **{"for_llama_bench": False, **changes})

    def in_batch(self, batch: int) -> "Case":
        return self.variant(f"batch {batch}", prompt=0, steps=64, batch=batch, depth=128)

    def with_prompt(self, tokens: int) -> "Case":
        return self.variant(f"prompt {tokens:,}", prompt=tokens, steps=0)

    def mixed(self) -> "Case":
        return self.variant("mixed", prompt=512, steps=256, requests=256)

    def operations_per_token(self) -> float:
        """Of a prompt through a model with ordinary attention: two for each weight used, and causal attention."""
        c = json.loads(self.config.read_text())
        head = c.get("head_dim", c["hidden_size"] // c["num_attention_heads"])
        queries, keys = c["num_attention_heads"] * head, c["num_key_value_heads"] * head
        inner = c["num_experts_per_tok"] * c["moe_intermediate_size"] if "num_experts" in c else c["intermediate_size"]
        weights = c["hidden_size"] * (2 * queries + 2 * keys + 3 * inner)
        return float(c["num_hidden_layers"] * 2 * (weights + queries * self.prompt))


SMALL = Case("1.5B bfloat16", "DeepSeek-R1-Distill-Qwen-1.5B", for_vllm=True)
LARGE = Case("7B bfloat16", "Qwen2.5-7B-Instruct", for_vllm=True)
LARGE_Q4_M = replace(LARGE, name="7B Q4_K_M", weights="Q4_K_M")
LARGE_INT8 = Case("7B W8A8", "Qwen2.5-7B-Instruct-W8A8", for_llama_bench=False, for_vllm=True)
MIXTURE = Case("30B-A3B Q4_K", "Qwen3-30B-A3B", "Q4_K", for_vllm=True)
LATENT = Case("DeepSeek-V2-Lite Q4_K_M", "DeepSeek-V2-Lite", "Q4_K_M")

MODELS = [SMALL, LARGE, LARGE_Q4_M, LARGE_INT8, MIXTURE]
BATCH_SIZES = {LARGE: (32, 64, 128), LARGE_Q4_M: (2, 4, 8, 32, 64, 128), LARGE_INT8: (32, 128), MIXTURE: (8, 32, 128)}
BATCHES = [case.in_batch(batch) for case, batches in BATCH_SIZES.items() for batch in batches]
DEEP = [
    SMALL.variant("depth 16,384", prompt=0, depth=16384, for_llama_bench=True, for_vllm=False),
    replace(LARGE, name="7B bfloat16, int8 cache", flags=("--kv-cache-dtype=int8",), for_vllm=False).variant(
        "batch 32, depth 8,192", prompt=0, steps=64, batch=32, depth=8192
    ),
]
MIXED = [case.mixed() for case in (LARGE, LARGE_Q4_M, MIXTURE)]
LONG = [LARGE.with_prompt(32000), LATENT.with_prompt(32768)]
GROWTH = [replace(SMALL, for_vllm=False).with_prompt(length) for length in (4096, 10240, 20480, 40960)]
HYBRID = MIXTURE.variant("experts in RAM", flags=("--experts=cpu", "--max-model-len=8192"), for_vllm=False)

PORTABLE = [case.variant("portable", disabled=NVIDIA_ONLY, for_vllm=False) for case in (LARGE, LARGE_Q4_M)]
PORTABLE.append(LARGE_Q4_M.variant("no matrix unit", prompt=1024, disabled=f"{NVIDIA_ONLY},matrix", for_vllm=False))

# The README's table and chart: the cases of each kind of work, and the rate that counts.
FEATURED = [LARGE, LARGE_Q4_M, MIXTURE]
WORKS = ("Decode, one stream", "Decode, 32 streams", "Decode, 128 streams", "Prefill", "256 whole requests")
HEADLINE = [
    (FEATURED, DECODE),
    *(([case.in_batch(batch) for case in FEATURED], DECODE) for batch in (32, 128)),
    (FEATURED, PREFILL),
    (MIXED, OUTPUT),
]

SMALL_PACKED = [replace(SMALL, name=f"1.5B {kind}", weights=kind) for kind in ("Q4_K_M", "IQ3_XXS", "IQ2_XS")]
ON_CPU = [replace(case, prompt=256, steps=32, for_vllm=False) for case in (SMALL, *SMALL_PACKED)]

ON_GPU = [
    *MODELS,
    *BATCHES,
    *DEEP,
    *MIXED,
    *LONG,
    *GROWTH,
    *PORTABLE,
    *(case.in_batch(32) for case in PORTABLE),
    HYBRID,
]
CASES = {"gpu": ON_GPU, "cpu": ON_CPU}


def decode_limit(result: Result) -> float:
    return float(result["read_bytes_per_s"] / result["bytes_per_token"])


def prefill_limit(case: Case, figures: Figures) -> float | None:
    """None for int8 and for latent attention, whose limits are others."""
    if case.shape in (LARGE_INT8.shape, LATENT.shape):
        return None
    return float(figures["gpu_operations_per_s"] / case.operations_per_token())
