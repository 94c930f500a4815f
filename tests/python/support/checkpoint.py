"""Hugging Face model folders, read and written with NumPy alone, which has no bfloat16."""

import json
import struct
from pathlib import Path

import numpy as np


def round_to_16_bits(values):
    """The nearest float32 values that both bfloat16 and float16 hold exactly."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    rounded = ((bits + 0x8000) & 0xFFFF0000).view(np.float32)
    assert np.abs(rounded).max() < 65504
    return np.where(np.abs(rounded) < 2.0**-14, np.float32(0), rounded)


def _encode(tensor, storage):
    if storage == "BF16":
        return (tensor.view(np.uint32) >> 16).astype("<u2").tobytes()
    return tensor.astype({"F32": "<f4", "F16": "<f2"}[storage]).tobytes()


def _write_safetensors(path, tensors, storage):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, tensor in tensors.items():
        start = len(data)
        data += _encode(tensor, storage)
        header[name] = {"dtype": storage, "shape": tensor.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_checkpoint(folder, config, tensors, storage="BF16", shards=1):
    """Writes float32 `tensors` as `storage`, dealt out in turn so that every layer spans the shards."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    if shards == 1:
        _write_safetensors(folder / "model.safetensors", tensors, storage)
        return folder
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    weight_map = {name: files[i % shards] for i, name in enumerate(tensors)}
    for file in files:
        _write_safetensors(folder / file, {n: t for n, t in tensors.items() if weight_map[n] == file}, storage)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return folder


def read_bfloat16(path, names):
    """The named tensors of a BF16 safetensors file, as float32; `names` is a predicate."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + struct.unpack("<Q", data[:8])[0]
    tensors = {}
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__" and names(name):
            assert entry["dtype"] == "BF16"
            begin, end = entry["data_offsets"]
            halves = np.asarray(data[start + begin : start + end]).view("<u2")
            tensors[name] = (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    return tensors
