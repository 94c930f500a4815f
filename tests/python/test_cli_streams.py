"""Standard input of every kind, and what reaches a terminal."""

import contextlib
import os
import re
import shlex
import subprocess

import pytest

from anywarp.cli.terminal import harmless
from support.commands import ANYWARP, TIMEOUT, Terminal, anywarp_cli

FLAGS = ["--device=cpu", "--threads=1", "--temperature=0"]
ESCAPES = "a\x1b]52;c;aGk=\x07b\x1b[1Ac\x9b2Jd\x08e\x1b[8mf\u202eg"
SHOWN = r"a\x1b]52;c;aGk=\x07b\x1b[1Ac\x9b2Jd\x08e\x1b[8mf\u202eg"


@pytest.fixture
def shell(echo_model, tmp_path):
    """Runs a script in which RUN stands for the command. The model repeats what it was given."""

    def run(script, status=0):
        command = shlex.join([*ANYWARP, "run", str(echo_model), *FLAGS])
        options = {"cwd": tmp_path, "capture_output": True, "timeout": TIMEOUT, "stdin": subprocess.DEVNULL}
        result = subprocess.run(["bash", "-c", script.replace("RUN", command)], **options)
        assert result.returncode == status, result.stderr
        assert b"Traceback" not in result.stderr
        return result.stdout.decode(), result.stderr.decode()

    return run


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo text | RUN -p why", "text\n\nwhy"),
        (r"printf '\xef\xbb\xbfone\r\ntwo\r\n' > f; RUN -p why --stdin < f", "one\ntwo\n\nwhy"),
        ("echo text > f; RUN -p why < f", "text\n\nwhy"),
        (r"printf '你好\n \n' | LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0 RUN -p why", "你好\n\nwhy"),
        ("echo | RUN -p why", "why"),
        ("echo text | RUN -p why --no-stdin", "why"),
        ("RUN -p why <&-", "why"),
        ("RUN -p why 0> f", "why"),
        (r"""printf 'a\nb\n' > f; while read x; do RUN -p "$x"; done < f""", "a\nb"),
        # The producer is silent until the command says that it is still waiting, or has ended.
        ("(until grep -qs 'Waiting\\|Answer' log; do sleep 0.2; done; echo late) | RUN -p why 2> log", "late\n\nwhy"),
        ("exec 3< <(exec sleep 1000); RUN -p why <&3; kill $!", "why"),
    ],
)
def test_the_model_gets_piped_text_and_the_prompt(shell, script, expected):
    assert shell(script)[0] == expected + "\n"


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        ("RUN <&-", 2, "give a prompt"),
        (r"printf 'caf\xe9' | RUN -p why", 1, "not UTF-8"),
        (r"printf 'h\0i\0' | RUN", 1, "not UTF-8"),
        ("yes | RUN -p why", 1, "more than 16 MiB"),
    ],
)
def test_standard_input_that_is_refused(shell, script, status, cause):
    assert cause in shell(script, status)[1]


def test_chat_with_its_streams_closed(echo_model):
    result = subprocess.run([*ANYWARP, "chat", echo_model, *FLAGS], preexec_fn=lambda: os.closerange(0, 3))
    assert result.returncode == 0


@pytest.mark.parametrize("text_comes", [False, True])
def test_a_parent_that_keeps_the_pipe_open(echo_model, text_comes):
    """The answer goes into a pipe that is full, so the command cannot end before the test lets it."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    filler = os.write(writer, bytes(1 << 22))
    for end in (reader, writer):
        os.set_blocking(end, True)
    command = [*ANYWARP, "run", echo_model, *FLAGS, "-p", "why"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=writer, stderr=subprocess.PIPE, bufsize=0) as child:
        os.close(writer)
        assert any(b"Standard input is silent" in line for line in child.stderr)
        child.stdin.write(b"late" * text_comes)
        with open(reader, "rb") as answer:
            assert answer.read()[filler:] == b"why\n"
        assert (b"the model did not see it" in child.stderr.read()) == text_comes
        assert child.wait(TIMEOUT) == text_comes


def on_a_terminal(*arguments):
    with contextlib.closing(Terminal(*arguments)) as terminal:
        return terminal.read_to_the_end()


def test_an_answer_is_harmless_on_a_terminal_and_unchanged_in_a_pipe(echo_model, shell):
    text = f"{ESCAPES}\rh\r\ni\tj"
    assert f"{SHOWN}\r\nh\r\ni\tj\r\n" in on_a_terminal("run", echo_model, *FLAGS, "-p", text)
    assert shell(f"RUN -p {shlex.quote(text)}")[0] == text + "\n"


def test_file_names_and_arguments_are_harmless(toy_model, tmp_path):
    assert SHOWN in anywarp_cli("run", ESCAPES, "-p", "a", status=1).stderr
    assert "\x1b" not in anywarp_cli("devices", ESCAPES, status=2).stderr
    for shown in (
        on_a_terminal("quantize", toy_model, tmp_path / f"{ESCAPES}.gguf"),
        on_a_terminal("devices", f"--{ESCAPES}"),
        on_a_terminal("perplexity", toy_model, ESCAPES),
    ):
        assert r"a\x1b]52" in shown
        assert not re.search("[\x07\x08\x9b\u202e]|\x1b(]|\\[8m)", shown)


def test_logs_are_harmless():
    program = (
        "import logging, sys; from anywarp.cli import console; console.start()\n"
        "for name in ('anywarp', 'another.library'): logging.getLogger(name).warning(sys.argv[1])\n"
        "raise KeyError(sys.argv[1]) from OSError(sys.argv[1])"
    )
    stderr = subprocess.run([ANYWARP[0], "-c", program, ESCAPES], capture_output=True, encoding="utf-8").stderr
    assert stderr.count(r"a\x1b]52;c;aGk=\x07b\x1b[1A") == 4
    assert stderr == harmless(stderr)


def test_ordinary_text_is_left_alone():
    text = "\tمرحبا\u200f 👩\u200d💻 é\u00a0你好 \\x1b\n"
    assert harmless(text) == text
