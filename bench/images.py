"""The time that a vision tower takes for one image of each size, and the arithmetic that it reaches.

    python bench/images.py bench/shapes/Qwen3-VL-8B.json --device gpu

A prompt is timed with a new image, and then with the same image behind another first token. The second time the tower
does not run and no prefix is reused, so the difference is the tower's.
"""

import argparse
import json
import math
import os
import statistics
import time
from pathlib import Path
from typing import Any

from anywarp._engine import Model, model_options
from anywarp.images.tiles import Tile


def operations(tower: dict[str, Any], patches: int) -> int:
    """Of the layers: their products, and their attention."""
    width: int = tower["hidden_size"]
    weights = 4 * width**2 + 2 * width * tower["intermediate_size"]
    return int(tower["depth"] * (2 * weights * patches + 4 * width * patches**2))


def seconds(model: Model, first_token: int, tile: Tile, tokens: int) -> float:
    prompt = [first_token, *[model.info["vision"]["image_token_id"]] * tokens, 0]
    start = time.perf_counter()
    model.submit(prompt, {"max_tokens": 1}, [tile]).read()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", type=Path, help="a config.json of Qwen3-VL or Qwen3.5; the weights are random")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tokens", type=int, nargs="+", default=[256, 1024, 4096], help="square numbers")
    parser.add_argument("--repetitions", type=int, default=5)
    given = parser.parse_args()

    most = max(given.tokens)
    options = model_options(given.device, max_image_tokens=most, max_model_len=most + 64, max_num_seqs=1)
    options.random_weights = True
    model = Model(given.shape, options)
    tower = json.loads(given.shape.read_text())["vision_config"]
    print(f"{model.info['device_name']}\ntokens  tower ms  TFLOP/s  text model ms")
    for tokens in given.tokens:
        side = math.isqrt(tokens) * model.info["vision"]["token_side"]
        pixels, runs = os.urandom(3 * side * side), []
        for _ in range(given.repetitions + 1):  # the first warms up
            tile = Tile(pixels, side, side, os.urandom(32), 1)
            runs.append((seconds(model, 1, tile, tokens), seconds(model, 2, tile, tokens)))
        own = statistics.median(new - known for new, known in runs[1:])
        text = statistics.median(known for _, known in runs[1:])
        rate = operations(tower, (side // tower["patch_size"]) ** 2) / own / 1e12
        print(f"{tokens:6}  {own * 1e3:8.1f}  {rate:7.2f}  {text * 1e3:13.1f}")


if __name__ == "__main__":
    main()
