"""Real agents do a task of ten turns against the server. `make test-agents` runs this with no network but loopback.

The model is the echo model, and its template is the script: read nine notes with a tool, and then say their words. It
finds the words in the tools' results, so the answer is right only if every call ran and came back into the prompt.
"""

import asyncio
import contextlib
import itertools
import json
import re
import shutil
import subprocess

import pytest

from support.echo_model import LAG, write_echo_model
from support.server import MODEL, Server, wait_until

KEY = "agents-key"
CODEX_MODEL = "gpt-5.2-codex"  # Codex offers its custom tool only to a model whose name it knows
WORDS = [f"word{number}{number}" for number in range(9)]
TASK, ANSWER = "Read the notes.", " ".join(WORDS)
# As long as a small agent's. The script's line takes the last LAG tokens of each prompt, and is never reused.
INSTRUCTIONS = "Be careful and brief. " * 500

# Like Qwen3.5's, it refuses a system message that is not the first.
_TEMPLATE = """\
{{- bos_token + (tools | tojson if tools else '') }}
{%- set found = namespace(words=[]) %}
{%- for m in messages %}
    {{- raise_exception('A system message must come first.') if m.role == 'system' and not loop.first }}
    {{- m.role }}: {{ m.reasoning_content }}{{ m.content }}
    {%- for c in m.tool_calls %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}{{ eos_token }}
    {%- if m.role == 'tool' %}{% set found.words = found.words + [m.content.partition('It says ')[2][:6]] %}{% endif %}
{%- endfor %}
{%- set turn = found.words | length %}
{%- set said = CALL.replace('#', turn | string) if turn < 9 else found.words | join(' ') %}
{%- set counted = said.replace('<tool_call>', '.') | length + 'Step.' | length + 2 %}
{{- '<think>Step.</think>' + said + eos_token + '<|pad|>' * (LAG - 1 - counted) }}"""


@pytest.fixture
def notes(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    for number, word in enumerate(WORDS):
        (folder / f"{number}.txt").write_text(f"It says {word}\n")
    return folder


@pytest.fixture
def home(tmp_path):
    """The environment of an agent, with none of the user's own settings or keys."""
    (folder := tmp_path / "home").mkdir()
    return {"HOME": str(folder), "PATH": "/usr/bin:/bin"}


@contextlib.contextmanager
def scripted(tmp_path, route, tool, **arguments):
    """A server whose model calls `tool`, with the note's number in place of #. It checks the cache afterwards."""
    model = write_echo_model(tmp_path / "model")
    call = f"<tool_call>{json.dumps({'name': tool, 'arguments': arguments})}</tool_call>"
    (model / "chat_template.jinja").write_text(_TEMPLATE.replace("LAG", str(LAG)).replace("CALL", json.dumps(call)))
    # A token is a byte, so prompts are long. The window keeps them cheap.
    window = {"use_sliding_window": True, "sliding_window": LAG + 32, "max_window_layers": 0}
    config = json.loads((model / "config.json").read_text()) | window | {"max_position_embeddings": 1 << 17}
    (model / "config.json").write_text(json.dumps(config))
    with Server(model, "--kv-cache-memory-bytes", 256 << 20, "--served-model-name", CODEX_MODEL, key=KEY) as server:
        yield server
        pattern = rf"POST {route} 200 .* prompt=(\d+) cached=(\d+) "
        wait_until(lambda: len(re.findall(pattern, server.log)) >= 10)
        turns = [(int(prompt), int(cached)) for prompt, cached in re.findall(pattern, server.log)]
        reused = [cached / earlier for (earlier, _), (_, cached) in itertools.pairwise(turns)]
        print(f"\n{turns[0][0]} to {turns[-1][0]} tokens; {min(reused):.1%} to {max(reused):.1%} of each reused")
        assert len(turns) == 10
        assert min(reused) >= 0.9
        assert server.metric("errors_total") == 0, server.log


def reader(notes):
    def read(name: str) -> str:
        """Reads a note."""
        return (notes / name).read_text()

    return read


def run(command, folder, env):
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 600}
    result = subprocess.run(command, cwd=folder, env=env, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


@pytest.fixture(scope="module")
def loop():
    """openai-agents keeps its connections from one run to the next."""
    with contextlib.closing(asyncio.new_event_loop()) as shared:
        yield shared


@pytest.mark.parametrize("stream", [False, True])
def test_openai_agents(tmp_path, notes, monkeypatch, loop, stream):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    import agents

    async def work():
        agent = agents.Agent(
            "reader", instructions=INSTRUCTIONS, model=MODEL, tools=[agents.function_tool(reader(notes))]
        )
        if not stream:
            return await agents.Runner.run(agent, TASK)
        result = agents.Runner.run_streamed(agent, TASK, auto_previous_response_id=True)
        async for _ in result.stream_events():
            pass
        return result

    with scripted(tmp_path, "/v1/responses", "read", name="#.txt") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        assert loop.run_until_complete(work()).final_output == ANSWER


@pytest.mark.parametrize(("provider", "route"), [("openai", "/v1/responses"), ("anthropic", "/v1/messages")])
def test_pydantic_ai(tmp_path, notes, monkeypatch, provider, route):
    import pydantic_ai

    with scripted(tmp_path, route, "read", name="#.txt") as server:
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url + "/v1" * (provider == "openai"))
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
        agent = pydantic_ai.Agent(f"{provider}:{MODEL}", instructions=INSTRUCTIONS, tools=[reader(notes)])
        assert agent.run_sync(TASK).output == ANSWER


@pytest.mark.parametrize(
    ("model", "tool", "arguments"),
    [
        (MODEL, "exec_command", {"cmd": "cat #.txt", "login": False}),
        (CODEX_MODEL, "apply_patch", {"input": "*** Begin Patch\n*** Add File: It says word##\n+\n*** End Patch\n"}),
    ],
)
def test_codex(tmp_path, notes, home, model, tool, arguments):
    codex = program("codex")
    with scripted(tmp_path, "/v1/responses", tool, **arguments) as server:
        settings = {
            "model_provider": "anywarp",
            "model_providers.anywarp.name": "anywarp",
            "model_providers.anywarp.base_url": f"{server.url}/v1",
            "model_providers.anywarp.env_key": "ANYWARP_API_KEY",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
        }
        flags = [f"--config={name}={json.dumps(value)}" for name, value in settings.items()]
        command = [
            codex,
            "exec",
            "--skip-git-repo-check",
            "--sandbox",
            "workspace-write",
            "--model",
            model,
            *flags,
            TASK,
        ]
        assert run(command, notes, home | {"ANYWARP_API_KEY": KEY}) == ANSWER


def test_claude_code(tmp_path, notes, home):
    claude = program("claude")
    with scripted(tmp_path, "/v1/messages", "Read", file_path=f"{notes}/#.txt") as server:
        env = {
            "ANTHROPIC_BASE_URL": server.url,
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_MODEL": MODEL,
            "ANTHROPIC_DEFAULT_HAIKU_MODEL": MODEL,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
        }
        assert run([claude, "--print", TASK], notes, home | env) == ANSWER
