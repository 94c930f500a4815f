"""Quantised safetensors folders of random codes.

Each format draws codes, scales and zero points, works out the weights from those, and only then packs them as its tool
does. Arrays of uint16 stand for BF16, and arrays of uint8 for F8_E4M3; typed() gives bytes another type.
"""

import json
import re
import struct
from dataclasses import dataclass, replace

import numpy as np

TYPES = {"<f4": "F32", "<f2": "F16", "<u2": "BF16", "|u1": "F8_E4M3", "<i4": "I32", "<i8": "I64", "|i1": "I8"}


def typed(codes, kind):
    return np.ascontiguousarray(codes, np.uint8).view([(kind, np.uint8)])


def type_of(tensor):
    return tensor.dtype.names[0] if tensor.dtype.names else TYPES[tensor.dtype.str]


def safetensors_bytes(tensors):
    header, data = {}, bytearray()
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": type_of(tensor), "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def _stored(values, storage):
    """The array to store, and the float32 values that it holds."""
    values = np.asarray(values, np.float32)
    if storage == "BF16":
        halves = np.asarray(values.view(np.uint32) >> 16, np.uint16)
        return halves, np.asarray(halves.astype(np.uint32) << 16).view(np.float32)
    stored = values.astype({"F32": np.float32, "F16": np.float16}[storage])
    return stored, stored.astype(np.float32)


def _pack(codes, bits, order=None):
    """Packs each row into int32s, lowest bits first. Place i of a word takes the word's code `order[i]`."""
    per_word = 32 // bits
    padded = np.pad(codes, [(0, 0), (0, -codes.shape[1] % per_word)]).reshape(len(codes), -1, per_word)
    placed = padded[..., order or slice(None)].astype(np.uint32) << np.arange(0, 32, bits, dtype=np.uint32)
    return placed.sum(-1, dtype=np.uint32).view(np.int32)


def _spread(scales, block, shape):
    return scales.repeat(block[0], 0).repeat(block[1], 1)[: shape[0], : shape[1]]


def e4m3_values():
    """The value of each code, from the format's definition."""
    codes = np.arange(256)
    exponent, fraction = codes >> 3 & 15, (codes & 7) / 8
    magnitude = np.where(exponent == 0, fraction * 2.0**-6, (1 + fraction) * 2.0 ** (exponent - 7))
    return np.where(codes & 127 == 127, np.nan, np.where(codes < 128, magnitude, -magnitude)).astype(np.float32)


@dataclass(frozen=True)
class _Integers:
    bits: int = 4
    group: int = 128  # -1 for whole rows
    symmetric: bool = False
    order: str | None = None  # of columns: "shared" by matrices of a width, each one's "own", or in "uneven" groups
    storage: str = "F16"  # of scales

    def draw(self, random, like):
        """Codes [rows, cols], zero points and stored scales [rows, groups], groups [cols], weights [rows, cols]."""
        rows, cols = like.shape
        group_of = np.arange(cols) // (cols if self.group == -1 else self.group)
        shape = (rows, group_of[-1] + 1)
        if self.order == "uneven":
            group_of = random.randint(0, shape[1], cols)
        elif self.order:
            group_of = (random if self.order == "own" else np.random.RandomState(cols)).permutation(group_of)
        levels = 2**self.bits
        codes = random.randint(0, levels, (rows, cols))
        # Near the middle, as in trained weights, with a few at either end of the range.
        zeros = levels // 2 + random.randint(-levels // 8, levels // 8, shape)
        zeros = np.where(random.rand(*shape) < 0.04, random.choice([0, levels - 1], shape), zeros)
        if self.symmetric:
            zeros[:] = levels // 2
        stored, scales = _stored(random.uniform(0.5, 1.5, shape) * like.std() * 3 / levels, self.storage)
        weights = (codes - zeros[:, group_of]).astype(np.float32) * scales[:, group_of]
        return codes, zeros, stored, group_of.astype(np.int32), weights


@dataclass(frozen=True)
class Gptq(_Integers):
    checkpoint_format: str = "gptq"
    has_g_idx: bool = True

    def settings(self):
        sizes = {"bits": self.bits, "group_size": self.group, "sym": self.symmetric, "desc_act": bool(self.order)}
        return {"quant_method": "gptq", "checkpoint_format": self.checkpoint_format, **sizes}

    def tensors(self, random, like):
        codes, zeros, scales, group_of, weights = self.draw(random, like)
        if self.checkpoint_format == "gptq":
            zeros = (zeros - 1) % 2**self.bits
        parts = {"qweight": _pack(codes, self.bits).T, "qzeros": _pack(zeros.T, self.bits), "scales": scales.T}
        return parts | ({"g_idx": group_of} if self.has_g_idx else {}), weights


@dataclass(frozen=True)
class Awq(_Integers):
    def settings(self):
        return {"quant_method": "awq", "bits": 4, "group_size": self.group, "version": "gemm", "zero_point": True}

    def tensors(self, random, like):
        codes, zeros, scales, _, weights = self.draw(random, like)
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        return {"qweight": _pack(codes.T, 4, order), "qzeros": _pack(zeros.T, 4, order), "scales": scales.T}, weights


def _compressed_tensors(layout, weights, activations=None):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": activations}
    common = {"quant_method": "compressed-tensors", "quantization_status": "compressed", "ignore": ["lm_head"]}
    return {**common, "format": layout, "config_groups": {"group_0": group}}


@dataclass(frozen=True)
class PackQuantized(_Integers):
    storage: str = "BF16"

    def settings(self):
        weights = {"type": "int", "num_bits": self.bits, "symmetric": self.symmetric, "group_size": self.group}
        weights |= {"strategy": "channel" if self.group == -1 else "group", "actorder": self.order and "group"}
        return _compressed_tensors("pack-quantized", weights)

    def tensors(self, random, like):
        codes, zeros, scales, group_of, weights = self.draw(random, like)
        parts = {"weight_packed": _pack(codes, self.bits), "weight_scale": scales, "weight_shape": np.array(like.shape)}
        if not self.symmetric:
            parts["weight_zero_point"] = _pack(zeros.T, self.bits).T
        if self.order:
            parts["weight_g_idx"] = group_of
        return parts, weights


@dataclass(frozen=True)
class Fp8:
    scales: str | tuple[int, int] = "tensor"  # or "channel", or a block's rows and columns
    compressed_tensors: bool = False
    storage: str = "F32"

    def settings(self):
        block = None if isinstance(self.scales, str) else list(self.scales)
        if not self.compressed_tensors:
            return {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "static", "weight_block_size": block}
        weights = {"type": "float", "num_bits": 8, "strategy": "block" if block else self.scales}
        return _compressed_tensors("float-quantized", weights | {"block_structure": block})

    def tensors(self, random, like):
        rows, cols = like.shape
        block = {"tensor": (rows, cols), "channel": (1, cols)}.get(self.scales, self.scales)
        codes = (random.randint(0, 127, like.shape) + 128 * random.randint(0, 2, like.shape)).astype(np.uint8)
        values = e4m3_values()[codes]
        shape = (-(-rows // block[0]), -(-cols // block[1]))
        stored, scales = _stored(random.uniform(0.6, 1.4, shape) * like.std() / values.std(), self.storage)
        weights = values * _spread(scales, block, like.shape)
        if self.scales == "tensor":
            stored = stored.reshape((1,) if self.compressed_tensors else ())
        name = "weight_scale" if self.compressed_tensors or isinstance(self.scales, str) else "weight_scale_inv"
        return {"weight": codes, name: stored, "input_scale": np.array(0.25, np.float32)}, weights


@dataclass(frozen=True)
class IntQuantized(_Integers):
    """compressed-tensors' W8A8 and W4A8: a code to a byte. A `group` of 0 is one scale for the tensor."""

    bits: int = 8
    group: int = -1
    symmetric: bool = True
    storage: str = "BF16"

    def settings(self):
        strategy = {0: "tensor", -1: "channel"}.get(self.group, "group")
        weights = {"type": "int", "num_bits": self.bits, "symmetric": self.symmetric, "strategy": strategy}
        activations = {"type": "int", "num_bits": 8, "symmetric": True, "strategy": "token", "dynamic": True}
        return _compressed_tensors("int-quantized", weights | {"group_size": self.group or None}, activations)

    def tensors(self, random, like):
        drawer = replace(self, group=self.group or -1)
        codes, zeros, scales, _, weights = drawer.draw(random, like if self.group else like.reshape(1, -1))
        middle, shape = 2 ** (self.bits - 1), scales.shape if self.group else 1
        parts = {"weight": (codes - middle).astype(np.int8).reshape(like.shape), "weight_scale": scales.reshape(shape)}
        if not self.symmetric:
            parts["weight_zero_point"] = (zeros - middle).astype(np.int8).reshape(shape)
        static = {"input_scale": np.ones(1, np.float32), "input_zero_point": np.ones(1, np.int8)}
        return parts | static, weights.reshape(like.shape)


@dataclass(frozen=True)
class Int8:
    """Symmetric, as the tools other than compressed-tensors write it."""

    method: str = "w8a8_int8"
    block: tuple[int, int] | None = None
    group = -1

    def settings(self):
        return {"quant_method": self.method, "weight_block_size": self.block}

    def tensors(self, random, like):
        block = self.block or (1, like.shape[1])
        codes = random.randint(-128, 128, like.shape).astype(np.int8)
        shape = -(-np.array(like.shape) // block)
        scales = (random.uniform(0.6, 1.4, shape) * like.std() / 74).astype(np.float32)
        name = "weight_scale_inv" if self.block else "weight_scale"
        return {"weight": codes, name: scales}, codes * _spread(scales, block, like.shape)


@dataclass(frozen=True)
class SlimQuant:
    """Hygon's experts of 4 bits."""

    group = -1

    def settings(self):
        return {"quant_method": "slimquant_w4a8", "mixed_precision": {"experts": {"format": "pack-int4-nibble"}}}

    def tensors(self, random, like):
        codes = random.randint(-7, 9, like.shape).astype(np.int8)
        codes[codes == 8] = -8 * (random.rand((codes == 8).sum()) < 0.1)
        steps = (random.uniform(0.6, 1.4, (len(like), 1)) * like.std() / 4.3).astype(np.float32)
        return {"weight": codes[:, ::2] << 4 | codes[:, 1::2] & 15, "weight_scale": steps / 16}, codes * steps


def _draw_e2m1(random, shape):
    """Pairs of codes, and their values."""
    codes = random.randint(0, 16, shape)
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)[codes & 7] * np.where(codes < 8, 1, -1)
    return codes[:, ::2] | codes[:, 1::2] << 4, values.astype(np.float32)


def _draw_e8m0(random, shape, typical):
    exponents = round(np.log2(typical)) + random.randint(-1, 2, shape)
    return exponents + 127, np.exp2(exponents).astype(np.float32)


@dataclass(frozen=True)
class Nvfp4:
    tool: str = "modelopt"  # or "compressed-tensors"
    group = 32  # as far as packing goes

    def settings(self):
        if self.tool == "modelopt":
            return {"quant_method": "modelopt", "quant_algo": "NVFP4", "exclude_modules": ["lm_head"]}
        weights = {"type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 16}
        return _compressed_tensors("nvfp4-pack-quantized", weights)

    def tensors(self, random, like):
        pairs, values = _draw_e2m1(random, like.shape)
        scales = random.randint(110, 127, (len(like), like.shape[1] // 16)).astype(np.uint8)
        scales.flat[:3] = 0, 1, 8  # zero, a subnormal and the least normal
        of_tensor = np.float32(random.uniform(0.6, 1.4) * like.std() / 800)
        if self.tool == "modelopt":
            parts = {
                "weight": typed(pairs, "U8"),
                "weight_scale_2": np.array(of_tensor),
                "input_scale": np.ones((), "f"),
            }
        else:
            divisor = np.array([1 / of_tensor], np.float32)
            parts = {"weight_packed": typed(pairs, "U8"), "weight_global_scale": divisor, "input_global_scale": divisor}
            of_tensor = np.float32(1) / divisor[0]
        return parts | {"weight_scale": scales}, values * _spread(
            e4m3_values()[scales] * of_tensor, (1, 16), like.shape
        )


@dataclass(frozen=True)
class Mxfp4:
    tool: str = "compressed-tensors"  # or "modelopt", "deepseek", or for stacked experts "gpt-oss"
    group = 32

    def settings(self):
        weights = {"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32}
        return {
            "compressed-tensors": _compressed_tensors("mxfp4-pack-quantized", weights),
            "modelopt": {"quant_algo": "MXFP4"},
            "deepseek": ScaledByPowers().settings(),
            "gpt-oss": {"quant_method": "mxfp4"},
        }[self.tool]

    def tensors(self, random, like):
        pairs, values = _draw_e2m1(random, like.shape)
        exponents, scales = _draw_e8m0(random, (len(like), like.shape[1] // 32), like.std() / 4)
        parts = {
            "compressed-tensors": {"weight_packed": typed(pairs, "U8"), "weight_scale": typed(exponents, "U8")},
            "modelopt": {"weight": typed(pairs, "U8"), "weight_scale": typed(exponents, "U8")},
            "deepseek": {"weight": typed(pairs, "I8"), "scale": typed(exponents, "F8_E8M0")},
            "gpt-oss": {"blocks": typed(pairs.reshape(len(like), -1, 16), "U8"), "scales": typed(exponents, "U8")},
        }
        return parts[self.tool], values * _spread(scales, (1, 32), like.shape)


@dataclass(frozen=True)
class ScaledByPowers(Fp8):
    """FP8 with e8m0 scales: DeepSeek-V4's blocks, or compressed-tensors' MXFP8."""

    scales: tuple[int, int] = (128, 128)

    def settings(self):
        if not self.compressed_tensors:
            return super().settings() | {"scale_fmt": "ue8m0"}
        weights = {"type": "float", "num_bits": 8, "strategy": "group", "group_size": 32}
        return _compressed_tensors("mxfp8-quantized", weights)

    def tensors(self, random, like):
        codes = super().tensors(random, like)[0]["weight"]
        values = e4m3_values()[codes]
        exponents, scales = _draw_e8m0(random, -(-np.array(like.shape) // self.scales), like.std() / values.std())
        name, kind = ("weight_scale", "U8") if self.compressed_tensors else ("scale", "F8_E8M0")
        return {"weight": codes, name: typed(exponents, kind)}, values * _spread(scales, self.scales, like.shape)


def with_stacked_experts(tensors, spell):
    """Each part of a layer's experts as one tensor, named `spell(stack, part)`. Only MXFP4 blocks mix gate and up."""
    kept, members = {}, {}
    for name, tensor in tensors.items():
        if found := re.fullmatch(r"(.*\.experts)\.\d+\.(\w+)_proj\.(\w+)", name):
            members.setdefault(found.groups(), []).append(tensor)
        else:
            kept[name] = tensor
    for (at, matrix, part), each in members.items():
        if matrix == "down":
            kept[spell(f"{at}.down_proj", part)] = np.stack(each)
        elif matrix == "gate" and part != "input_scale":
            both = np.stack(
                [np.stack(each), np.stack(members[at, "up", part])], 2 if part in ("blocks", "scales") else 1
            )
            kept[spell(f"{at}.gate_up_proj", part)] = both.reshape(len(each), -1, *both.shape[3:])
    return kept


def quantize(model, formats):
    """A RandomModel's config, tensors to store, and weights as float32.

    `formats` maps a pattern to the format of the matrices whose names hold it. The first that fits wins, and a matrix
    that none fits stays dense. The config has the first format's settings.
    """
    random = np.random.RandomState(0)
    tensors, weights = {}, {}
    for name, tensor in model.tensors().items():
        chosen = next((chosen for pattern, chosen in formats.items() if re.search(pattern, name)), None)
        if chosen and tensor.ndim == 2:
            parts, weights[name] = chosen.tensors(random, tensor)
            tensors |= {name.removesuffix("weight") + part: array for part, array in parts.items()}
        else:
            tensors[name], weights[name] = _stored(tensor, model.storage)
    first = next(iter(formats.values()))
    settings = first and first.settings()
    if settings and "config_groups" in settings:
        groups = (chosen.settings()["config_groups"]["group_0"] for chosen in formats.values())
        settings["config_groups"] = {f"group_{i}": group for i, group in enumerate(groups)}
    return model.config() | {"quantization_config": settings}, tensors, weights


def write_folder(folder, config, tensors, shards=1):
    """Deals the tensors out in turn, so that the parts of a matrix lie in different shards."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    for shard in range(shards):
        name = f"model-{shard + 1:05}-of-{shards:05}" if shards > 1 else "model"
        (folder / f"{name}.safetensors").write_bytes(safetensors_bytes(dict(list(tensors.items())[shard::shards])))
    return folder
