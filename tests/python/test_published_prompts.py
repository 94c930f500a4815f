"""Prompts that their publishers build in code. The expected ones were checked against that code."""

import hashlib
import json

import pytest

from anywarp import Tokenizer
from anywarp.text.formats.kimi_typescript import as_typescript
from support.chats import tool, user
from support.templates import TEMPLATES
from support.texts import write_tokenizer

CALLS = [
    {"id": name, "function": {"name": name, "arguments": given}}
    for name, given in [("f", '{"a": "1", "b": [1]}'), ("g", "{}")]
]
CHAT = [
    {"role": "system", "content": "Be brief."},
    *user("Hi"),
    {"role": "assistant", "reasoning_content": "Old.", "content": "Hello"},
    *user("Go"),
    {"role": "assistant", "reasoning_content": "New.", "content": "Wait.", "tool_calls": CALLS},
    {"role": "tool", "tool_call_id": "g", "content": "G"},
    {"role": "tool", "tool_call_id": "f", "content": "F"},
]
V32, V4 = {"model_type": "deepseek_v32"}, {"model_type": "deepseek_v4"}
V4_0731 = V4 | {"dspark_block_size": 5}


def deepseek(folder, config):
    (write_tokenizer(folder, chat_template=None) / "config.json").write_text(json.dumps(config))
    return Tokenizer(folder).chat_style


@pytest.mark.parametrize(
    ("config", "variables", "digest"),
    [
        (V32, {}, "9f57a680348e1bf8"),
        (V32, {"enable_thinking": True}, "4a28ac0d825516d9"),
        (V4, {"enable_thinking": False}, "7946756b4df54370"),
        (V4, {"reasoning_effort": "high"}, "3166e623f72ea30f"),
        (V4, {"reasoning_effort": "max"}, "c1ef8a6633f21607"),
        (V4_0731, {"reasoning_effort": "max"}, "ef64e35bdd99efe8"),
    ],
)
def test_deepseek_gets_the_bytes_of_its_encoder(tmp_path, config, variables, digest):
    prompt = deepseek(tmp_path, config).render(CHAT, [tool("f"), tool("g")], variables)
    assert hashlib.sha256(prompt.encode()).hexdigest()[:16] == digest, prompt


@pytest.mark.parametrize(("config", "opener"), [(V32, "</think>"), (V4, "<think>")])
def test_deepseek_without_tools_drops_earlier_reasoning(tmp_path, config, opener):
    assert deepseek(tmp_path, config).render(CHAT[:4]) == (
        "<｜begin▁of▁sentence｜>Be brief.<｜User｜>Hi<｜Assistant｜></think>Hello<｜end▁of▁sentence｜>"
        f"<｜User｜>Go<｜Assistant｜>{opener}"
    )


@pytest.mark.parametrize("name", ["hermes", "qwen-xml", "glm-4.7", "mistral", "minimax-m2", "phi-4-mini"])
def test_results_without_ids_follow_the_order_of_the_calls(tmp_path, name):
    prompt = Tokenizer(write_tokenizer(tmp_path, chat_template=TEMPLATES[name])).chat_style.render(CHAT)
    assert prompt.endswith("<|tool|>F<|end|><|tool|>G<|end|>")


def test_mistral_gets_earlier_reasoning_between_its_marks(tmp_path):
    style = Tokenizer(write_tokenizer(tmp_path, chat_template="{# [THINK] #}" + TEMPLATES["mistral"])).chat_style
    assert "[THINK]Old.[/THINK]Hello" in style.render(CHAT[:4])


PARAMETERS = {
    "properties": {
        "to": {"type": "array", "items": {"$ref": "#/$defs/User", "description": "One."}, "minItems": 1},
        "cc": {"anyOf": [{"type": "integer"}, {"enum": ["all", None]}], "default": "all"},
    },
    "required": ["to"],
    "$defs": {
        "User": {"type": "object", "properties": {"id": {"type": ["string", "null"]}}, "additionalProperties": False}
    },
}
MAIL = {"type": "function", "function": {"name": "mail", "description": "Sends.\nSoon.", "parameters": PARAMETERS}}
TYPESCRIPT = """\
# Tools

## functions
namespace functions {
interface User {
  id?: string | null,
  [k: string]: never
}
// Sends.
// Soon.
type mail = (_: {
  // minItems: 1
  to: Array<
    // One.
    User
  >,
  // Default: "all"
  cc?: number | "all" | None
}) => any;
}
"""


def test_kimi_gets_its_tools_as_typescript_where_they_have_that_form(tmp_path):
    template = TEMPLATES["kimi-ids"].replace("tools | tojson", "tools_ts_str or tools | tojson")
    tokenizer = Tokenizer(write_tokenizer(tmp_path, chat_template=template))
    assert as_typescript([MAIL]) == TYPESCRIPT
    assert TYPESCRIPT in tokenizer.chat_style.render(user("Hi"), [MAIL])
    assert '{"oneOf": []}' in tokenizer.chat_style.render(user("Hi"), [tool("f", a={"oneOf": []})])
    built = tokenizer.chat_style.render(user("Hi"), [tool("f", a={"type": "array", "items": {"type": "|start|"}})])
    assert "Array<|start|>" in built
    assert tokenizer.bos_token_id not in tokenizer.encode(built, add_special_tokens=False)
