"""`anywarp compile`."""

import json
from typing import Annotated

from typer import Option

from .._engine import model_options, precompile
from ..hub import resolve
from . import console
from .flags import Dtype, DtypeFlag, Hub, HubFlag, JsonFlag, ModelArgument, QuantizeFlag


def compile(
    model: ModelArgument,
    *,
    arch: Annotated[str, Option("--arch", metavar="ARCH", help="Such as sm_90, gfx942, hygon:gfx906 or xcore1000.")],
    dtype: DtypeFlag = Dtype.auto,
    quantize: QuantizeFlag = None,
    hub: HubFlag = Hub.huggingface,
    as_json: JsonFlag = False,
) -> None:
    """Compile a model's kernels into the cache. Needs only its config and the vendor's compiler, and no card."""
    options = model_options("auto", dtype.value, quantize=quantize.value if quantize else None)
    path = resolve(model, hub.value, config_only=True)
    with console.progress_bar("Compiling") as progress:
        result = precompile(path, arch, options, progress)
    if as_json:
        print(json.dumps(result), flush=True)
        return
    kernels = result["kernels"]
    print(f"{'Kernel':23}{'Decode':8}{'Threads':>7}{'Registers':>11}{'Spilled':>9}{'Shared':>8}  Constants")
    for kernel in kernels:
        registers, spilled = ("?" if kernel[key] is None else kernel[key] for key in ("registers", "spill_bytes"))
        print(
            f"{kernel['name']:23}{'yes' if kernel['decode'] else '':8}{kernel['threads']:7}{registers:>11}"
            f"{spilled:>9}{kernel['shared_bytes']:8}  {kernel['constants']}"
        )
    console.note(
        f"{len(kernels)} kernels for {result['vendor']} {result['architecture']} are in the cache; "
        f"{result['compiled']} sources were compiled now, by {result['compiler']}. "
        "Spilled and shared memory are in bytes."
    )
