"""From discovery to the CPU's tokens on each vendor's stand-in, and faults of toolkits and cards."""

import dataclasses
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import anywarp
from support import random_models
from support.devices import FULL
from support.random_models import RANDOM_MODELS
from support.stand_ins import VENDORS, Machine

PROMPT_TOKENS = 75  # enough for BLAS, and not the size of the proof's product
NEW_TOKENS = 5
NEEDS_FULL = pytest.mark.skipif(not FULL, reason="run `make test-full`")

# All the models are open at once, and each generates in a thread of its own.
GENERATE = """
import json, sys, anywarp
model, prompt, count, devices = json.loads(sys.argv[1])
llms = [anywarp.LLM(model, device, "bfloat16", max_model_len=128, max_num_seqs=1) for device in devices]
streams = [llm.stream(prompt, temperature=0, max_tokens=count, ignore_eos=True) for llm in llms]
print(json.dumps({llm.info["device"]: stream.wait().token_ids for llm, stream in zip(llms, streams)}))
for llm in llms:
    llm.close()
"""

# The error of each hundredth of the vocabulary, against the CPU.
COMPARE_LOGITS = """
import json, sys, anywarp, numpy as np
model, prompt, device = json.loads(sys.argv[1])
got, expected = (anywarp.LLM(model, name, "bfloat16", max_num_seqs=1).logits(prompt) for name in (device, "cpu"))
parts = zip(np.split(got, 100, axis=1), np.split(expected, 100, axis=1))
print(json.dumps([float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in parts]))
"""


class Question:
    """A prompt whose greedy answer on the CPU has no near-tie in bfloat16, so every card must give just that answer."""

    def __init__(self, model):
        self.model = model
        random = np.random.RandomState(0)
        with anywarp.LLM(model, "cpu", "float32") as exact, anywarp.LLM(model, "cpu", "bfloat16") as rounded:
            while True:
                self.prompt = random.randint(0, 256, PROMPT_TOKENS).tolist()
                reply = exact.generate(self.prompt, temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True)
                self.answer = reply.token_ids
                logits, rough = (llm.logits(self.prompt + self.answer[:-1])[-NEW_TOKENS:] for llm in (exact, rounded))
                gaps = np.diff(np.sort(logits)[:, -2:])
                if len(set(self.answer)) == NEW_TOKENS and gaps.min() > max(0.3, 8 * np.std(rough - logits)):
                    break

    def start(self, machine, *devices):
        return machine.start(GENERATE, self.model, self.prompt, NEW_TOKENS, devices)

    def ask(self, machine, *devices):
        """Checks the answers, and that no driver had to refuse a call. Returns the warnings."""
        answers, warnings = machine.finish(self.start(machine, *devices))
        assert answers == {device if ":" in device else f"{device}:0": self.answer for device in devices}
        assert machine.events("refused") == []
        return warnings

    def ask_or_prove(self, machine, device):
        """For a test of a toolkit, on a chip whose models another test runs. The proof alone takes half the time."""
        if FULL:
            return self.ask(machine, device)
        target, warnings = machine.prove(device)
        assert (target.get("id"), machine.events("refused")) == (f"{device}:0", []), target
        return warnings

    def refusal(self, machine, device):
        """What the command line says when it cannot answer."""
        result = machine.cli("run", self.model, "-p", "a", "--device", device, "--max-model-len=128", status=1)
        assert result.stdout == ""
        return result.stderr


@pytest.fixture(scope="module")
def question(toy_model):
    return Question(toy_model)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture(scope="module")
def hygon_cache(tmp_path_factory, question):
    """The cache after one good run."""
    machine = Machine(tmp_path_factory.mktemp("warm"))
    machine.install("hygon")
    question.ask(machine, "hygon")
    return machine.cache


@pytest.fixture
def warm_hygon(machine, hygon_cache):
    machine.install("hygon")
    shutil.copytree(hygon_cache, machine.cache)
    return machine


def only_in_full(*values):
    return pytest.param(*values, marks=NEEDS_FULL)


def ran_prompt_on_blas(machine, vendor):
    return any(event.startswith(f"{vendor} {PROMPT_TOKENS} x") for event in machine.events("multiplied"))


# ---- Discovery ----


def test_devices_lists_each_vendors_cards(machine):
    assert machine.cards() == {}
    for vendor in VENDORS:
        machine.install(vendor)
    expected = {
        "nvidia": ("NVIDIA stand-in", "sm_90", 32),
        "amd": ("AMD stand-in", "gfx942", 64),
        "hygon": ("K100_AI", "gfx928", 64),
        "metax": ("MetaX C500", "xcore1000", 64),
        "iluvatar": ("Iluvatar BI-V150", "ivcore11", 64),
        "mthreads": ("MTT S4000", "mp_22", 32),  # though its driver says 128
    }
    cards = machine.cards()
    found = {name: (card["name"], card["architecture"], card["warp_size"]) for name, card in cards.items()}
    assert found == {f"{vendor}:{index}": facts for vendor, facts in expected.items() for index in (0, 1)}
    assert {(card["memory_bytes"], card.get("problem")) for card in cards.values()} == {(2 << 30, None)}
    assert machine.events("refused") == []


@pytest.mark.parametrize(
    ("vendor", "variable", "look_alike"),
    [
        ("amd", "ROCM_PATH", "hygon"),
        ("hygon", "ROCM_PATH", "amd"),
        ("nvidia", "CUDA_HOME", "iluvatar"),
        ("iluvatar", "CUDA_HOME", "nvidia"),
        ("iluvatar", "IXUCA_PATH", None),
        ("iluvatar", "COREX_ROOT", None),
        ("metax", "MACA_PATH", None),
        ("mthreads", "MUSA_PATH", None),
    ],
)
def test_the_vendors_own_variable_finds_it_and_not_its_look_alike(machine, vendor, variable, look_alike):
    root = machine.install(vendor)
    machine.set(**{variable: root, f"ANYWARP_{vendor.upper()}_ROOT": None})
    if look_alike:
        machine.set(**{f"ANYWARP_{look_alike.upper()}_ROOT": root})
    assert set(machine.cards()) == {f"{vendor}:0", f"{vendor}:1"}


@pytest.mark.parametrize(("vendor", "original", "folder"), [("hygon", "amd", "lib"), ("iluvatar", "nvidia", "lib64")])
def test_a_look_alike_on_the_loaders_path_is_not_taken_for_the_original(machine, vendor, original, folder):
    root = machine.install(vendor)
    machine.set(LD_LIBRARY_PATH=root / folder, **{f"ANYWARP_{each.upper()}_ROOT": None for each in (vendor, original)})
    names = {(name.split(":")[0], card["name"]) for name, card in machine.cards().items()}
    ours = {pair for pair in names if pair[1] in ("K100_AI", "Iluvatar BI-V150")}  # the real machine may have cards too
    assert [pair[0] for pair in ours] == [vendor]


def test_hygon_with_its_runtime_in_hip_lib_and_another_layout_of_properties(machine):
    root = machine.install("hygon", without=["lib/libamdhip64.so"])
    (root / "hip/lib").mkdir(parents=True)
    (root / "lib/libgalaxyhip.so.5").rename(root / "hip/lib/libgalaxyhip.so.5")
    machine.set(STAND_IN_RELEASE="shuffled")
    card = machine.cards()["hygon:1"]
    assert (card["architecture"], card["warp_size"], card["memory_bytes"]) == ("gfx928", 64, 2 << 30)


# ---- Tokens ----


def test_all_vendors_answer_in_one_process(machine, question):
    for vendor in VENDORS:
        machine.install(vendor)
    # On the second card, where a call made without choosing the card goes wrong.
    assert question.ask(machine, *(f"{vendor}:1" for vendor in VENDORS)) == ""
    assert set(machine.events("compiled")) == {
        "nvrtc sm_90",
        "hiprtc gfx942",
        "hiprtc gfx928",
        "mxcc xcore1000",
        "clang-ivcore ivcore11",
        "mtrtc mp_22",
    }
    assert all(ran_prompt_on_blas(machine, vendor) for vendor in VENDORS)
    assert not {"iluvatar", "mthreads"} & set(machine.events("replayed")), "graphs are reported to hang there"

    machine.forget_events()
    machine.set(ANYWARP_ENABLE="graphs")
    assert question.ask(machine, *VENDORS) == ""
    assert set(machine.events("replayed")) == set(VENDORS)


@pytest.mark.parametrize(
    ("toolkit", "without", "chip", "compiled"),
    [
        ("amd", ["lib/libhiprtc.so.6"], "gfx1100", "hipcc gfx1100"),
        ("hygon", ["lib/libhiprtc.so", "lib/librocblas.so.4"], "gfx936", "hipcc gfx936"),
        ("metax", ["mxgpu_llvm/bin/mxcc"], None, "mcrtc xcore1000"),
        ("iluvatar", [], "ivcore10", "clang-cuda ivcore10"),
        ("mthreads-3", [], None, "mcc mp_22"),
        ("metax", [], "xcore1002", "mxcc xcore1000"),  # a name that the compiler refuses
        ("mthreads", [], "mp_31", "mtrtc mp_31"),
        only_in_full("amd", [], "gfx1201", "hiprtc gfx1201"),
        only_in_full("hygon", [], "gfx926", "hiprtc gfx926"),
    ],
)
def test_other_toolkits_and_chips(machine, question, toolkit, without, chip, compiled):
    machine.install(toolkit, without)
    machine.set(STAND_IN_CHIP=chip)
    ask = question.ask if chip in ("ivcore10", "mp_31") else question.ask_or_prove
    assert ask(machine, toolkit.split("-")[0]) == ""
    assert set(machine.events("compiled")) == {compiled}


@pytest.mark.parametrize("chip", ["sm_70", "sm_75"])
def test_the_float16_matrix_units_of_v100_and_t4(toy_model, chip):
    tokens = list(range(40))
    with anywarp.LLM(toy_model, "cpu", "float32") as cpu, anywarp.LLM(toy_model, f"sim:{chip}", "float16") as card:
        got, expected = (llm.logits(tokens, 38) for llm in (card, cpu))
    assert np.linalg.norm(got - expected) < 5e-3 * np.linalg.norm(expected)


def test_auto_takes_the_card_and_the_command_line_prints_the_cpus_text(warm_hygon, question):
    flags = ["run", question.model, "--raw", "-p", "in the", "--temperature=0", "--max-tokens=3", "--dtype=bfloat16"]
    result = warm_hygon.cli(*flags, "--max-model-len=128", "--max-num-seqs=1")
    assert "Device: hygon:0 (K100_AI)" in result.stderr
    assert result.stdout == warm_hygon.cli(*flags, "--device=cpu").stdout


def test_an_unknown_architecture_gets_the_plain_primitives(machine, question):
    machine.install("amd")
    machine.set(STAND_IN_CHIP="gfx90c")
    assert question.ask(machine, "amd") == ""  # so nothing that the chip lacks was even tried
    assert set(machine.events("compiled")) == {"hiprtc gfx90c"}


def test_the_override_names_an_architecture_that_cannot_be_detected(machine, question):
    machine.install("iluvatar")
    machine.set(STAND_IN_RELEASE="future")
    assert "ANYWARP_ARCH" in question.refusal(machine, "iluvatar")
    machine.forget_events()
    machine.set(ANYWARP_ARCH="ivcore11")
    assert question.ask_or_prove(machine, "iluvatar") == ""


def test_a_wrong_override_is_an_error(machine, question):
    machine.install("amd")
    machine.set(ANYWARP_ARCH="gfx90a")
    assert "no kernel image" in question.refusal(machine, "amd")
    assert {event.split()[1] for event in machine.events("compiled")} == {"gfx90a"}


@NEEDS_FULL
def test_a_vocabulary_too_wide_for_iluvatars_blas_is_split(machine, tmp_path):
    model = dataclasses.replace(RANDOM_MODELS["llama"], vocab=140_000).write(tmp_path / "wide")
    machine.install("iluvatar")
    errors, warnings = machine.finish(machine.start(COMPARE_LOGITS, model, list(range(PROMPT_TOKENS)), "iluvatar"))
    assert (warnings, machine.events("refused")) == ("", [])
    assert np.max(errors) < 0.05
    assert f"iluvatar {PROMPT_TOKENS} x {140_000 - 131_072}" in machine.events("multiplied")


TWO_RANKS = """
import json, sys, anywarp
model, runs = json.loads(sys.argv[1])
answers = []
for _ in range(runs):
    with anywarp.LLM(model, "hygon", "bfloat16", tensor_parallel_size=2, max_model_len=16, max_num_seqs=1) as llm:
        answers.append(llm.generate([1], temperature=0, max_tokens=3, ignore_eos=True).token_ids)
print(json.dumps(answers))
"""


def test_one_rank_records_a_graph_while_the_other_plays_its_own(warm_hygon, tmp_path, monkeypatch):
    monkeypatch.setattr(random_models, "LAYERS", 28)  # recording then takes long enough for the ranks to overlap
    model, runs = RANDOM_MODELS["llama"].write(tmp_path / "deep"), 50 if FULL else 3
    answers, warnings = warm_hygon.finish(warm_hygon.start(TWO_RANKS, model, runs))
    assert (answers, warnings, warm_hygon.events("refused")) == ([answers[0]] * runs, "", [])
    assert len(warm_hygon.events("replayed")) > runs * 28


# ---- Faults ----


def test_a_compiler_that_crashes_gives_way_to_the_next(machine, question):
    machine.install("hygon")
    machine.set(STAND_IN_CRASH="hiprtc,hipcc")
    assert "killed by signal 11" in question.refusal(machine, "hygon")
    machine.set(STAND_IN_CRASH="hiprtc")
    question.ask_or_prove(machine, "hygon")
    assert set(machine.events("compiled")) == {"hipcc gfx928"}


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_compiler_that_hangs_is_ended(machine, question):
    machine.install("metax")
    machine.set(STAND_IN_HANG="mxcc,mcrtc", ANYWARP_COMPILE_TIMEOUT=1)
    start = time.monotonic()
    assert "did not finish within 1 second" in question.refusal(machine, "metax")
    assert time.monotonic() - start < 60
    assert len(machine.events("hanging")) >= 2
    assert not any(map(is_running, machine.events("hanging")))


def test_a_driver_without_a_compiler(machine, question):
    machine.install("iluvatar", without=["bin/clang++", "bin/llc", "bin/lld"])
    assert "compiler" in machine.cards()["iluvatar:0"]["problem"]
    assert "clang++" in question.refusal(machine, "iluvatar")
    result = machine.cli("run", question.model, "-p", "a", "--max-tokens=1")
    assert "Cannot use iluvatar:0" in result.stderr
    assert "Device: cpu" in result.stderr


def test_out_of_memory_for_the_model(warm_hygon, question):
    warm_hygon.set(STAND_IN_MEMORY=100_000)
    assert "out of memory" in question.refusal(warm_hygon, "hygon")
    assert set(warm_hygon.events("refused")) == {"out of memory"}


def test_out_of_memory_in_the_proof_is_not_held_against_the_card(machine, question):
    machine.install("hygon")
    machine.set(STAND_IN_MEMORY=0)
    assert "out of memory" in question.refusal(machine, "hygon")
    machine.forget_events()
    machine.set(STAND_IN_MEMORY=None)
    assert question.ask_or_prove(machine, "hygon") == ""


@pytest.mark.parametrize("path", [only_in_full("matrix"), "blas"])
def test_a_fast_path_that_computes_wrongly_is_switched_off_and_stays_off(machine, question, path):
    machine.install("hygon", without=["bin/hipcc"])
    machine.set(STAND_IN_FAULT=f"wrong-{path}")
    assert path in question.ask(machine, "hygon").lower()
    assert ran_prompt_on_blas(machine, "hygon") == (path != "blas")

    # The fault is gone, so only a remembered verdict can warn now. It needs no compiler and no trial product.
    machine.forget_events()
    machine.set(STAND_IN_FAULT=None)
    assert path in question.ask(machine, "hygon").lower()
    assert machine.events("compiled") == []
    assert all(event.startswith(f"hygon {PROMPT_TOKENS} x") for event in machine.events("multiplied"))


def test_a_card_whose_plain_path_is_wrong_is_refused(machine, question):
    machine.install("hygon")
    machine.set(STAND_IN_FAULT="wrong-plain")
    message = question.refusal(machine, "hygon")
    assert "hygon:0" in message
    assert "CPU" in message


def test_a_second_start_needs_no_working_compiler(warm_hygon, question):
    warm_hygon.set(STAND_IN_CRASH="hiprtc,hipcc")
    assert question.ask(warm_hygon, "hygon") == ""


def test_damaged_cache_files_are_made_again(warm_hygon, question):
    files = sorted((path for path in warm_hygon.cache.rglob("*") if path.is_file()), key=os.path.getsize)
    kernels = [path for path in files if b"stand-in-image" in path.read_bytes()]
    damages = [
        lambda data: b"",
        lambda data: data[:-100],
        lambda data: data[:-900] + bytes([data[-900] ^ 1]) + data[-899:],
    ]
    for index, path in enumerate(kernels):
        path.write_bytes(damages[index % len(damages)](path.read_bytes()))
    for path in set(files) - set(kernels):  # the verdicts
        path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    assert question.ask(warm_hygon, "hygon") == ""
    assert len(warm_hygon.events("compiled")) == len(kernels) > 10


def test_two_processes_fill_one_cache_at_once(machine, question, hygon_cache):
    machine.install("hygon")
    for process in [question.start(machine, f"hygon:{index}") for index in (0, 1)]:
        answers, warnings = machine.finish(process)
        assert (list(answers.values()), warnings) == ([question.answer], "")
    kernels = [path for path in hygon_cache.rglob("*") if path.is_file() and b"stand-in-image" in path.read_bytes()]
    assert len(machine.events("compiled")) > len(kernels), "the two did not overlap"
    assert {path.name for path in machine.cache.rglob("*")} >= {path.name for path in kernels}

    machine.forget_events()
    assert question.ask(machine, "hygon") == ""
    assert machine.events("compiled") == []
