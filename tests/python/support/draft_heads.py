"""Small random models with draft heads, and a run whose tokens and drafts depend on the seed alone.

After changing anything here, run make_draft_heads.py.
"""

import dataclasses
import json
import re
import struct

import numpy as np

from .checkpoint import round_to_16_bits, write_checkpoint
from .family_models import FAMILY_MODELS
from .mixture_models import MIXTURE_MODELS
from .published_models import PUBLISHED_MODELS, PublishedModel

MTP_MODELS = {name: FAMILY_MODELS[name] for name in ("qwen3_5", "qwen3_5_moe", "glm4_moe")}
MTP_MODELS["deepseek_v3"] = MIXTURE_MODELS["deepseek_v3"]
EAGLE_TARGET = dataclasses.replace(
    FAMILY_MODELS["mistral"], settings=FAMILY_MODELS["mistral"].settings | {"num_hidden_layers": 6}
)
EAGLE_TAPS = {"original": (2, 3, 3), "specforge": (0, 3, 6), "speculators": (1, 2, 4)}  # layers whose inputs it reads
ASSISTED = {name: PUBLISHED_MODELS[name] for name in ("gemma4", "gemma4-small")}

SEED, BANNED, ANSWER_TOKENS, PROMPT_TOKENS, DRAFTS = 2, 35, 16, 55, 3
_QWEN_NAMES = {
    "enorm.": "mtp.pre_fc_norm_embedding.",
    "hnorm.": "mtp.pre_fc_norm_hidden.",
    "eh_proj.": "mtp.fc.",
    "shared_head.norm.": "mtp.norm.",
    "": "mtp.layers.0.",
}


def _scramble(x):
    x = (x ^ x >> 16) * 0x7FEB352D % 2**32
    x = (x ^ x >> 15) * 0x846CA68B % 2**32
    return x ^ x >> 16


def noise_winner(position, choices):
    """The token with the most noise, as src/kernels/shared/sampling.h makes it."""
    first = _scramble((_scramble(SEED) + position) % 2**32)
    second = _scramble((first + 0x9E3779B9) % 2**32)
    return min(choices, key=lambda token: _scramble((_scramble(token ^ first) + second) % 2**32))


def run_tokens(model):
    """The prompt and the answer."""
    vocab_size, prompt = model.config()["vocab_size"], model.tokens()[:PROMPT_TOKENS]
    return prompt + [noise_winner(len(prompt) + i, range(BANNED, vocab_size)) for i in range(ANSWER_TOKENS)]


def with_one_more_layer(model):
    """Its last layer becomes the head's."""
    config = model.config()
    more = {"num_hidden_layers": config["num_hidden_layers"] + 1}
    if "layer_types" in config:
        more["layer_types"] = [*config["layer_types"], "full_attention"]
    return dataclasses.replace(model, settings=model.settings | more)


def mtp_tensors(model):
    """Those of the head, by their names within its layer."""
    config, random = model.config(), model._random("draft head")
    hidden, layer = config["hidden_size"], f"model.layers.{config['num_hidden_layers']}."
    tensors = {n.removeprefix(layer): t for n, t in with_one_more_layer(model).tensors().items() if n.startswith(layer)}
    less = 1 if model.family.startswith("qwen") else 0
    own = {f"{name}.weight": random.uniform(0.5, 1.5, hidden) - less for name in ("enorm", "hnorm", "shared_head.norm")}
    own["eh_proj.weight"] = random.normal(0, (2 * hidden) ** -0.5, (hidden, 2 * hidden))
    return tensors | {name: round_to_16_bits(tensor) for name, tensor in own.items()}


def as_stored(config, tensors, head):
    """The config and tensors of a model with that head, as its family publishes them."""
    if not config["model_type"].startswith("qwen"):
        head = head | {
            "embed_tokens.weight": tensors["model.embed_tokens.weight"],
            "shared_head.head.weight": tensors["lm_head.weight"],
        }
        stored = {f"model.layers.{config['num_hidden_layers']}.{name}": tensor for name, tensor in head.items()}
        return config | {"num_nextn_predict_layers": 1}, tensors | stored
    start = re.compile("|".join(map(re.escape, _QWEN_NAMES)))
    stored = {start.sub(lambda found: _QWEN_NAMES[found[0]], name, count=1): tensor for name, tensor in head.items()}
    return config | {"mtp_num_hidden_layers": 1}, tensors | stored


def write_with_mtp(model, folder):
    return write_checkpoint(folder, *as_stored(model.config(), model.tensors(), mtp_tensors(model)))


def eagle_layer_config():
    config = EAGLE_TARGET.config() | {"model_type": "llama", "num_hidden_layers": 1, "rope_theta": 500}
    return {key: value for key, value in config.items() if key != "sliding_window"}


def eagle_tokens(layout):
    """Those that its output matrix has rows for."""
    vocab_size = EAGLE_TARGET.config()["vocab_size"]
    return np.arange(vocab_size) if layout == "specforge" else np.flatnonzero(np.arange(vocab_size) % 7 != 3)


def eagle_tensors(layout):
    c, random = eagle_layer_config(), EAGLE_TARGET._random(layout)
    hidden, width = c["hidden_size"], c["intermediate_size"]
    queries, keys = c["num_attention_heads"] * c["head_dim"], c["num_key_value_heads"] * c["head_dim"]
    shapes = {"fc": (hidden, 3 * hidden), "lm_head": (len(eagle_tokens(layout)), hidden)}
    shapes |= {
        f"layer.self_attn.{p}_proj": (rows, 2 * hidden) for p, rows in zip("qkv", (queries, keys, keys), strict=True)
    }
    shapes |= {f"layer.mlp.{part}_proj": (width, hidden) for part in ("gate", "up")}
    shapes |= {"layer.self_attn.o_proj": (hidden, queries), "layer.mlp.down_proj": (hidden, width)}
    if layout == "speculators":
        shapes["embed_tokens"] = (c["vocab_size"], hidden)
    tensors = {name: random.normal(0, 1.5 / shape[1] ** 0.5, shape) for name, shape in shapes.items()}
    for name in ("norm", "layer.input_layernorm", "layer.hidden_norm", "layer.post_attention_layernorm"):
        tensors[name] = random.uniform(0.5, 1.5, hidden)
    return {f"{name}.weight": round_to_16_bits(tensor) for name, tensor in tensors.items()}


def write_eagle(layout, folder, offsets=None, **changes):
    tokens, taps = eagle_tokens(layout), EAGLE_TAPS[layout]
    config = {
        "original": eagle_layer_config() | {"architectures": ["LlamaForCausalLM"]},
        "specforge": eagle_layer_config()
        | {
            "architectures": ["LlamaForCausalLMEagle3"],
            "eagle_config": {"eagle_aux_hidden_state_layer_ids": [layer - 1 for layer in taps]},
        },
        "speculators": {
            "architectures": ["Eagle3Speculator"],
            "transformer_layer_config": eagle_layer_config(),
            "eagle_aux_hidden_state_layer_ids": taps,
            "norm_before_residual": True,
        },
    }[layout] | {"draft_vocab_size": len(tokens)}
    layer = "layers.0." if layout == "speculators" else "midlayer."
    write_checkpoint(
        folder, config | changes, {n.replace("layer.", layer, 1): t for n, t in eagle_tensors(layout).items()}
    )
    offsets = tokens - np.arange(len(tokens)) if offsets is None else offsets
    members = np.isin(np.arange(EAGLE_TARGET.config()["vocab_size"]), tokens)
    _append(folder / "model.safetensors", {"d2t": ("I64", offsets.astype("<i8")), "t2d": ("BOOL", members)})
    return folder


def write_assistant(target, folder, text=None, **changes):
    """That of the small model has clusters of tokens, as the published ones do. `text` changes its text_config."""
    sizes = {"hidden_size": 32, "intermediate_size": 96, "num_attention_heads": 2, "num_hidden_layers": 3}
    sizes |= {"layer_types": ["sliding_attention", "sliding_attention", "full_attention"], "num_kv_shared_layers": 3}
    sizes |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0, "final_logit_softcapping": None}
    sizes |= {"enable_moe_block": False, "use_double_wide_mlp": False}
    layers = PublishedModel(f"{target.name}-assistant", target.settings | sizes)
    random, width, clustered = layers._random("ends"), target.config()["hidden_size"], target.name.endswith("small")
    shapes = {"pre_projection": (32, 2 * width), "post_projection": (width, 32)}
    shapes |= {"masked_embedding.centroids": (1, 32)} if clustered else {}
    tensors = {f"{n}.weight": round_to_16_bits(random.normal(0, s[1] ** -0.5, s)) for n, s in shapes.items()}
    tensors |= {name: t for name, t in layers.tensors().items() if not re.search(r"attn\.[kv]_", name)}
    config = {"model_type": "gemma4_assistant", "text_config": layers.config() | (text or {})}
    config |= {"backbone_hidden_size": width, "use_ordered_embeddings": clustered}
    write_checkpoint(folder, config | {"num_centroids": 1, "centroid_intermediate_top_k": 1} | changes, tensors)
    if clustered:
        order = random.permutation(layers.config()["vocab_size"]).astype("<i8")
        _append(folder / "model.safetensors", {"masked_embedding.token_ordering": ("I64", order)})
    return folder


def _append(path, tensors):
    content = path.read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    header, data = json.loads(content[8:start]), content[start:]
    for name, (kind, values) in tensors.items():
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": [len(data), len(data) + values.nbytes]}
        data += values.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


# ---- A task for a trained head: each token follows from the two before it, and from neither alone ----

SYMBOLS = 7


def continued(first, second, length):
    tokens = [first, second]
    while len(tokens) < length:
        tokens.append((tokens[-1] + 4 * tokens[-2] + 1) % SYMBOLS)
    return tokens
