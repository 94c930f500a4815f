"""What the table measures."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NVIDIA_ONLY = "group_matrix,async_copy,early_launch,blas"

Result = dict[str, Any]  # as `anywarp bench --json` prints it; a peer's has only the two rates
Figures = dict[str, Any]  # bench/figures.json: part, then case, then program, then a Result


@dataclass(frozen=True)
class Case:
    name: str
    shape: str
    weights: str = "BF16"
    prompt: int = 4096
    steps: int = 128
    batch: int = 1
    depth: int = 0
    flags: tuple[str, ...] = ()
    disabled: str = ""  # fast paths
    for_peers: bool = True

    @property
    def config(self) -> Path:
        return ROOT / "bench" / "shapes" / f"{self.shape}.json"

    def variant(self, label: str, **changes: Any) -> "Case":
        return replace(self, name=f"{self.name}, {label}", **{"for_peers": False, **changes})

    def operations_per_token(self) -> float:
        """Of a prompt through a model with ordinary attention: two for each weight used, and causal attention."""
        c = json.loads(self.config.read_text())
        head = c.get("head_dim", c["hidden_size"] // c["num_attention_heads"])
        queries, keys = c["num_attention_heads"] * head, c["num_key_value_heads"] * head
        inner = c["num_experts_per_tok"] * c["moe_intermediate_size"] if "num_experts" in c else c["intermediate_size"]
        weights = c["hidden_size"] * (2 * queries + 2 * keys + 3 * inner)
        return float(c["num_hidden_layers"] * 2 * (weights + queries * self.prompt))


SMALL = Case("1.5B bfloat16", "DeepSeek-R1-Distill-Qwen-1.5B")
LARGE = Case("7B bfloat16", "Qwen2.5-7B-Instruct")
SMALL_Q4 = replace(SMALL, name="1.5B Q4_K", weights="Q4_K")
LARGE_Q4 = replace(LARGE, name="7B Q4_K", weights="Q4_K")
LARGE_Q4_M = replace(LARGE, name="7B Q4_K_M", weights="Q4_K_M")
MIXTURE = Case("30B-A3B Q4_K", "Qwen3-30B-A3B", "Q4_K")

MODELS = [SMALL, LARGE, LARGE_Q4_M, MIXTURE]
PLAIN = [SMALL, LARGE, SMALL_Q4, LARGE_Q4, MIXTURE]
PORTABLE = [case.variant("portable", disabled=NVIDIA_ONLY) for case in (LARGE, LARGE_Q4_M)]
DECODING = [
    *(
        case.variant(f"batch {batch}", prompt=0, steps=64, batch=batch, depth=128)
        for case, batches in ((LARGE, (32, 64, 128)), (LARGE_Q4_M, (2, 4, 8, 32, 64, 128)), (MIXTURE, (8, 32, 128)))
        for batch in batches
    ),
    SMALL.variant("depth 16,384", prompt=0, depth=16384, for_peers=True),
]
HYBRID = MIXTURE.variant("experts in RAM", flags=("--experts=cpu", "--max-model-len=8192"))
GROWTH = [SMALL.variant(f"prompt {length:,}", prompt=length, steps=0) for length in (4096, 10240, 20480, 40960)]
SMALL_PACKED = [replace(SMALL, name=f"1.5B {kind}", weights=kind) for kind in ("Q4_K_M", "IQ3_XXS", "IQ2_XS")]
ON_CPU = [replace(case, prompt=256, steps=32) for case in (SMALL, *SMALL_PACKED)]

CASES = {"gpu": [*PLAIN, LARGE_Q4_M, *PORTABLE, *DECODING, HYBRID, *GROWTH], "cpu": ON_CPU}


def decode_limit(result: Result) -> float:
    return float(result["read_bytes_per_s"] / result["bytes_per_token"])


def prefill_limit(case: Case, figures: Figures) -> float:
    return float(figures["gpu_operations_per_s"] / case.operations_per_token())
