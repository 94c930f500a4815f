"""Messages and progress on stderr. Nothing that is printed is read as markup, or as a command to the terminal."""

import contextlib
import logging
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from .._engine import Progress
from ..settings import temperature_in_force
from .terminal import guard_output, harmless

_stderr = Console(stderr=True, soft_wrap=True)
# Each setting that shapes sampling, with the values at which it does nothing.
_FILTERS = {"top_k": (0, -1), "top_p": (1,), "min_p": (0,), "seed": ()}
_PENALTIES = {"repetition_penalty": (1,), "presence_penalty": (0,), "frequency_penalty": (0,)}


def note(message: str, end: str = "\n") -> None:
    _stderr.print(Text(harmless(message), "dim"), end=end)


def error(problem: object) -> None:
    _stderr.print(Text.assemble(("error: ", "bold red"), harmless(str(problem))))


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else "dim"
        _stderr.print(Text.assemble((f"{record.levelname.lower()}: ", style), harmless(record.getMessage())))


def start() -> None:
    """Shows the log, and makes whatever else the process prints harmless."""
    _stderr.file = sys.stderr  # unguarded, for its colours and progress bars
    guard_output()
    logging.getLogger("anywarp").addHandler(_LogHandler())


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def describe(info: Mapping[str, Any]) -> None:
    note(f"Device: {info['device']} ({info['device_name']}): {info['device_reason']}")
    note(
        f"Model: {info['architecture']}, {size(info['weight_bytes'])} in {info['quantization'] or info['dtype']}, "
        f"context of {info['max_model_len']} tokens, loaded in {info['load_s']:.1f} s"
    )
    for number, replica in enumerate(info["replicas"] or ()):
        devices = ", ".join(rank["device"] for rank in replica["ranks"] or [replica])
        note(f"Replica {number}: {devices}, with a cache for {replica['cache_tokens']} tokens")
    for number, rank in enumerate(() if info["replicas"] else info["ranks"] or ()):
        stage = f" in stage {rank['stage']}, of {rank['layers']} layers" if info["ranks"][-1]["stage"] else ""
        note(f"Rank {number}: {rank['device']} of {rank['host']}, with {size(rank['weight_bytes'])} of weights{stage}")
    if info["collectives"]:
        note(f"Collectives: {info['collectives']}")
    if info["placement"]["host"]:
        note(placement_table(info["placement"]))
    if info["in_files"]:
        note(cost_of_files(info["in_files"]))


def describe_sampling(defaults: Mapping[str, Any], given: Mapping[str, Any], overridden: Collection[str]) -> None:
    """`defaults` come from the model's files, but for those `overridden`. `given` are those of the sampling flags."""

    def show(name: str, value: float) -> str:
        number = str(value) if isinstance(value, int) else f"{value:g}"
        origin = " (the model's default)" if name in defaults and name not in {*given, *overridden} else ""
        return f"{name.replace('_', '-')} {number}{origin}"

    temperature, values = temperature_in_force(defaults, given), {**defaults, **given}
    active = (_FILTERS if temperature else {}) | _PENALTIES
    others = [show(name, values[name]) for name, idle in active.items() if name in values and values[name] not in idle]
    note(f"Sampling: {', '.join([show('temperature', temperature) if temperature else 'greedy', *others])}")


def placement_table(placement: Mapping[str, Any]) -> str:
    sides = [placement["device"], placement["host"] or dict.fromkeys(placement["device"], 0)]
    parts = {
        "Routed experts": "expert_bytes",
        "Other weights": "other_weight_bytes",
        "Cache": "cache_bytes",
        "Scratch": "scratch_bytes",
    }
    rows: list[tuple[str, ...]] = [("", "Card", "Host"), ("Layers", *(str(side["layers"]) for side in sides))]
    if any(side["experts"] for side in sides):
        rows.append(("Experts", *(f"{side['experts']:,}" for side in sides)))
    else:
        del parts["Routed experts"]
    rows += [(label, *(size(side[key]) for side in sides)) for label, key in parts.items()]
    rows.append(("In all", *(size(sum(side[key] for key in parts.values())) for side in sides)))
    return "\n".join(f"{label:16}{card:>12}{host:>12}" for label, card, host in rows)


def cost_of_files(in_files: Mapping[str, int]) -> str:
    drive_speed = 3e9  # bytes a second, of a common NVMe drive
    lines = []
    if in_files["table_bytes"]:
        lines.append(f"Tables of {size(in_files['table_bytes'])} stay in the files. A token reads a few of their rows.")
    if in_files["experts"]:
        left, each = in_files["expert_bytes"], in_files["bytes_per_token"]
        lines += [
            f"{in_files['experts']:,} more experts, of {size(left)}, stay in the files. With a drive of 3 GB/s:",
            f"  a token reads {size(each)} of them if routing is even, in {each / drive_speed:.2g} s;",
            f"  each chunk of a long prompt reads them all, in {left / drive_speed:.3g} s.",
        ]
    return "\n".join(lines)


def stages_table(stages: Sequence[Mapping[str, Any]]) -> str:
    rows = [["Stage", "Layers", "Weights", "Cache", "Scratch", "On the card", "On the host"]]
    for number, placement in enumerate(stages):
        card, host = placement["device"], placement["host"] or {"layers": 0}
        parts = [card["expert_bytes"] + card["other_weight_bytes"], card["cache_bytes"], card["scratch_bytes"]]
        on_host = sum(count for key, count in host.items() if key.endswith("_bytes"))
        rows.append([str(number), str(card["layers"] + host["layers"]), *map(size, [*parts, sum(parts), on_host])])
    return "\n".join(f"{row[0]:5}{row[1]:>8}" + "".join(f"{cell:>13}" for cell in row[2:]) for row in rows)


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress | None]:
    """Drawn on a terminal only, and erased afterwards."""
    if not _stderr.is_terminal:
        yield None
        return
    from rich import progress

    columns = (label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    with progress.Progress(
        *columns, console=_stderr, transient=True, redirect_stdout=False, redirect_stderr=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
