"""`anywarp doctor`."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from .. import system
from .._engine import examine, model_options
from ..errors import DeviceError, OutOfMemoryError
from ..hub import resolve
from . import console
from .flags import Dtype, Hub, HubFlag, JsonFlag, ThreadsFlag
from .report import Report, summary


def doctor(
    *,
    device: Annotated[str | None, Option(help="Default: every GPU found, or the CPU if there is none.")] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Also compare this model, layer by layer.")
    ] = None,
    dtype: Annotated[Dtype, Option(help="auto checks all three, and a model in its own.")] = Dtype.auto,
    report_file: Annotated[
        Path | None,
        Option("--report", metavar="FILE", help="Add a short benchmark, and write it all to FILE. Nothing is sent."),
    ] = None,
    threads: ThreadsFlag = None,
    hub: HubFlag = Hub.huggingface,
    as_json: JsonFlag = False,
) -> None:
    """Describe this machine, and check that a device computes right."""
    found = system.configuration()
    written = None if report_file is None else Report(report_file, found, model)
    if not as_json:
        print(system.describe(found), flush=True)
    path = None if model is None else resolve(model, hub.value)
    gpus = [entry["id"] for entry in found["devices"] if entry["kind"] == "gpu"]
    reports = []
    with written.listening() if written else contextlib.nullcontext():
        for name in (gpus or ["cpu"]) if device is None else [device]:
            reports.append(report := _examine(name, path, dtype, threads))
            if not as_json:
                print("", *_summary(report), sep="\n", flush=True)
            if written:
                written.add(report, threads)
            if "benchmark" in report and not as_json:
                print(*summary(report["benchmark"]), sep="\n", flush=True)
    if written:
        console.note(f"The report is in {report_file}. It names no user or host. Please read it, and send it to us.")
    passed = all(report["passed"] for report in reports)
    if as_json:
        print(json.dumps(found | {"reports": reports, "passed": passed}), flush=True)
    raise Exit(0 if passed else 1)


def _examine(device: str, model: Path | None, dtype: Dtype, threads: int | None) -> dict[str, Any]:
    try:
        with console.progress_bar("Checking") as progress:
            return examine(model, model_options(device, dtype.value, threads), progress)
    except (DeviceError, OutOfMemoryError) as error:
        return {"device": device, "passed": False, "problem": str(error)}


def _result(check: Mapping[str, Any]) -> str:
    if check["failure"]:
        return "FAILED"
    error = "not finite" if check["error"] is None else f"{check['error']:.1e}"
    return error if check["passed"] else f"WRONG {error}"


def _summary(report: Mapping[str, Any]) -> Iterator[str]:
    if "problem" in report:
        yield f"{report['device']} cannot be checked. {report['problem']}"
        return
    yield f"Checking {report['device']} ({report['device_name']})"
    if report["compiler"]:
        yield f"Compiler: {report['compiler']}"
        yield f"Fast paths: {', '.join(report['fast_paths']) or 'none'}"
    yield from (f"Switched off: {name}. {why}" for name, why in report["switched_off"].items())

    rows: dict[str, dict[str, str]] = {}
    for check in report["checks"]:
        rows.setdefault(check["name"], {})[check["dtype"]] = _result(check)
    dtypes = list(next(iter(rows.values())))
    width = max(map(len, rows)) + 2
    yield "".join([f"{'Error against the CPU':{width + 2}}", *(f"{dtype:18}" for dtype in dtypes)]).rstrip()
    for name, results in rows.items():
        yield "".join([f"  {name:{width}}", *(f"{results.get(dtype, ''):18}" for dtype in dtypes)]).rstrip()
    yield from dict.fromkeys(check["failure"] for check in report["checks"] if check["failure"])
    if report["read_bytes_per_s"]:
        yield f"Read bandwidth: {report['read_bytes_per_s'] / 1e9:,.1f} GB/s"

    if faults := [stage for stage in report["model"] if not stage["passed"]]:
        first = faults[0]
        yield f"The model first disagrees with the CPU at: {first['name']} ({_result(first)}, in {first['dtype']})."
        if first["failure"]:
            yield first["failure"]
    elif report["model"]:
        worst = max(report["model"], key=lambda stage: stage["error"])
        yield f"Every layer agrees with the CPU. The largest error is {_result(worst)}, at {worst['name']}."
    if report["passed"]:
        yield f"{report['device']} computes right."
    else:
        yield f"{report['device']} DOES NOT compute right. Try ANYWARP_DISABLE=all, and send us the file of --report."
