"""`anywarp plan`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from .._engine import model_options, plan_placement
from . import console
from .flags import EngineFlags, JsonFlag, ModelArgument
from .split_proposal import Link, Plan, Proposal, Proposer, Split

_MOST_GPUS = 64
_USUAL_CONTEXT = 32768
_UNLIMITED_BYTES = 2**50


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
    gpus: Annotated[
        int | None, Option(min=1, max=_MOST_GPUS, metavar="N", help="Propose how to use so many such cards.")
    ] = None,
    link: Annotated[
        Link, Option(help="With --gpus: what joins them. direct is NVLink or its like; host has no NCCL or twin of it.")
    ] = Link.pcie,
    as_json: JsonFlag = False,
    engine: EngineFlags,
) -> None:
    """Show where a model would go on one card or several, from its config alone."""
    split = Split(engine.tensor_parallel_size, engine.pipeline_parallel_size, engine.data_parallel_size)
    if gpus is not None and split.flags():
        raise BadParameter(f"--gpus chooses the split. Leave it out, or leave out {split.flags()}.")
    path = engine.resolve(model, config_only=True)
    memory = int(gpu_memory * 2**30), int(host_memory * 2**30)
    if gpus is None:
        result = plan_placement(path, arch, *memory, model_options(**engine.keywords(max_num_seqs=1)))
    else:
        proposal = _propose(path, arch, memory, gpus, link, engine)
        split = proposal.split
        result = proposal.plan | {"proposal": vars(split) | {"reasons": proposal.reasons}}
    if as_json:
        print(json.dumps(result))
        return
    _show(result, split)
    if gpus is not None:
        print(f"\nFor {gpus} card{'s' * (gpus > 1)}: {split.flags() or 'no flag is needed'}")
        print("\n".join(f"- {reason}" for reason in result["proposal"]["reasons"]))
    elif result["placement"]["host"] and not split.flags() and engine.experts.value != "cpu":
        console.note("If you have more such cards, --gpus N proposes the flags that would use them.")


def _propose(path: Path, arch: str, memory: tuple[int, int], gpus: int, link: Link, engine: EngineFlags) -> Proposal:
    given = engine.keywords(max_num_seqs=1)
    longest = engine.check(path, config_only=True).max_positions
    context: dict[str, Any] = {"max_model_len": engine.max_model_len or min(longest, _USUAL_CONTEXT)}
    on_cards: dict[str, Any] = {"experts": "gpu"}
    whole = plan_placement(path, arch, _UNLIMITED_BYTES, _UNLIMITED_BYTES, model_options(**given | context | on_cards))

    def plan_split(split: Split, strict: bool) -> Plan:
        demands = context | (on_cards if given["experts"] != "cpu" else {}) if strict else {}
        return plan_placement(path, arch, *memory, model_options(**given | vars(split) | demands))

    # With --experts cpu the cards need not hold all the weights, so no number of them is ruled out beforehand.
    room = _UNLIMITED_BYTES if given["experts"] == "cpu" else memory[0]
    return Proposer(whole, gpus, room, link, plan_split).propose()


def _show(result: Plan, split: Split) -> None:
    ranks = split.tensor_parallel_size
    weights = f"{result['parameters'] / 1e9:.1f} billion weights in {result['quantization'] or result['dtype']}"
    share = " in a rank's share" if ranks > 1 else ""
    print(f"{result['architecture']}, {weights}{share}, with a context of {result['max_model_len']} tokens")
    if split.data_parallel_size > 1:
        print(f"Each of {split.data_parallel_size} replicas, which divide the host's memory:")
    if ranks > 1:
        print(f"The first of {ranks} ranks{' in each stage' if result['stages'] else ''}:")
    print(console.stages_table(result["stages"]) if result["stages"] else console.placement_table(result["placement"]))
    if result["in_files"]:
        print(console.cost_of_files(result["in_files"]))
