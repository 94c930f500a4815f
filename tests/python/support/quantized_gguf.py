"""GGUF files of random blocks, written and unpacked by the `gguf` package."""

import enum
import re

import gguf
import numpy as np

from .random_models import LAYERS

# The package does not know Q2_0 yet. Its writer needs only a type's number and sizes.
Type = enum.IntEnum("Type", {kind.name: kind.value for kind in gguf.GGMLQuantizationType} | {"Q2_0": 42})
gguf.GGML_QUANT_SIZES.setdefault(Type.Q2_0, (64, 18))
FLOAT_TYPES = ("F32", "F16", "BF16")
_IN_NIBBLES = 49  # IQ1_M has its scale in the top halves of every other byte from here
# Where a block keeps its float16 scale and min, and the ratio of the two that centres its values.
_SCALES = {
    "Q8_0": {0: 1},
    "Q4_0": {0: 1},
    "Q4_1": {0: 1, 2: -7.5},
    "Q5_0": {0: 1},
    "Q5_1": {0: 1, 2: -15.5},
    "Q2_K": {80: 1, 82: 1.5},
    "Q3_K": {108: 1},
    "Q4_K": {0: 1, 2: 7.5},
    "Q5_K": {0: 1, 2: 15.5},
    "Q6_K": {208: 1},
    "IQ4_NL": {0: 1},
    "IQ4_XS": {0: 1},
    "MXFP4": {},
    "NVFP4": {},
    "Q2_0": {0: 1},
    "IQ1_S": {0: 1},
    "IQ1_M": {_IN_NIBBLES: 1},
    "IQ2_XXS": {0: 1},
    "IQ2_XS": {0: 1},
    "IQ2_S": {0: 1},
    "IQ3_XXS": {0: 1},
    "IQ3_S": {0: 1},
}
QUANTIZED_TYPES = tuple(_SCALES)
_ARCHITECTURES = {name: architecture for architecture, name in gguf.MODEL_ARCH_NAMES.items()}


def block_columns(kind):
    return gguf.GGML_QUANT_SIZES[Type[kind]][0]


def unpack(data, kind):
    if kind == "Q2_0":  # as ggml describes it: a scale, and four codes to a byte that mean -1, 0, 1 and 2
        blocks = data.reshape(-1, 18)
        codes = (blocks[:, 2:, None] >> np.arange(0, 8, 2) & 3).reshape(-1, 64)
        return (blocks[:, :2].copy().view("<f2") * (codes - 1).astype(np.float32)).reshape(*data.shape[:-1], -1)
    with np.errstate(over="ignore"):
        return gguf.quants.dequantize(data, Type[kind]).astype(np.float32)


def _random_bytes(random, shape, kind):
    columns, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    return random.randint(0, 256, (shape[0] * shape[1] // columns, size), np.uint8)


def _set_halves(blocks, at, values):
    if at == _IN_NIBBLES:
        nibbles = values.astype("<f2").view("<u2")[:, None] >> np.arange(0, 16, 4) & 15
        blocks[:, at::2] = blocks[:, at::2] & 15 | nibbles << 4
    else:
        blocks[:, at : at + 2] = values.astype("<f2")[:, None].view(np.uint8)


def any_blocks(random, like, kind):
    """Random bytes, with any finite scale at all."""
    blocks = _random_bytes(random, like.shape, kind)
    for at in _SCALES[kind]:
        halves = random.randint(0, 1 << 16, len(blocks), np.uint16).view("<f2")
        _set_halves(blocks, at, np.where(np.isfinite(halves), halves, 0))
    return blocks.reshape(len(like), -1)


def sane_blocks(random, like, kind):
    """Random codes, with scales of either sign that give about the spread of `like`."""
    blocks = _random_bytes(random, like.shape, kind)
    scales = random.uniform(0.5, 1.5, len(blocks)) * random.choice([-1, 1], len(blocks))

    def scaled_by(factor):
        for at, ratio in _SCALES[kind].items():
            _set_halves(blocks, at, factor * ratio * scales)
        if kind == "MXFP4":
            blocks[:, 0] = np.rint(128 + np.log2(factor * np.abs(scales)))
        if kind == "NVFP4":
            blocks[:, :4] = gguf.quants.NVFP4.fp32_to_ue4m3(factor * np.abs(scales)[:, None] * [1, 0.8, 1.3, 0.6])
        return blocks.reshape(len(like), -1)

    return scaled_by(like.std() / unpack(scaled_by(1), kind).std())


def gguf_name(model, name):
    return gguf.get_tensor_name_map(_ARCHITECTURES[model.family], LAYERS).get_name(name, (".weight", ".bias"))


def _is_paired(model, name):
    return model.family == "llama" and re.search(r"\.[qk]_proj\.", name)


def _regroup_rows(rows, *shape):
    return rows.reshape(-1, *shape, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def describe(writer, model):
    config = model.config()
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(model.hidden)
    writer.add_feed_forward_length(model.intermediate)
    writer.add_block_count(LAYERS)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_key_length(model.head_dim)
    writer.add_value_length(model.head_dim)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(model.theta)


def add_tensor_scales(writer, name, scales):
    """What llama.cpp's converter writes beside an NVFP4 tensor. Returns the scales."""
    scales = np.array(scales, np.float32)
    writer.add_tensor(name.replace(".weight", ".scale"), scales)
    writer.add_tensor(name.replace(".weight", ".input_scale"), np.full_like(scales, 7))
    return scales


def random_experts(gate_up, down, unpacked=False):
    """An `add_experts` for write_mixture_gguf(): random blocks of those types, or the same weights as float32."""
    random = np.random.RandomState(0)

    def add(writer, name, like):
        kind = down if "down" in name else gate_up
        data = sane_blocks(random, like.reshape(-1, like.shape[-1]), kind).reshape(*like.shape[:2], -1)
        scales = random.uniform(0.3, 1.7, len(like)) if kind == "NVFP4" else np.ones(len(like))
        if unpacked:
            writer.add_tensor(name, unpack(data, kind) * scales.astype(np.float32)[:, None, None])
            return
        writer.add_tensor(name, data, raw_dtype=Type[kind])
        if kind == "NVFP4":
            add_tensor_scales(writer, name, scales)

    return add


def write_gguf(path, model, types, blocks=sane_blocks, tensors_per_part=0, edit=lambda writer: None):
    """Writes a RandomModel, and returns its weights as float32 under Hugging Face's names.

    `types` maps a pattern to the type of the matrices whose names hold it. The first that fits wins.
    """
    random = np.random.RandomState(0)
    writer = gguf.GGUFWriter(path, model.family, split_max_tensors=tensors_per_part)
    describe(writer, model)
    weights = {}
    for name, tensor in model.tensors().items():
        kind = next(kind for pattern, kind in types.items() if re.search(pattern, name)) if tensor.ndim == 2 else "F32"
        data = gguf.quants.quantize(tensor, Type[kind]) if kind in FLOAT_TYPES else blocks(random, tensor, kind)
        weights[name] = unpack(data, kind)
        if kind == "NVFP4" and re.search("[qv]_proj|down_proj", name):  # the tensor's scale is optional
            weights[name] *= add_tensor_scales(writer, gguf_name(model, name), [random.choice([0.5, 2])])
        if _is_paired(model, name):
            data = _regroup_rows(data, 2, model.head_dim // 2)
        writer.add_tensor(gguf_name(model, name), data, raw_dtype=Type[kind])
    edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return weights


def read_gguf(paths, model):
    """The weights in the files of a RandomModel, as float32 under Hugging Face's names."""
    stored = {tensor.name: tensor for path in paths for tensor in gguf.GGUFReader(path).tensors}
    weights = {}
    for name in model.tensors():
        tensor = stored[gguf_name(model, name)]
        weights[name] = unpack(tensor.data, tensor.tensor_type.name)
        if _is_paired(model, name):
            weights[name] = _regroup_rows(weights[name], model.head_dim // 2, 2)
    return weights
