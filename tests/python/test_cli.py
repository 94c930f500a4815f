"""The commands, end to end."""

import contextlib
import json
import os
import re
import subprocess

import pytest

from anywarp import LLM
from support.commands import ANYWARP, TIMEOUT, Terminal, anywarp_cli

GREEDY = ["--device=cpu", "--temperature=0", "--max-tokens=16"]


@pytest.fixture(scope="module")
def answer(toy_model):
    """What the Python API gives for a prompt or messages, as it looks on a pipe that is read as text."""
    with LLM(toy_model, "cpu") as llm:
        yield lambda prompt: re.sub("\r\n?", "\n", llm.stream(prompt, temperature=0, max_tokens=16).wait().text + "\n")


def user(text):
    return {"role": "user", "content": text}


def test_run_puts_the_answer_on_stdout_and_the_rest_on_stderr(toy_copy, answer):
    result = anywarp_cli("run", toy_copy, "-p", "你好 [/bold]", *GREEDY)
    assert result.stdout == answer([user("你好 [/bold]")])
    assert "Device: cpu" in result.stderr
    assert "--max-tokens" in result.stderr


def test_run_finds_the_only_model_below_a_folder(toy_copy, answer):
    assert anywarp_cli("run", toy_copy.parent, "-p", "Hi", *GREEDY).stdout == answer([user("Hi")])


def test_run_raw_system_and_stdin(toy_model, answer):
    assert anywarp_cli("run", toy_model, "--raw", "-p", "in the", *GREEDY).stdout == answer("in the")
    result = anywarp_cli("run", toy_model, "--system", "Be brief", *GREEDY, stdin="a\nb")
    assert result.stdout == answer([{"role": "system", "content": "Be brief"}, user("a\nb")])


@pytest.mark.parametrize(
    ("generation", "flags", "shown"),
    [
        ({}, [], "greedy"),
        ({}, ["--top-p=0.9", "--seed=7"], "temperature 1, top-p 0.9, seed 7"),
        ({"temperature": 0.6, "top_k": 20}, ["--top-k=5"], "temperature 0.6 (the model's default), top-k 5"),
        (
            {"temperature": 0.6, "top_k": 20, "repetition_penalty": 1.1},
            ["--temperature=0"],
            "greedy, repetition-penalty 1.1 (the model's default)",
        ),
    ],
)
def test_the_sampling_in_force_is_shown(toy_copy, generation, flags, shown):
    (toy_copy / "generation_config.json").write_text(json.dumps(generation))
    command = ["run", "-p", "a"] if flags else ["chat"]
    result = anywarp_cli(*command, toy_copy, "--device=cpu", "--max-tokens=1", *flags)
    assert f"Sampling: {shown}\n" in result.stderr


def test_run_is_repeatable_with_a_seed(toy_model):
    flags = ["-p", "a", "--device=cpu", "--max-tokens=16", "--temperature=1.5", "--top-k=50", "--min-p=0.001"]
    first, again, other = (anywarp_cli("run", toy_model, *flags, "--seed", seed).stdout for seed in (1, 1, 2))
    assert first == again != other


def test_run_in_an_ascii_locale(toy_copy):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    assert "?" in anywarp_cli("run", toy_copy, "-p", "你好", *GREEDY, env=ascii_only).stdout


@pytest.mark.parametrize("command", ["run", "devices"])
def test_a_closed_pipe_is_quiet(toy_model, command):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [toy_model, "-p", "a", *GREEDY] if command == "run" else []
    result = subprocess.run([*ANYWARP, command, *arguments], stdout=writer, stderr=subprocess.PIPE, timeout=TIMEOUT)
    os.close(writer)
    assert result.returncode == 1
    assert not re.search(b"(?i)error|pipe|exception", result.stderr.replace(bytes(toy_model), b""))


def test_chat_keeps_its_history_until_cleared(toy_model):
    lines = 'one\n"""two\nlines"""\n\n/clear\none\n/exit\nunread\n'
    result = anywarp_cli("chat", toy_model, *GREEDY, stdin=lines)
    first, second, third = map(int, re.findall(r"Prompt: (\d+) tokens", result.stderr))
    assert first == third < second - 16


def test_ctrl_c_in_chat_stops_only_the_answer(trained_model):
    with contextlib.closing(Terminal("chat", trained_model, "--device=cpu", "--temperature=0")) as terminal:
        terminal.read_until(">>> ")
        terminal.type("Write a long story about a lighthouse keeper.\n")
        terminal.read_until(" the ")
        terminal.type("\x03")
        terminal.read_until("Stopped.")
        terminal.read_until(">>> ")
        terminal.type("/clear\n")
        terminal.read_until(">>> ")
        terminal.type("What is the capital of France?\n")
        assert "Paris" in terminal.read_until(">>> ")
        terminal.type("\x04")
        assert terminal.process.wait(TIMEOUT) == 0


def test_chat_survives_a_message_that_is_too_long(toy_model):
    with contextlib.closing(Terminal("chat", toy_model, *GREEDY, "--max-model-len=64")) as terminal:
        terminal.read_until(">>> ")
        terminal.type("x" * 100 + "\n")
        assert "/clear" in terminal.read_until(">>> ")
        terminal.type("Hi\n")
        assert "Answer: " in terminal.read_until(">>> ")


def test_bench(random_model, tmp_path):
    sizes = ["-p24", "-n6", "--batch=3", "--depth=40", "-r1", "--device=cpu", "--temperature=0.7", "--top-k=5"]
    result = anywarp_cli("bench", random_model("qwen3"), *sizes, "--json")
    figures = json.loads(result.stdout)
    for name in ("prefill_tokens_per_s", "decode_tokens_per_s", "bytes_per_token", "read_bytes_per_s", "load_s"):
        assert figures[name] > 0
    assert (figures["batch"], figures["depth"]) == (3, 40)
    assert "context of 47 tokens" in result.stderr

    (tmp_path / "shape.json").write_bytes((random_model("qwen3") / "config.json").read_bytes())
    text = anywarp_cli("bench", tmp_path / "shape.json", "--random-weights", "-p0", "-n4", "--device=cpu").stdout
    assert "decode" in text
    assert "prefill" not in text

    crowd = anywarp_cli("bench", random_model("qwen3"), "--requests=3", "-p9", "-n4", "-r1", "--device=cpu")
    assert "(3 requests, 9 tokens in and 4 out)" in crowd.stdout
    assert "context of 13 tokens" in crowd.stderr


def test_devices_and_version():
    assert "cpu" in [device["id"] for device in json.loads(anywarp_cli("devices", "--json").stdout)["devices"]]
    assert "sim:gfx928" in anywarp_cli("devices").stdout
    assert re.fullmatch(r"anywarp \d+\.\d+\.\d+\n", anywarp_cli("--version").stdout)


def test_log_variable(toy_model):
    def stderr(level, status=0):
        variables = os.environ | {"ANYWARP_LOG": level}
        return anywarp_cli("run", toy_model, "-p", "a", *GREEDY, status=status, env=variables).stderr

    assert "info: " in stderr("info")
    assert "info: " not in stderr("warning")
    assert "debug, info or warning" in stderr("loud", status=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "absent"], "-p TEXT"),
        (["run", "absent", "-p", "a", "--top-p=0"], "top_p"),
        (["run", "absent", "-p", "a", "--raw", "--system=b"], "--raw"),
        (["chat", "absent", "--threads=4294967297"], "threads"),
        (["chat", "absent", "--dtype=int3"], "bfloat16"),
        (["chat", "absent", "--chat-template-kwargs=[1]"], "JSON object"),
        (["bench", "absent", "--batch=0"], "--batch"),
        (["bench", "absent", "--max-model-len=8"], "--max-model-len 513"),
        (["bench", "absent", "--requests=4", "--batch=2"], "takes no --batch"),
        (["bench", "absent", "-p0", "-n0"], "nothing to measure"),
    ],
)
def test_usage_errors(arguments, cause):
    result = anywarp_cli(*arguments, status=2)
    assert cause in result.stderr
    assert not result.stdout


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model-00001-of-00002.safetensors", lambda data: data[:-100], "model-00001-of-00002.safetensors"),
        ("model-00001-of-00002.safetensors", lambda _: b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        ("config.json", lambda data: data.replace(b"llama", b"mamba").replace(b"Llama", b"Mamba"), "amba"),
        ("config.json", None, "config.json"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("tokenizer_config.json", None, "--raw"),
    ],
)
def test_bad_files_give_a_message(toy_copy, file, damage, cause):
    if damage:
        (toy_copy / file).write_bytes(damage((toy_copy / file).read_bytes()))
    else:
        (toy_copy / file).unlink()
    result = anywarp_cli("run", toy_copy, "-p", "a", "--device=cpu", status=1)
    assert result.stderr.startswith("error: ")
    assert cause in result.stderr
    assert not result.stdout


def test_a_missing_library_gives_a_message(tmp_path):
    result = anywarp_cli("devices", status=1, env=os.environ | {"ANYWARP_LIBRARY": str(tmp_path / "[red]absent.so")})
    assert "[red]absent.so" in result.stderr
