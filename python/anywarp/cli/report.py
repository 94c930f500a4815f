"""`anywarp doctor --report`: a file with all that we need to fix or tune a card that we do not have."""

import contextlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._engine import Model, model_options, precompile
from ..errors import Error
from . import console
from .anonymous import Anonymizer, variable_value

_MAX_LOG_LINES = 400
_PROMPT_TOKENS = 512
_LAYERS = 4
# Widths of random models, largest first: those of a 7B model, of a 0.6B one, and of a toy. Each with the float
# operations a second and the memory that it needs to be measured in a few seconds.
_WIDTHS = [((3584, 18944, 28, 4, 32768), 2e12, 6 << 30), ((1024, 3072, 8, 4, 8192), 2e11, 1 << 30)]
_TOY_WIDTHS = (256, 512, 2, 1, 1024)
_WIDTH_KEYS = ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "vocab_size")
# The type, the quantisation and the number of sequences of each run.
_RUNS = [("bfloat16", None, 1), ("float16", None, 1), ("float16", "Q4_K_M", 1), ("float16", None, 32)]


class Report(logging.Handler):
    """It is saved at every change, so it tells how far things went even if a card takes the process down."""

    def __init__(self, path: Path, found: Mapping[str, Any], model: str | None) -> None:
        super().__init__()
        self._path = path
        variables = {name: variable_value(name, value) for name, value in found["variables"].items()}
        self._content = {**found, "variables": variables, "reports": [], "log": [], "finished": False}
        paths = [found["library"], model, os.environ.get("XDG_CACHE_HOME")]
        paths += [part for value in found["variables"].values() for part in value.split(":")]
        paths += os.environ.get("PATH", "").split(":")
        for device in found["devices"]:
            paths += [device.get("driver"), device.get("blas"), *device.get("compilers", ())]
        self._anonymizer = Anonymizer(filter(None, paths))
        self.save()

    def save(self) -> None:
        self._path.write_text(json.dumps(self._anonymizer.clean(self._content), indent=1) + "\n")

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if len(self._content["log"]) < _MAX_LOG_LINES and not message.startswith("Compiled "):
            self._content["log"].append(message)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Collects the library's messages of every level, which hold a compiler's errors. The terminal gets no more."""
        logger = logging.getLogger("anywarp")
        shown, others = logger.getEffectiveLevel(), {handler: handler.level for handler in logger.handlers}
        for handler in others:
            handler.setLevel(logging.NOTSET if os.environ.get("ANYWARP_LOG") else shown)
        logger.setLevel(logging.DEBUG)
        logger.addHandler(self)
        try:
            yield
            self._content["finished"] = True
        finally:
            logger.removeHandler(self)
            logger.setLevel(shown)
            for handler, level in others.items():
                handler.setLevel(level)
            self.save()

    def add(self, checked: dict[str, Any], threads: int | None) -> None:
        """Takes the checks of a device, and adds its benchmark to them. A simulator's speed means nothing."""
        self._content["reports"].append(checked)
        self.save()
        device = next((entry for entry in self._content["devices"] if entry["id"] == checked["device"]), None)
        if device is None or "problem" in checked:
            return
        benchmark = checked["benchmark"] = {}
        with tempfile.TemporaryDirectory() as folder:
            for _ in _measure(benchmark, device, Path(folder) / "config.json", threads):
                self.save()


def _or_problem(measure: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    try:
        return measure(*arguments)
    except Error as error:
        return {"problem": str(error)}


def _matmul_speed(device: str, dtype: str) -> dict[str, Any]:
    """The square product that the device does best, with its BLAS if it has one: the ceiling of prefill."""
    import anywarp

    with anywarp.Device(device) as opened:
        for side in (256, 512, 1024, 2048, 4096, 8192):
            matrix = anywarp.random.randn(side, side).astype(dtype)
            seconds = []
            for _ in range(4):  # the first one compiles
                opened.synchronize()
                start = time.perf_counter()
                matrix @ matrix.T
                opened.synchronize()
                seconds.append(time.perf_counter() - start)
            if min(seconds) > 0.02:
                break
        del matrix
        opened.empty_cache()
    return {"side": side, "flops": 2 * side**3 / min(seconds)}


def _model_speed(config: Path, device: str, threads: int | None, run: tuple[str, str | None, int]) -> dict[str, Any]:
    dtype, quantize, batch = run
    options = model_options(
        device, dtype, threads, max_model_len=_PROMPT_TOKENS + 1, max_num_seqs=batch, quantize=quantize
    )
    options.random_weights = True
    sizes = {"prompt_tokens": _PROMPT_TOKENS * (batch == 1), "decode_steps": 32, "batch": batch, "repetitions": 3}
    with console.progress_bar("Measuring") as progress, contextlib.closing(Model(config, options, progress)) as model:
        return model.bench({"temperature": 0}, progress, **sizes)


def _kernels(config: Path, device: Mapping[str, Any]) -> dict[str, Any]:
    architecture = f"{device['id'].split(':')[0]}:{device['architecture']}"
    return precompile(config, architecture, model_options("auto", "float16"), None)


def _measure(results: dict[str, Any], device: Mapping[str, Any], config: Path, threads: int | None) -> Iterator[None]:
    """Fills `results`, and yields after each step."""
    name = device["id"]
    results["matmul"] = {dtype: _or_problem(_matmul_speed, name, dtype) for dtype in ("float32", "float16", "bfloat16")}
    yield
    flops = results["matmul"]["float16"].get("flops", 0)
    fitting = (widths for widths, speed, memory in _WIDTHS if flops >= speed and device["memory_bytes"] >= memory)
    hidden, intermediate, heads, kv_heads, _ = widths = next(fitting, _TOY_WIDTHS)
    results["model"] = dict(zip(_WIDTH_KEYS, widths, strict=True), model_type="llama", num_hidden_layers=_LAYERS)
    config.write_text(json.dumps(results["model"]))
    flops_per_token = 2 * _LAYERS * hidden * (2 * hidden + 2 * hidden * kv_heads // heads + 3 * intermediate)
    results["runs"] = []
    for run in _RUNS:
        dtype, quantize, batch = run
        found = _or_problem(_model_speed, config, name, threads, run)
        found |= {"dtype": dtype, "quantization": quantize, "batch": batch}
        if found.get("prefill_tokens_per_s") and (peak := results["matmul"][dtype].get("flops")):
            found["share_of_matmul"] = found["prefill_tokens_per_s"] * flops_per_token / peak
        if found.get("read_bytes_per_s") and batch == 1:
            read = found["decode_tokens_per_s"] * found["bytes_per_token"]
            found["share_of_bandwidth"] = read / found["read_bytes_per_s"]
        results["runs"].append(found)
        yield
    if device["kind"] == "gpu":
        results["kernels"] = _or_problem(_kernels, config, device)
        yield


def summary(benchmark: Mapping[str, Any]) -> Iterator[str]:
    for dtype, found in benchmark["matmul"].items():
        yield f"Matrix product, {dtype}: " + (found.get("problem") or f"{found['flops'] / 1e12:,.2f} TFLOP/s")
    for run in benchmark["runs"]:
        parts = [run["problem"]] if "problem" in run else [f"decode {run['decode_tokens_per_s']:,.0f} tokens/s"]
        if "share_of_bandwidth" in run:
            parts.append(f"at {run['share_of_bandwidth']:.0%} of the bandwidth")
        if "share_of_matmul" in run:
            parts.append(f"prefill at {run['share_of_matmul']:.0%} of the matrix product")
        yield f"A random model, {run['quantization'] or run['dtype']}, batch {run['batch']}: {', '.join(parts)}"
