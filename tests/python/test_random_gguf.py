"""bench/random_gguf.py writes files that load, with weights of the size that it promises."""

import json
import runpy
from pathlib import Path

import pytest

import anywarp
from support.quantized_gguf import unpack
from support.random_models import RandomModel

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "random_gguf.py"))
CONFIG = RandomModel("llama", 256, 320, 2, 1, 128, 64, 3).config()  # its down projection needs a type with short blocks


@pytest.mark.parametrize("name", [name for name in SCRIPT["TYPE_NAMES"] if "Q" in name or "FP4" in name])
def test_each_quantised_type(tmp_path, monkeypatch, name):
    monkeypatch.setitem(SCRIPT["main"].__globals__, "POOL_BYTES", 1 << 15)
    (tmp_path / "shape.json").write_text(json.dumps(CONFIG | {"rope_theta": 1e4}))
    SCRIPT["main"](tmp_path / "shape.json", name, tmp_path / "m.gguf")
    kind = name.replace("K_M", "K")
    with anywarp.LLM(tmp_path / "m.gguf", "cpu", threads=1) as llm:
        assert llm.info["quantization"] == kind
    values = unpack(SCRIPT["block_pool"](SCRIPT["Type"][kind]), kind)
    assert abs(values.mean()) < 0.002
    assert 0.015 < values.std() < 0.025
