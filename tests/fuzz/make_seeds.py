"""Writes the fuzzers' first inputs: for each type and layout, a model cut down to the tensors that they read.

make_seeds.py FOLDER, with tests/python on PYTHONPATH
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from support import quantized_gguf as gguf_files
from support.mixture_models import MixtureModel
from support.published_models import PublishedModel
from support.quantized_safetensors import (
    Awq,
    Fp8,
    Gptq,
    Int8,
    IntQuantized,
    Mxfp4,
    Nvfp4,
    PackQuantized,
    ScaledByPowers,
    SlimQuant,
    quantize,
    safetensors_bytes,
    type_of,
    with_stacked_experts,
)
from support.random_models import RandomModel

SEPARATOR = b"<<next>>"
FAMILIES = ("llama", "qwen2", "qwen3")
FORMATS = [
    Gptq(group=32),
    Gptq(bits=8, group=32, order="own", checkpoint_format="gptq_v2"),
    Gptq(group=16, order="uneven"),
    Gptq(group=-1, has_g_idx=False),
    Awq(group=32),
    PackQuantized(group=32, order="own"),
    PackQuantized(bits=8, group=-1, symmetric=True),
    Fp8(),
    Fp8((2, 32)),
    Fp8("channel", compressed_tensors=True),
    Fp8((2, 16), compressed_tensors=True),
    IntQuantized(),
    IntQuantized(bits=4, group=32, symmetric=False),
    IntQuantized(group=0, symmetric=False),
    Int8("blockwise_int8", (2, 32)),
    SlimQuant(),
    Nvfp4(),
    Nvfp4("compressed-tensors"),
    Mxfp4(),
    Mxfp4("modelopt"),
    Mxfp4("deepseek"),
    ScaledByPowers(),
    ScaledByPowers((1, 32), compressed_tensors=True),
    None,
]
STACKED_FORMATS = [SlimQuant(), Fp8((1, 32)), Mxfp4("gpt-oss")]
MODELOPT_FILES = [
    (Nvfp4(), {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}),
    (Fp8(), {"quant_algo": "MIXED_PRECISION", "quantized_layers": {"a": {"quant_algo": "FP8_PB_WO"}}}),
]


class CutDown(RandomModel):
    def tensors(self):
        read = r"embed_tokens|model\.norm|0\.self_attn\.q_proj"
        return {name: tensor for name, tensor in super().tensors().items() if re.search(read, name)}


def add_optional_keys(writer):
    writer.add_token_list(["a", "<|im_end|>", "中"])
    writer.add_token_scores([0.5, -1.0, 2.0])
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(True)
    writer.add_float32("general.sampling.temp", 0.7)
    writer.add_string(f"{writer.arch}.rope.scaling.type", "yarn")
    writer.add_rope_scaling_factor(4.0)
    writer.add_rope_scaling_orig_ctx_len(64)
    writer.add_custom_alignment(16)
    writer.add_tensor("rope_freqs.weight", np.array([1, 8], np.float32))


def gguf_seeds():
    for i, kind in enumerate(gguf_files.QUANTIZED_TYPES + gguf_files.FLOAT_TYPES):
        model = CutDown(FAMILIES[i % 3], max(gguf_files.block_columns(kind), 32), 32, 1, 1, 4, 3, 1)
        with tempfile.TemporaryDirectory() as folder:
            edit = add_optional_keys if i % 2 else lambda writer: None
            gguf_files.write_gguf(Path(folder, "m.gguf"), model, {"": kind}, tensors_per_part=2 * (i == 0), edit=edit)
            yield SEPARATOR.join(part.read_bytes() for part in sorted(Path(folder).iterdir()))


class CutDownMixture(MixtureModel):
    def tensors(self):
        return {name: tensor for name, tensor in super().tensors().items() if re.search(r"\.1\.mlp\.experts", name)}


def safetensors_models():
    sizes = {"hidden_size": 32, "moe_intermediate_size": 32, "num_attention_heads": 1, "num_key_value_heads": 1}
    sizes |= {"intermediate_size": 32, "num_experts": 2, "num_experts_per_tok": 1, "mlp_only_layers": [0]}
    for chosen in STACKED_FORMATS:
        config, tensors, _ = quantize(CutDownMixture("qwen3_moe", sizes), {"proj": chosen})
        yield config, with_stacked_experts(tensors, lambda stack, part: stack + f"_{part}".removeprefix("_weight"))
    interleaved = PublishedModel("gpt_oss", sizes | {"mlp_only_layers": [], "head_dim": 4})
    kept = {name: tensor for name, tensor in interleaved.tensors().items() if ".1.mlp.experts.gate_up" in name}
    yield interleaved.config(), {name: tensor.astype(np.float16) for name, tensor in kept.items()}
    for i, chosen in enumerate(FORMATS):
        scaling = {"rope_type": "yarn", "factor": 2.0} if i % 4 == 0 else None
        config, tensors, _ = quantize(
            CutDown(FAMILIES[i % 3], 64, 32, 1, 1, 10, 2, 1, scaling=scaling), {"proj": chosen}
        )
        yield config, tensors


def listed(config, tensors):
    listing = "\n".join(f"{name} {type_of(t)} {' '.join(map(str, t.shape))}" for name, t in tensors.items())
    return [json.dumps(config).encode(), listing.encode(), b"".join(tensor.tobytes() for tensor in tensors.values())]


def safetensors_seeds():
    for config, tensors in safetensors_models():
        yield SEPARATOR.join([json.dumps(config).encode(), safetensors_bytes(tensors)])
        yield SEPARATOR.join(listed(config, tensors))
    for chosen, settings in MODELOPT_FILES:
        config, tensors, _ = quantize(CutDown("llama", 64, 32, 1, 1, 10, 2, 1), {"proj": chosen})
        del config["quantization_config"]
        yield SEPARATOR.join([*listed(config, tensors), json.dumps({"quantization": settings}).encode()])


if __name__ == "__main__":
    for name, seeds in {"gguf": gguf_seeds(), "safetensors": safetensors_seeds()}.items():
        corpus = Path(sys.argv[1], name)
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
