"""Ranks that mpiexec starts, on one host and on two."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anywarp
from support.commands import ANYWARP, TIMEOUT, anywarp_cli
from support.devices import FULL
from support.hosts import ADDRESSES, Hosts, can_make_hosts
from support.server import MODEL, Server, wait_until
from support.split_models import ONE_OF_EACH_KIND, for_text, with_three_layers
from support.texts import write_tokenizer

pytestmark = pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs MPICH: run `make setup`")
PROMPT = list(range(30, 50))


@pytest.fixture(autouse=True)
def debians_mpich(tmp_path_factory, monkeypatch):
    """Under the name that mpi4py's wheel wants."""
    for library in Path("/usr/lib").glob("*/libmpich.so.12"):
        folder = tmp_path_factory.mktemp("mpich")
        (folder / "libmpi.so.12").symlink_to(library)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")


def launch(processes, *command):
    words = ["mpiexec", "-n", *map(str, [processes, *command])]
    result = subprocess.run(words, input="a", capture_output=True, encoding="utf-8", timeout=TIMEOUT)
    assert "Traceback" not in result.stderr
    return result


def ranks_of(model):
    """The live ranks that have this model on their command line, by rank."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            variables = dict(item.partition(b"=")[::2] for item in (process / "environ").read_bytes().split(b"\0"))
            if b"PMI_RANK" in variables and bytes(model) in (process / "cmdline").read_bytes():
                found[int(variables[b"PMI_RANK"])] = int(process.name)
    return found


@contextlib.contextmanager
def serve(model, launcher, ranks, *flags, stages=1, **variables):
    flags = ("--tensor-parallel-size", ranks // stages, "--pipeline-parallel-size", stages, *flags)
    flags = ("--max-model-len=256", "--max-num-seqs=2", *flags)
    try:
        with Server(model, *flags, command=[*launcher, *ANYWARP], env=os.environ | variables) as server:
            yield server
    finally:
        for process in ranks_of(model).values():
            os.kill(process, signal.SIGKILL)


@pytest.fixture
def hosts(tmp_path):
    if not can_make_hosts():
        pytest.skip("needs user and network namespaces")
    with contextlib.closing(Hosts(tmp_path)) as made:
        yield made


def test_rank_0_alone_reads_and_prints(toy_model):
    ask = ("run", toy_model, "--device=cpu", "--dtype=float32", "--temperature=0", "--max-tokens=8")
    result = launch(3, *ANYWARP, *ask, "--tensor-parallel-size=3")
    assert (result.returncode, result.stdout) == (0, anywarp_cli(*ask, stdin="a").stdout), result.stderr
    assert result.stderr.count("Device:") == 1


def test_a_program_under_mpiexec(random_model):
    script = (
        "import anywarp, json, sys; llm = anywarp.LLM(sys.argv[1], 'cpu', 'float32', tensor_parallel_size=2);"
        f"print(json.dumps(llm.logits({PROMPT}, 15).tolist()))"
    )
    result = launch(2, sys.executable, "-c", script, random_model("qwen2"))
    assert result.returncode == 0, result.stderr
    with anywarp.LLM(random_model("qwen2"), "cpu", "float32") as llm:
        np.testing.assert_allclose(json.loads(result.stdout), llm.logits(PROMPT), atol=1e-3)


def host_cases():
    """By default, each kind of model has a split of its own."""
    splits = [(3, 1), (2, 2), (3, 3), (4, 2), (2, 1)]
    for number, name in enumerate(ONE_OF_EACH_KIND.values()):
        yield from ((name, *sizes) for index, sizes in enumerate(splits) if FULL or index == number)
    yield from (("quantised", ranks, 1) for ranks in (2, 3) if FULL)


@pytest.mark.parametrize(("name", "ranks", "stages"), list(host_cases()))
def test_two_hosts_serve_what_one_rank_computes(tmp_path, hosts, name, ranks, stages):
    quantize = "Q8_0" if name == "quantised" else None
    model = with_three_layers(for_text("qwen3-tied-with-head" if quantize else name)).write(tmp_path / "model")
    model = write_tokenizer(model)
    flags = ["--host", ADDRESSES[0], "--dtype=float32", *(["--quantize", quantize] if quantize else [])]
    with serve(model, hosts.mpiexec(ranks), ranks, *flags, stages=stages) as server:
        assert "Rank 1: cpu of second" in server.log
        carried = hosts.bytes_carried()
        request = {"model": MODEL, "prompt": PROMPT, "max_tokens": 12, "temperature": 0, "ignore_eos": True}
        answer = json.loads(hosts.post(1, f"{server.url}/v1/completions", json.dumps(request | {"logprobs": 5})))
        assert hosts.bytes_carried() > carried + (20_000 if stages == 1 else 5_000)
    got = answer["choices"][0]["logprobs"]["token_logprobs"]
    with anywarp.LLM(model, "cpu", "float32", quantize=quantize) as llm:
        reply = llm.generate(PROMPT, max_tokens=12, temperature=0, ignore_eos=True, logprobs=0)
    np.testing.assert_allclose(got, [each.logprob for each in reply.logprobs], rtol=1e-3, atol=0.1 if quantize else 0)


def fates():
    """The launcher notices a death, whoever dies. A stall is noticed by other code in each place."""
    kill, stop = signal.SIGKILL, signal.SIGSTOP
    covering = [(0, kill, 1), (1, kill, 2), (0, stop, 1), (1, stop, 1), (1, stop, 2)]
    return itertools.product([0, 1], [kill, stop], [1, 2]) if FULL else covering


@pytest.mark.parametrize(("rank", "fate", "stages"), list(fates()))
def test_a_rank_that_dies_or_stalls_ends_the_job(toy_copy, rank, fate, stages):
    with serve(toy_copy, ["mpiexec", "-n", "2"], 2, stages=stages, ANYWARP_RANK_TIMEOUT="3") as server:
        os.kill(ranks_of(toy_copy)[rank], fate)
        assert server.process.wait(TIMEOUT) != 0
        wait_until(lambda: not ranks_of(toy_copy))
        if fate == signal.SIGSTOP:
            assert "ANYWARP_RANK_TIMEOUT" in server.log


@pytest.mark.parametrize("stages", [1, 2])
def test_an_idle_job_outlasts_the_timeout_and_ends_in_good_order(toy_copy, stages):
    with serve(toy_copy, ["mpiexec", "-n", "2"], 2, stages=stages, ANYWARP_RANK_TIMEOUT="3") as server:
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(4)
        assert server.call("/v1/completions", {"model": MODEL, "prompt": "a", "max_tokens": 2}).status == 200
        server.process.terminate()
        server.process.wait(TIMEOUT)
        wait_until(lambda: not ranks_of(toy_copy))
        assert "error" not in server.log.lower()


def test_what_goes_wrong_before_loading_ends_the_job(toy_copy):
    command = (*ANYWARP, "serve", toy_copy, "--device=cpu", "--tensor-parallel-size=2")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = launch(2, *command, "--port", taken.getsockname()[1])
    assert (busy.returncode != 0, "Change --host or --port" in busy.stderr) == (True, True)
    assert "3 processes were launched, but --tensor-parallel-size is 2" in launch(3, *command).stderr
    wait_until(lambda: not ranks_of(toy_copy))


def test_a_launcher_without_mpi4py_is_explained(toy_model, tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError('absent')")
    env = os.environ | {"PMI_SIZE": "2", "PYTHONPATH": str(tmp_path)}
    result = anywarp_cli("run", toy_model, "-p", "a", "--tensor-parallel-size=2", status=1, env=env)
    assert "anywarp[mpi]" in result.stderr
