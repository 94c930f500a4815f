"""Small random models with sparse attention, under their published names. After changing one, run make_sparse.py.

Each indexer has many heads. With few, all of them would often give a key zero, and transformers breaks ties at will.
"""

import dataclasses
import json
import re

import numpy as np

from .checkpoint import round_to_16_bits
from .mixture_models import MixtureModel
from .quantized_safetensors import Mxfp4, ScaledByPowers, safetensors_bytes

END_TOKEN = 2
_NGRAMS = "ple.ple_embedding."


class _Tensors(dict):
    """Draws tensors under a prefix."""

    def __init__(self, random, less=0):
        self.random, self.less, self.at = random, less, ""

    def add(self, name, shape, deviation):
        self[self.at + name] = self.random.normal(0, deviation, shape)

    def gain(self, name, size, scale=1.0):
        self[f"{self.at}{name}.weight"] = scale * self.random.uniform(0.5, 1.5, size) - self.less

    def linear(self, name, rows, columns, scale=1.0):
        self.add(f"{name}.weight", (rows, columns), scale / columns**0.5)

    def mlp(self, name, width, hidden, parts=("gate_proj", "up_proj", "down_proj"), scale=1.0):
        self.linear(f"{name}.{parts[0]}", width, hidden, scale)
        self.linear(f"{name}.{parts[1]}", width, hidden, scale)
        self.linear(f"{name}.{parts[2]}", hidden, width)


def stored(tensors):
    """As safetensors_bytes() takes them: BF16, and integers as they are."""
    return {n: t if t.dtype.kind == "i" else (t.view(np.uint32) >> 16).astype(np.uint16) for n, t in tensors.items()}


def write_model(folder, config, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").write_bytes(safetensors_bytes(stored(tensors)))
    return folder


def _rounded(tensors):
    return {n: t if t.dtype.kind == "i" else round_to_16_bits(t) for n, t in tensors.items()}


class SparseModel(MixtureModel):
    def config(self):
        return super().config() | {"eos_token_id": END_TOKEN}

    def tokens(self):
        tokens = super().tokens()
        for position in (30, 63, 64, 100):  # n-grams stop at these
            tokens[position] = END_TOKEN
        return tokens

    def write(self, folder):
        return write_model(folder, self.config(), self.tensors())

    def longer(self):
        """With one more layer, of the kind that a draft head has."""
        more = {"num_hidden_layers": self.config()["num_hidden_layers"] + 1}
        more |= {key: [*self.settings[key], kind] for key, kind in self.HEAD_KINDS.items() if key in self.settings}
        return dataclasses.replace(self, settings=self.settings | more)

    def with_head(self):
        """The config and the tensors with a draft head, whose layer and last norm are those of longer()."""
        return self.config() | {self.HEAD_KEY: 1}, self.tensors() | _rounded(self.head_tensors())


class IndexedLatents(SparseModel):
    HEAD_KEY = "num_nextn_predict_layers"
    HEAD_KINDS = {"indexer_types": "full"}  # noqa: RUF012

    def tensors(self):
        c, more = self.config(), _Tensors(self._random("indexers"))
        heads, dim = c["index_n_heads"], c["index_head_dim"]
        for layer, kind in enumerate(c.get("indexer_types", ["full"] * c["num_hidden_layers"])):
            more.at = f"model.layers.{layer}.self_attn.indexer."
            if kind == "full":
                more.linear("wq_b", heads * dim, c["q_lora_rank"])
                more.linear("wk", dim, c["hidden_size"])
                more.linear("weights_proj", heads, c["hidden_size"])
                more.gain("k_norm", dim)
                more.add("k_norm.bias", dim, 0.3)
        return MixtureModel(f"deepseek_v3-{self.name}", self.settings).tensors() | _rounded(more)

    def head_tensors(self):
        c, longer, own = self.config(), self.longer().tensors(), _Tensors(self._random("head"))
        own.at, hidden = f"model.layers.{c['num_hidden_layers']}.", c["hidden_size"]
        own.gain("enorm", hidden)
        own.gain("hnorm", hidden)
        own.linear("eh_proj", hidden, 2 * hidden)
        own[own.at + "shared_head.norm.weight"] = longer["model.norm.weight"]
        return own | {name: tensor for name, tensor in longer.items() if name.startswith(own.at)}


class FlashNext(SparseModel):
    HEAD_KEY = "mtp_num_hidden_layers"
    HEAD_KINDS = {"layer_types": "full_attention"}  # noqa: RUF012

    def config(self):
        return super().config() | {"model_type": "qwen4_exp_text"}

    def tensors(self):
        c, t = self.config(), _Tensors(self._random("weights"), less=1)
        hidden = c["hidden_size"]
        t.add("model.embed_tokens.weight", (c["vocab_size"], hidden), 1)
        t.linear("lm_head", c["vocab_size"], hidden, 2)
        self._mixer(t, "model.hyper_connection_mixer")
        for layer, kind in enumerate(c["layer_types"]):
            t.at = f"model.layers.{layer}."
            for block in ("attn", "mlp"):
                self._mixer(t, f"{block}_hyper_connection")
                t.linear(f"{block}_hyper_connection.block_inject_weight", c["hc_count"], c["hc_count"] * hidden, 4)
            self._recurrent(t) if kind == "linear_attention" else self._attention(t)
            t.linear("mlp.gate", c["num_experts"], hidden, 1.5)
            for expert in range(c["num_experts"]):
                t.mlp(f"mlp.experts.{expert}", c["moe_intermediate_size"], hidden)
            t.mlp("mlp.shared_expert", c["shared_expert_intermediate_size"], hidden)
            t.linear("mlp.shared_expert_gate", 1, hidden, 2)
            if layer + 1 in c["ple_layer_ids"]:
                self._ngrams(t, c["ple_layer_ids"].index(layer + 1))
        return _rounded(t)

    def _mixer(self, t, name):
        width, rank = self.settings["hc_count"] * self.settings["hidden_size"], self.settings["hc_lowrank"]
        t.gain(f"{name}.hc_norm", width, 2)
        t.linear(f"{name}.input_mix_weight_down", rank, width, 3)
        t.linear(f"{name}.input_mix_weight_up", width, rank, 2)

    def _recurrent(self, t):
        c = self.settings
        hidden, heads = c["hidden_size"], c["linear_num_value_heads"]
        values = heads * c["linear_value_head_dim"]
        channels = 2 * c["linear_num_key_heads"] * c["linear_key_head_dim"] + values
        for part, rows in {"qkv": channels, "z": values, "b": heads, "a": heads}.items():
            t.linear(f"linear_attn.in_proj_{part}", rows, hidden, 1.5)
        t.add("linear_attn.conv1d.weight", (channels, 1, 4), 0.5)
        t.add("linear_attn.dt_bias", heads, 0.5)
        t[t.at + "linear_attn.A_log"] = np.linspace(-5, 1, heads)
        t[t.at + "linear_attn.norm.weight"] = t.random.uniform(0.5, 1.5, c["linear_value_head_dim"])
        t.linear("linear_attn.out_proj", hidden, values)

    def _attention(self, t):
        c = self.settings
        hidden, dim, heads, index_dim = c["hidden_size"], c["head_dim"], c["num_attention_heads"], c["indexer_head_dim"]
        for part, count in {"q": 2 * heads, "k": c["num_key_value_heads"], "v": c["num_key_value_heads"]}.items():
            t.linear(f"self_attn.{part}_proj", count * dim, hidden, 1.5)
        t.linear("self_attn.o_proj", hidden, heads * dim, 3)
        t.linear("self_attn.indexer.index_qk_proj", (c["indexer_n_heads"] + 1) * index_dim, hidden)
        for part in "qk":
            t.gain(f"self_attn.{part}_norm", dim, 1.2)
            t.gain(f"self_attn.indexer.{part}_layernorm", index_dim)

    def _ngrams(self, t, number):
        c = self.settings
        width, heads = c["hc_count"] * c["hidden_size"], (c["ngram_size"] - 1) * c["heads_per_ngram"]
        primes = [n for n in range(c["ngram_vocab_size_base"], 999) if all(n % d for d in range(2, n))]
        rows = np.array(primes[number * heads :][:heads])
        table = t.random.normal(0, 1, (-(-rows.sum() // 128) * 128, c["ple_embed_dim"] // heads))
        shard_rows = -(-len(table) // c["split_ngram_parts"])
        for shard in range(c["split_ngram_parts"]):
            t[f"{t.at}{_NGRAMS}ngram_embedding.shard_{shard}.weight"] = table[shard * shard_rows :][:shard_rows]
        if "seed" not in c:  # else the constants follow from the config alone
            t[f"{t.at}{_NGRAMS}layer_multipliers"] = t.random.randint(1, 2**55, c["ngram_size"], np.int64)
            t[f"{t.at}{_NGRAMS}ngram_heads_vocab_sizes"] = rows
            t[f"{t.at}{_NGRAMS}ngram_heads_offsets"] = rows.cumsum() - rows
        t.linear("ple.key_proj", width, c["ple_embed_dim"])
        t.linear("ple.value_proj", c["hidden_size"], c["ple_embed_dim"])
        for part in ("key", "query", "conv"):
            t.gain(f"ple.norm_{part}", width)
        t.add("ple.conv1d.weight", (width, 1, c["ple_conv_kernel_size"]), 0.4)

    def head_tensors(self):
        c, own = self.config(), _Tensors(self._random("head"), less=1)
        own.gain("mtp.pre_fc_norm_embedding", c["hidden_size"])
        own.gain("mtp.pre_fc_norm_hidden", c["hc_count"] * c["hidden_size"])
        for part in ("embedding", "hidden"):
            own.linear(f"mtp.fc_{part}", c["hidden_size"], c["hidden_size"])
        places = {f"model.layers.{c['num_hidden_layers']}.": "mtp.layers.0.", "model.hyper_": "mtp.hyper_"}
        return own | _moved(self.longer().tensors(), places)


class DeepseekV4(SparseModel):
    HEAD_KEY = "num_nextn_predict_layers"
    HEAD_KINDS = {"compress_ratios": 0, "layer_types": "sliding_attention", "mlp_layer_types": "moe"}  # noqa: RUF012

    def tensors(self):
        c, t = self.config(), _Tensors(self._random("weights"))
        hidden, experts, count = c["hidden_size"], c["n_routed_experts"], c["hc_mult"]
        t.add("embed.weight", (c["vocab_size"], hidden), 1)
        t.linear("head", c["vocab_size"], hidden, 2)
        t.gain("norm", hidden)
        self._mixer(t, "head", count, 1)
        for layer in range(c["num_hidden_layers"]):
            t.at = f"layers.{layer}."
            for block in ("attn", "ffn"):
                self._mixer(t, block, (2 + count) * count, 3)
                t.gain(f"{block}_norm", hidden)
            self._attention(t, layer)
            t.linear("ffn.gate", experts, hidden, 1.5)
            if c["mlp_layer_types"][layer] == "hash_moe" if "mlp_layer_types" in c else layer < c["num_hash_layers"]:
                # Some tokens have an expert twice.
                t[t.at + "ffn.gate.tid2eid"] = t.random.randint(0, experts, (c["vocab_size"], c["num_experts_per_tok"]))
            else:
                t.add("ffn.gate.bias", experts, 0.2)
            for name in (*(f"experts.{expert}" for expert in range(experts)), "shared_experts"):
                t.mlp(f"ffn.{name}", c["moe_intermediate_size"], hidden, ("w1", "w3", "w2"))
        return _rounded(t)

    def _mixer(self, t, name, logits, scales):
        width = self.settings["hc_mult"] * self.settings["hidden_size"]
        t.add(f"hc_{name}_fn", (logits, width), width**-0.5)
        t.add(f"hc_{name}_base", logits, 0.7)
        t[f"{t.at}hc_{name}_scale"] = t.random.uniform(0.5, 2, scales)

    def _attention(self, t, layer):
        c = self.settings
        hidden, dim, heads, rank = c["hidden_size"], c["head_dim"], c["num_attention_heads"], c["q_lora_rank"]
        t.linear("attn.wq_a", rank, hidden)
        t.gain("attn.q_norm", rank)
        t.linear("attn.wq_b", heads * dim, rank)
        t.linear("attn.wkv", dim, hidden)
        t.gain("attn.kv_norm", dim, 1.5)
        t.add("attn.attn_sink", heads, 3)
        t.linear("attn.wo_a", c["o_groups"] * c["o_lora_rank"], heads * dim // c["o_groups"])
        t.linear("attn.wo_b", hidden, c["o_groups"] * c["o_lora_rank"])
        if "layer_types" in c:
            ratio, indexed = c["compress_rates"].get(c["layer_types"][layer], 0), "sparse" in c["layer_types"][layer]
        else:
            ratio, indexed = c["compress_ratios"][layer], c["compress_ratios"][layer] == 4
        sizes = {"attn": dim, "attn.indexer": c["index_head_dim"]} if indexed else {"attn": dim} if ratio else {}
        for name, size in sizes.items():
            t.linear(f"{name}.compressor.wkv", (1 + indexed) * size, hidden)
            t.linear(f"{name}.compressor.wgate", (1 + indexed) * size, hidden, 1.5)
            t.add(f"{name}.compressor.ape", (ratio, (1 + indexed) * size), 1)
            t.gain(f"{name}.compressor.norm", size, 2)
        if indexed:
            t.linear("attn.indexer.wq_b", c["index_n_heads"] * c["index_head_dim"], rank)
            t.linear("attn.indexer.weights_proj", c["index_n_heads"], hidden)

    def head_tensors(self):
        c, own = self.config(), _Tensors(self._random("head"))
        for part in "eh":
            own.gain(f"mtp.0.{part}norm", c["hidden_size"])
            own.linear(f"mtp.0.{part}_proj", c["hidden_size"], c["hidden_size"])
        places = {f"layers.{c['num_hidden_layers']}.": "mtp.0.", "hc_head": "mtp.0.hc_head", "norm.": "mtp.0.norm."}
        return own | _moved(self.longer().tensors(), places)


def _moved(tensors, places):
    return {
        new + name.removeprefix(old): tensor
        for name, tensor in tensors.items()
        for old, new in places.items()
        if name.startswith(old)
    }


def as_multimodal(config, tensors):
    """Flash-Next as it is published: beside a vision tower, and with its experts stacked."""
    tensors = dict(tensors)
    for first in [name for name in tensors if name.endswith(".experts.0.up_proj.weight")]:
        at = first.removesuffix(".0.up_proj.weight")
        gate, up, down = (
            [tensors.pop(f"{at}.{expert}.{part}_proj.weight") for expert in range(config["num_experts"])]
            for part in ("gate", "up", "down")
        )
        tensors |= {f"{at}.gate_up_proj": np.concatenate([gate, up], axis=1), f"{at}.down_proj": np.stack(down)}
    tensors = {name.replace("model.", "model.language_model."): tensor for name, tensor in tensors.items()}
    tensors["model.visual.merger.norm.weight"] = np.ones(4, np.float32)
    return {"model_type": "qwen4_exp", "text_config": config, "vision_config": {"depth": 1}}, tensors


def as_fp8_and_fp4(model, block):
    """DeepSeek-V4 in its published formats, with random codes: its config, what to store, and the weights."""
    random, tensors, weights = np.random.RandomState(0), {}, model.tensors()
    for name, tensor in weights.items():
        if re.search(r"\.(w[123]|wq_[ab]|wo_[ab]|attn\.wkv)\.weight", name):
            packing = Mxfp4("deepseek") if ".experts." in name else ScaledByPowers(block)
            parts, weights[name] = packing.tensors(random, tensor)
            tensors |= {name.removesuffix("weight") + part: array for part, array in parts.items()}
        else:
            tensors |= {name: tensor} if re.search("hc_|sink|ape|bias", name) else stored({name: tensor})
    settings = {"expert_dtype": "fp4", "quantization_config": ScaledByPowers(block).settings()}
    return model.config() | settings, tensors, weights


def _settings(text):
    return {key: json.loads(value) for key, value in (item.split("=") for item in text.split())}


_YARN = {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64}
_LATENTS = _settings("""hidden_size=64 intermediate_size=64 moe_intermediate_size=32 n_routed_experts=4
    n_shared_experts=1 num_experts_per_tok=2 first_k_dense_replace=1 q_lora_rank=64 qk_rope_head_dim=16
    norm_topk_prob=true routed_scaling_factor=2.5 scoring_func="sigmoid" index_head_dim=32""")
_FLASH_NEXT = _settings("""indexer_kv_heads=1 num_experts=4 num_experts_per_tok=2 linear_num_key_heads=2
    linear_num_value_heads=4 linear_key_head_dim=16 linear_value_head_dim=16 linear_conv_kernel_dim=4""")
_V4 = _settings("""num_key_value_heads=1 n_routed_experts=4 n_shared_experts=1 norm_topk_prob=true
    scoring_func="sqrtsoftplus" routed_scaling_factor=1.7 swiglu_limit=1.25 max_position_embeddings=512""")

# Those whose names have no suffix have configs in the published form, and widths that suit quantised blocks.
# fmt: off
_MODELS = [
    IndexedLatents("deepseek_v32", _LATENTS | _settings("""num_hidden_layers=2 num_attention_heads=4
        num_key_value_heads=4 kv_lora_rank=96 qk_nope_head_dim=32 v_head_dim=24 n_group=2 topk_group=1 index_n_heads=18
        index_topk=24 rope_theta=10000""") | {"rope_scaling": _YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}}, 110),
    IndexedLatents("glm_moe_dsa", _LATENTS | _settings("""num_hidden_layers=4 num_attention_heads=20
        num_key_value_heads=20 kv_lora_rank=32 qk_nope_head_dim=8 v_head_dim=8 index_n_heads=16 index_topk=45
        indexer_types=["full","shared","full","shared"] n_group=1 topk_group=1
        rope_parameters={"rope_type":"default","rope_theta":500}"""), 110),
    FlashNext("qwen4_exp", _FLASH_NEXT | _settings("""hidden_size=64 num_attention_heads=6 num_key_value_heads=2
        head_dim=32 hc_count=4 hc_lowrank=32 indexer_n_heads=12 indexer_head_dim=32 indexer_budget=24
        indexer_compress_ratio=4 moe_intermediate_size=32 shared_expert_intermediate_size=32 output_gate_type="sigmoid"
        ple_layer_ids=[2] ple_embed_dim=128 ple_conv_kernel_size=4 ngram_size=3 heads_per_ngram=2
        ngram_vocab_size_base=50 split_ngram_parts=3
        layer_types=["linear_attention","linear_attention","full_attention"] rope_parameters={"rope_type":"default",\
"rope_theta":500,"partial_rotary_factor":0.25,"mrope_section":[2,1,1],"mrope_interleaved":true}"""), 110),
    FlashNext("qwen4_exp-odd", _FLASH_NEXT | _settings("""hidden_size=270 num_attention_heads=3 num_key_value_heads=1
        head_dim=20 hc_count=3 hc_lowrank=7 indexer_n_heads=17 indexer_head_dim=22 indexer_budget=35
        indexer_compress_ratio=7 moe_intermediate_size=11 shared_expert_intermediate_size=13 norm_topk_prob=false
        ple_layer_ids=[1,3] ple_embed_dim=21 ple_conv_kernel_size=3 ngram_size=4 heads_per_ngram=1 seed=99
        ngram_vocab_size_base=90 split_ngram_parts=2
        layer_types=["linear_attention","qwen_sparse_attention","linear_attention"] rope_parameters={"rope_type":\
"default","rope_theta":100,"partial_rotary_factor":0.5,"mrope_section":[2,2,1],"mrope_interleaved":true}"""), 110),
    DeepseekV4("deepseek_v4", _V4 | _settings("""hidden_size=64 num_attention_heads=4 head_dim=64 qk_rope_head_dim=16
        q_lora_rank=64 o_groups=2 o_lora_rank=32 moe_intermediate_size=32 num_experts_per_tok=2 num_hash_layers=1
        sliding_window=21 compress_ratios=[0,4,128] index_n_heads=16 index_head_dim=32 index_topk=9 hc_mult=4
        hc_sinkhorn_iters=20 hc_eps=1e-6 rope_theta=100 compress_rope_theta=3000""") | {"rope_scaling": _YARN}, 300),
    DeepseekV4("deepseek_v4-odd", _V4 | _settings("""hidden_size=262 num_attention_heads=18 head_dim=22
        partial_rotary_factor=0.2728 q_lora_rank=19 o_groups=3 o_lora_rank=5 moe_intermediate_size=11
        num_experts_per_tok=3 sliding_window=40 index_n_heads=19 index_head_dim=10 index_topk=11 hc_mult=3
        hc_sinkhorn_iters=2 hc_eps=0.02 num_hidden_layers=2 mlp_layer_types=["moe","hash_moe"]
        layer_types=["heavily_compressed_attention","compressed_sparse_attention"]
        compress_rates={"compressed_sparse_attention":3,"heavily_compressed_attention":20}""") | {"rope_parameters": {
            kind: {"rope_type": "default", "rope_theta": theta, "partial_rotary_factor": 0.2728}
            for kind, theta in {"main": 50, "compress": 700}.items()}}, 110),
]
# fmt: on
SPARSE_MODELS = {model.name: model for model in _MODELS}
PUBLISHED = [name for name in SPARSE_MODELS if "-" not in name]
