"""A card's proof notices each fault that a stand-in can have, and remembers what took an earlier process down."""

import os
import re
import shutil
import signal
import time

import pytest

from support.commands import TIMEOUT
from support.stand_ins import Machine

MATRIX = {"matrix", "matrix_float16", "matrix_bfloat16", "matrix_int8"}
BLAS = {"blas", "blas_float32", "blas_float16", "blas_bfloat16"}
ALL = {"shuffle", "ballot", "half", "int8_dot", "graphs"} | MATRIX | BLAS
# Each path that stays on costs one more compilation once another has failed.
ONLY_MATRIX = "shuffle,half,int8_dot,graphs,blas"


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """The probe's binaries for a sound Hygon card."""
    machine = Machine(tmp_path_factory.mktemp("sound"))
    machine.install("hygon")
    target, warnings = machine.prove("hygon")
    assert (set(target["paths"]), warnings) == (ALL, "")
    return [path for path in (machine.cache / "kernels").iterdir() if b"stand-in-image" in path.read_bytes()]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def unproved(machine, kernels):
    """A Hygon card whose probe is compiled already, for faults that lie outside the compiler."""
    machine.install("hygon", without=["bin/hipcc"])
    (machine.cache / "kernels").mkdir(mode=0o700, parents=True)
    machine.cache.chmod(0o700)
    for path in kernels:
        shutil.copy(path, machine.cache / "kernels")
    return machine


def switched_off(warnings):
    return set(re.findall(r"'(\w+)' is switched off", warnings))


@pytest.mark.parametrize(
    ("fault", "words"),
    [("flat-grid", "three-dimensional grid"), ("whole-blocks", "grid"), ("short-arguments", "list of arguments")],
)
def test_a_driver_that_launches_wrongly_is_refused(unproved, fault, words):
    unproved.set(STAND_IN_FAULT=fault)
    assert words in unproved.prove("hygon")[0]["error"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("stale-cache", "what the others wrote"), ("short-sine", "large angle"), ("wrong-atomics", "atomic sum")],
)
def test_a_card_with_a_wrong_plain_primitive_is_refused(machine, fault, words):
    machine.install("hygon", without=["bin/hipcc"])
    machine.set(STAND_IN_FAULT=fault, ANYWARP_DISABLE="all")
    assert words in machine.prove("hygon")[0]["error"]


@pytest.mark.parametrize(
    ("fault", "lost"),
    [
        ("tf32-blas", {"blas_float32"}),
        ("coarse-blas", {"blas_float16"}),
        ("flushing-blas", {"blas_float16"}),
        ("wrong-large-blas", BLAS - {"blas"}),
        ("short-graphs", {"graphs"}),
        ("global-capture", {"graphs"}),
    ],
)
def test_a_library_with_a_fault_loses_just_that_path(unproved, fault, lost):
    unproved.set(STAND_IN_FAULT=fault)
    target, warnings = unproved.prove("hygon")
    assert (set(target["paths"]), switched_off(warnings)) == (ALL - lost, lost)


@pytest.mark.parametrize(
    ("toolkit", "fault", "disabled", "lost", "kept"),
    [
        ("hygon", "coarse-matrix", ONLY_MATRIX, "matrix", set()),
        ("hygon", "flushing-matrix", ONLY_MATRIX, "matrix_float16", MATRIX - {"matrix_float16"}),
        ("hygon", "wrong-ballot", "half,int8_dot,matrix,graphs,blas", "ballot", {"shuffle"}),
        ("nvidia", "wrong-group", f"{ONLY_MATRIX},async_copy,early_launch,mapped_memory", "group_matrix", MATRIX),
    ],
)
def test_a_wrong_instruction_loses_just_that_path(machine, toolkit, fault, disabled, lost, kept):
    machine.install(toolkit, without=["bin/hipcc"] * (toolkit == "hygon"))
    machine.set(STAND_IN_FAULT=fault, ANYWARP_DISABLE=disabled)
    target, warnings = machine.prove(toolkit)
    assert (set(target["paths"]), switched_off(warnings)) == (kept, {lost})


def test_an_mi200_may_flush_subnormals_as_it_is_known_to(machine):
    machine.install("amd")
    machine.set(STAND_IN_CHIP="gfx90a", STAND_IN_FAULT="flushing-blas", ANYWARP_DISABLE="shuffle,half,int8_dot,matrix")
    target, warnings = machine.prove("amd")
    assert (BLAS - set(target["paths"]), warnings) == (set(), "")


def test_a_card_with_less_shared_memory_than_it_reports_gets_what_it_has(unproved):
    unproved.set(STAND_IN_FAULT="small-shared")
    for _ in ("proved", "cached"):
        target, warnings = unproved.prove("hygon")
        assert (set(target["paths"]), switched_off(warnings)) == (ALL, {"large_shared"})
        assert 47 << 10 < target["shared_bytes"] <= 48 << 10


def test_iluvatar_asks_for_its_large_shared_memory(machine):
    machine.install("iluvatar")
    machine.set(ANYWARP_DISABLE="all")
    target, warnings = machine.prove("iluvatar")
    assert (target["shared_bytes"] > 126 << 10, warnings) == (True, "")


@pytest.mark.parametrize("fault", ["no-matrix", "wrong-plain"])
def test_the_next_compiler_is_taken_if_it_does_better(machine, fault):
    machine.install("hygon")
    machine.set(STAND_IN_FAULT=fault, STAND_IN_FAULTY_COMPILER="hiprtc", ANYWARP_DISABLE=ONLY_MATRIX)
    target, warnings = machine.prove("hygon")
    assert (set(target["paths"]), warnings, machine.events("compiled")[-1]) == (MATRIX, "", "hipcc gfx928")

    machine.forget_events()
    script = "import anywarp; print(int(anywarp.arange(3, device='hygon')[2]))"
    assert machine.finish(machine.start(script)) == (2, "")
    assert set(machine.events("compiled")) == {"hipcc gfx928"}


def test_a_new_compiler_behind_hiprtc_calls_for_new_kernels(machine):
    root = machine.install("amd")
    machine.set(ANYWARP_DISABLE="all")
    machine.prove("amd")
    machine.forget_events()
    (root / "lib/libamd_comgr.so.2").write_text("Another build.")
    machine.prove("amd")
    assert machine.events("compiled") == ["hiprtc gfx942"]


# ---- Processes that die ----


def dies(machine):
    process = machine.start_proof("hygon")
    process.communicate(timeout=TIMEOUT)
    return -process.returncode


def wait_until(holds):
    deadline = time.monotonic() + TIMEOUT
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def hanging(unproved):
    """Gives a process that hangs in its first BLAS product, and the note of that trial."""
    processes = []

    def start():
        unproved.forget_events()
        unproved.set(STAND_IN_FAULT="hang-blas")
        processes.append(unproved.start_proof("hygon"))
        unproved.set(STAND_IN_FAULT=None)
        wait_until(lambda: unproved.events("hanging"))
        (note,) = unproved.cache.glob("kernels/*.blas.trial")
        return processes[-1], note

    yield start
    for process in processes:
        kill(process)


def kill(process):
    process.kill()
    process.wait()
    process.stdout.close()
    process.stderr.close()


@pytest.mark.parametrize(("path", "lost"), [("blas", BLAS), ("graphs", {"graphs"})])
def test_a_library_that_aborts_is_left_off_until_its_note_is_deleted(unproved, path, lost):
    unproved.set(STAND_IN_FAULT=f"abort-{path}")
    assert dies(unproved) == signal.SIGABRT
    (note,) = unproved.cache.glob("kernels/*.trial")
    os.utime(note, (0, 0))
    for _ in ("proved", "cached"):
        target, warnings = unproved.prove("hygon")
        assert (set(target["paths"]), switched_off(warnings)) == (ALL - lost, {path})
        assert f"Delete {note}" in warnings
    note.unlink()
    unproved.set(STAND_IN_FAULT=None)
    assert set(unproved.prove("hygon")[0]["paths"]) == ALL


def test_a_library_that_ends_the_process_without_a_signal_is_left_off_after_two_tries(unproved):
    unproved.set(STAND_IN_FAULT="exit-blas")
    assert (dies(unproved), dies(unproved)) == (-3, -3)
    assert set(unproved.prove("hygon")[0]["paths"]) == ALL - BLAS


def test_an_instruction_that_crashes_is_left_off_at_the_very_next_start(machine):
    machine.install("hygon", without=["bin/hipcc"])
    machine.set(STAND_IN_FAULT="abort-matrix")
    assert dies(machine) in (signal.SIGILL, signal.SIGTRAP)
    target, warnings = machine.prove("hygon")
    assert (set(target["paths"]), switched_off(warnings)) == (ALL - MATRIX, {"matrix"})


def test_a_path_that_stops_the_card_is_left_off_at_the_next_start(unproved):
    unproved.set(STAND_IN_FAULT="fatal-graphs")
    assert "stopped working while 'graphs' was checked" in unproved.prove("hygon")[0]["error"]
    assert set(unproved.prove("hygon")[0]["paths"]) == ALL - {"graphs"}


def test_a_path_that_hangs_is_left_off_but_not_for_ever(unproved, hanging):
    process, note = hanging()
    wait_until(lambda: "o" in note.read_text())
    kill(process)
    target, warnings = unproved.prove("hygon")
    assert (set(target["paths"]), "hung" in warnings) == (ALL - BLAS, True)
    os.utime(note, (time.time() - 3700,) * 2)
    target, warnings = unproved.prove("hygon")
    assert (set(target["paths"]), warnings, note.exists()) == (ALL, "", False)


@pytest.mark.parametrize("killed", [True, False])
def test_a_process_that_was_killed_or_is_still_at_it_costs_no_path(unproved, hanging, killed):
    process, note = hanging()
    if killed:
        kill(process)
        note.write_text(note.read_text().replace("o", ""))  # on a busy machine, the kill may have come late
    target, warnings = unproved.prove("hygon")
    assert (set(target["paths"]), warnings) == (ALL, "")
