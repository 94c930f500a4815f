"""`anywarp plan`."""

import json
from typing import Annotated, Any

from typer import BadParameter, Option

from .._engine import model_options, plan_placement
from . import console
from .flags import EngineFlags, JsonFlag, ModelArgument


def _gibibytes(help: str) -> Any:
    def check(value: float) -> float:
        if not 0.001 <= value <= 2**20:
            raise BadParameter("give it in GiB, such as 24.")
        return value

    return Option(callback=check, metavar="GIB", help=help)


def plan(
    model: ModelArgument,
    *,
    gpu_memory: Annotated[float, _gibibytes("All that the card has.")],
    host_memory: Annotated[float, _gibibytes("What the host has free.")],
    arch: Annotated[str, Option(help="The card's architecture, which decides a little of the scratch.")] = "sm_90",
    as_json: JsonFlag = False,
    engine: EngineFlags,
) -> None:
    """Show where a model would go on a card and its host, from its config alone."""
    path = engine.resolve(model, config_only=True)
    options = model_options(**engine.keywords(max_num_seqs=1))
    result = plan_placement(path, arch, int(gpu_memory * 2**30), int(host_memory * 2**30), options)
    if as_json:
        print(json.dumps(result))
        return
    weights = f"{result['parameters'] / 1e9:.1f} billion weights in {result['quantization'] or result['dtype']}"
    print(f"{result['architecture']}, {weights}, with a context of {result['max_model_len']} tokens")
    if engine.data_parallel_size > 1:
        print(f"Each of {engine.data_parallel_size} replicas, which divide the host's memory:")
    if engine.tensor_parallel_size > 1:
        print(f"The first of {engine.tensor_parallel_size} ranks:")
    print(console.placement_table(result["placement"]))
    if result["in_files"]:
        print(console.cost_of_files(result["in_files"]))
