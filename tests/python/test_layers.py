"""The layering check notices what it is there for."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_layers.py"


@pytest.mark.parametrize(
    ("path", "line", "sound"),
    [
        ("ops/x.cpp", '#include "tensor/tensor.h"', True),
        ("ops/x.cpp", '#include "engine/engine.h"', False),
        ("ops/x.cpp", '#include "../engine/engine.h"', False),
        ("core/x.h", '#include "anywarp/anywarp.h"', False),
        ("kernels/gpu/x.h", 'asm("nop");', False),
        ("kernels/gpu/prelude/x.h", 'asm("nop");', True),
        ("kernels/gpu/user/x.h", "#ifdef __CUDA_ARCH__", False),
        ("engine/x.cpp", 'if (vendor == "hygon") stop();', False),
        ("ops/x.cpp", 'if (architecture.starts_with("gfx9")) stop();', False),
        ("device/gpu/x.cpp", 'find("cuMemAlloc");', False),
        ("device/vendors/x.cpp", 'find("cuMemAlloc");', True),
        ("device/gpu/x.cpp", 'fail("Use a name such as gfx942.");', True),
        ("runtime/x.cpp", '#include "engine/engine.h"', False),
        ("models/layers/x.cpp", '#include "ops/transfer/collectives.h"', False),
        ("formats/x.cpp", 'if (type == "chatglm") swap();', False),
        ("models/config/x.cpp", "if (is_qwen3_5(model)) return;", False),
        ("engine/x.cpp", 'if (type == "llama") return;', False),
        ("models/families/x.cpp", 'if (type == "llama") return;', True),
        ("formats/x.cpp", 'fail("llama.cpp cannot read llama3 scaling.");', True),
    ],
)
def test_a_planted_line(tmp_path, path, line, sound):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(line)
    result = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert (result.returncode == 0, f"src/{path}:1" not in result.stdout) == (sound, sound)
