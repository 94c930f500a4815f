"""Command lines that were written for vLLM."""

import json
import shlex

import pytest
import typer.main
from typer.testing import CliRunner

from anywarp._engine import model_options
from anywarp.cli import app, console
from anywarp.cli.vllm_flags import ALIASES, NAMES, REFUSED, UNNEEDED, UNNEEDED_SWITCHES
from support.server import Server

COMMANDS = typer.main.get_command(app).commands


@pytest.fixture
def notes(monkeypatch):
    said = []
    monkeypatch.setattr(console, "note", said.append)
    return said


def parsed(line, command="serve"):
    return COMMANDS[command].make_context(command, shlex.split(line)).params


def refusal(line, command="serve"):
    result = CliRunner().invoke(app, [command, *shlex.split(line)])
    assert result.exit_code == 2, result.output
    return result.output


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("m -tp 2 --gpu_memory_utilization=0.5", "m --tensor-parallel-size 2 --gpu-memory-utilization 0.5"),
        ("-tp=4 --model a_b.c", "a_b.c --tensor-parallel-size 4"),
        ("m --tensor-parallel 2", "m --tensor-parallel-size 2"),
        ("m --max-model-len 32k --max_num_batched_tokens 8K", "m --max-model-len 32000 --max-num-batched-tokens 8192"),
        (
            "m --max-model-len 4.1k --kv-cache-memory-bytes 4G",
            "m --max-model-len 4100 --kv-cache-memory-bytes 4294967296",
        ),
        ("m --max-model-len 9 --max-model-len -1", "m"),
        ("m --max-model-len auto", "m"),
        (
            "m --served-model-name a b --api-key c d",
            "m --served-model-name=a --served-model-name=b --api-key=c --api-key=d",
        ),
        ("--served-model-name a b --model m", "m --served-model-name=a --served-model-name=b"),
        ("--api-key k m --port 1", "m --api-key=k --port 1"),
        ("--trust-remote-code m --swap-space 4", "m"),
        ("m --load_format dummy", "m --random-weights"),
        ("m --kv-cache-dtype fp8_e5m2", "m --kv-cache-dtype fp8"),
        (
            "m -tp 2 -pp 3 -pcp 2 -dp 3 -ep -dcp 2",
            "m --tensor-parallel-size 4 --pipeline-parallel-size 3 --data-parallel-size 3",
        ),
        ("m -pp 1 --nnodes 1 --runner generate --no-headless --revision main", "m"),
        ("m -O3 -O 2 -cc.mode 3 --cc '{}' --q awq -q gptq --cudagraph-capture-sizes 1 2 4 --seed -1", "m"),
        ("m --disable-log-requests --no-async-scheduling --no-disable-cascade-attn --enable-custom-all-reduce", "m"),
    ],
)
def test_a_line_means_what_ours_does(theirs, ours, notes):
    assert parsed(theirs) == parsed(ours)


def test_values_are_left_as_they_are(notes):
    given = parsed("-p --a_b.c --system -tp --stop 32k --stop=a=b --seed 3 -tp 2 -- -m", "run")
    assert (given["prompt"], given["system"], list(given["stop"])) == ("--a_b.c", "-tp", ["32k", "a=b"])
    assert (given["seed"], given["tensor_parallel_size"], given["model"]) == (3, 2, "-m")
    given = parsed("m -p24 -n 6 -r1", "bench")  # in vLLM, -n and -r concern machines
    assert (given["prompt"], given["steps"], given["repetitions"]) == (24, 6, 1)
    assert notes == []


@pytest.mark.parametrize(
    ("line", "name", "wanted"),
    [
        (
            "--hf-overrides.a.b_c 2 --hf_overrides.a.d=x.y --hf-overrides.n 8K --hf-overrides.l+ p,q",
            "hf_overrides",
            {"a": {"b_c": 2, "d": "x.y"}, "n": 8192, "l": ["p", "q"]},
        ),
        (
            """--rope-scaling '{"factor": 2}' --hf-overrides '{"a": 1}' --rope-theta 1e6""",
            "hf_overrides",
            {"a": 1, "rope_scaling": {"factor": 2}, "rope_theta": 1e6},
        ),
        ("--default-chat-template-kwargs.thinking false", "default_chat_template_kwargs", {"thinking": False}),
        (
            "--generation-config vllm --override-generation-config.top_k 5",
            "override_generation_config",
            {"temperature": None, "top_k": 5, "top_p": None, "min_p": None, "repetition_penalty": None},
        ),
    ],
)
def test_keys_gather_into_an_object(line, name, wanted):
    assert json.loads(parsed(f"m {line}")[name]) == wanted


@pytest.mark.parametrize(
    "line",
    [
        """--speculative_config '{"method": "deepseek_mtp", "num_speculative_tokens": 2, "quantization": "w8"}'""",
        "--speculative-config.method mtp --speculative-config.num_speculative_tokens 2 -sc.attention_backend=A_B",
        """-sc '{"method": "mtp"}' --spec-tokens 2""",
        "--spec-method qwen3_5_mtp --spec_tokens 2",
    ],
)
def test_drafts_in_each_spelling(line):
    options = model_options(speculative_config=parsed(f"m {line}")["speculative_config"])
    assert (options.speculative, options.num_speculative_tokens) == (b"mtp", 2)


def test_a_config_file_yields_to_the_line(tmp_path, notes):
    file = tmp_path / "serve.yaml"
    text = "model: stored\nport: 7\nmax_model_len: 2k\nserved-model-name: [a, b]\napi-key: old\nenforce-eager: true\n"
    file.write_text(f"{text}random-weights: false\nhf-overrides:\n  a: 1\n  b: 2\n", "utf-8-sig", newline="\r\n")
    given = parsed(f"--config {file} --port 8 --hf-overrides.b 3 --api-key new newer")
    assert (given["model"], given["port"], given["max_model_len"], given["random_weights"]) == (
        "stored",
        8,
        2000,
        False,
    )
    assert (list(given["served_model_name"]), list(given["api_key"])) == (["a", "b"], ["new", "newer"])
    assert json.loads(given["hf_overrides"]) == {"a": 1, "b": 3}
    assert notes == ["Not needed here, and ignored: --enforce-eager."]
    assert parsed(f"m --config {file}")["model"] == "m"

    for text, cause in [
        ("a: [", "not valid YAML"),
        ("- port", "must hold flags"),
        ("prot: 1", "'prot', which is not a flag"),
        ("enforce-eager: maybe", "true or false"),
        ("ssl-keyfile: k", "lacks vLLM's --ssl-keyfile"),
    ]:
        file.write_text(text)
        assert cause in refusal(f"m --config {file}")


@pytest.mark.parametrize(
    ("line", "causes"),
    [
        ("--nnodes 2 --headless --lora-modules a=b c=d", ["--nnodes.", "--headless.", "mpiexec", "--lora-modules."]),
        ("--revision v2 --logits_processors x:Y", ["vLLM's --revision", "vLLM's --logits-processors"]),
        ("--generation-config ./folder", ["--override-generation-config"]),
        ("--trust-remote-cod", ["No such option", "--trust-remote-cod"]),
        ("--swap-space --api-key k", ["--swap-space needs a value"]),
        ("--enforce-eager=false", ["takes no value"]),
        ("--port.a 1", ["cannot have a dot"]),
        ("-pcp 0", ["--prefill-context-parallel-size must be a whole number"]),
        ("--max-model-len 32kb", ["--max-model-len"]),
        ("--kv-cache-dtype nvfp4", ["nvfp4", "int8"]),
        ("--hf-overrides [1]", ["hf_overrides must be a JSON object"]),
        ("--config absent.yaml", ["Cannot read absent.yaml"]),
        ("--chat-template absent.jinja", ["no chat template file absent.jinja"]),
    ],
)
def test_refusals_name_the_flag(line, causes):
    shown = refusal(f"absent {line}")
    assert [cause for cause in causes if cause not in shown] == []


def test_each_flag_has_one_meaning():
    own = {spelling[2:] for parameter in COMMANDS["serve"].params for spelling in parameter.opts}
    assert not own & NAMES
    assert set(ALIASES.values()) <= own | NAMES
    assert len(UNNEEDED | UNNEEDED_SWITCHES | set(REFUSED)) == len(UNNEEDED) + len(UNNEEDED_SWITCHES) + len(REFUSED)


def test_a_launch_line_starts_and_its_overrides_reach_requests(echo_model):
    line = """second third --trust-remote-code -q awq --dtype float --max_model_len 2K --enable-auto-tool-choice
        -sc.method ngram --tool-call-parser hermes --allowed-origins '["https://a.test", "https://b.test"]'
        --override-generation-config '{"temperature": 0, "max_new_tokens": 5}'
        --default-chat-template-kwargs.said 'a long default'"""
    with Server(echo_model, "--served-model-name", *shlex.split(line)) as server:
        (ignored,) = [line for line in server.log.splitlines() if "Not needed" in line]
        assert "--trust-remote-code (a checkpoint's code is never run)" in ignored
        assert all(flag in ignored for flag in ("--quantization", "--enable-auto-tool-choice", "--tool-call-parser"))
        assert "in float32, context of 2048 tokens" in server.log

        def answer(**fields):
            body = {"model": "third", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 99, **fields}
            response = server.call("/v1/chat/completions", body, headers={"Origin": "https://b.test"})
            assert response.getheader("access-control-allow-origin") == "https://b.test"
            assert response.status == 200, response.text
            choice = response.json["choices"][0]
            return choice["message"]["content"], choice["finish_reason"]

        assert answer() == ("a lon", "length")
        assert answer(chat_template_kwargs={"said": "own"}) == ("own", "stop")
