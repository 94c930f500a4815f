"""GPTQ, AWQ, FP8 and compressed-tensors folders of random codes.

Each format draws codes, scales and zero points, works out the weights from those, and only then packs them as its tool
does. Arrays of uint16 stand for BF16, and arrays of uint8 for F8_E4M3.
"""

import json
import re
import struct
from dataclasses import dataclass

import numpy as np

TYPES = {"<f4": "F32", "<f2": "F16", "<u2": "BF16", "|u1": "F8_E4M3", "<i4": "I32", "<i8": "I64", "|i1": "I8"}


def safetensors_bytes(tensors):
    header, data = {}, bytearray()
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": TYPES[tensor.dtype.str], "shape": tensor.shape, "data_offsets": offsets}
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


def _compressed_tensors(layout, weights):
    group = {"targets": ["Linear"], "weights": weights}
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
        weights = values * scales.repeat(block[0], 0).repeat(block[1], 1)[:rows, :cols]
        if self.scales == "tensor":
            stored = stored.reshape((1,) if self.compressed_tensors else ())
        name = "weight_scale" if self.compressed_tensors or isinstance(self.scales, str) else "weight_scale_inv"
        return {"weight": codes, name: stored, "input_scale": np.array(0.25, np.float32)}, weights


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
