"""Harmony and Gemma 4, whose markers are special tokens, through each protocol and through LLM.chat."""

import json

import jsonschema
import pytest

import anywarp
from anywarp.text.formats.gemma import GEMMA_4
from anywarp.text.formats.harmony import HARMONY
from support.chats import both_ways, tool, user
from support.echo_model import write_echo_model
from support.protocols import message_both_ways, respond_both_ways
from support.server import Server

NEXT = "<|end|><|start|>assistant"
# The format, its reasoning "hm", what starts the answer, text before a call, and the token that ends a call.
FAMILIES = {
    "harmony": (
        HARMONY,
        f"<|channel|>analysis<|message|>hm{NEXT}",
        "<|channel|>final<|message|>",
        f"<|channel|>commentary<|message|>Wait.{NEXT}",
        "<|call|>",
    ),
    "gemma4": (GEMMA_4, "<|channel>thought\nhm\n<channel|>", "", "Wait.", "<|tool_response>"),
}
DICE = tool("dice", label={"type": "string", "maxLength": 4}, sides={"enum": [6, 20]})
ARGUMENTS = '{"label": "北\\"", "sides": 20}'


@pytest.mark.parametrize("family", FAMILIES)
def test_reasoning_calls_and_formats(tmp_path, family):
    form, thoughts, final, preamble, call_end = FAMILIES[family]
    calling, schema = thoughts + preamble + form.calls.write([("dice", ARGUMENTS)]), DICE["function"]["parameters"]
    with Server(write_echo_model(tmp_path, family)) as server, server.client() as client, server.anthropic() as other:
        assert both_ways(client, f"{thoughts}{final}So. hm!", stop="hm") == ("hm", "So. ", [], "stop")
        for tools in ([DICE], [tool("dice", True, **schema["properties"])]):
            expected = ("hm", "Wait.", [("dice", ARGUMENTS)], "tool_calls")
            assert both_ways(client, f"{calling}{call_end}Never.", tools=tools) == expected
            assert both_ways(client, f"{thoughts}{final}So.", tools=tools) == ("hm", "So.", [], "stop")

        for seed, choice in enumerate(["required", {"type": "function", "function": {"name": "dice"}}]):
            fields = {"tools": [DICE], "tool_choice": choice, "seed": seed, "parallel_tool_calls": False}
            reasoning, content, [(_, arguments)], _ = both_ways(client, f"{thoughts}{final}No.", **fields)
            assert (reasoning, content) == ("hm", "")
            jsonschema.validate(json.loads(arguments), schema)
        wanted = {"type": "json_schema", "json_schema": {"name": "dice", "schema": schema}}
        reasoning, content, *_ = both_ways(client, f"{thoughts}{final}No.", response_format=wanted, seed=1)
        assert reasoning == "hm"
        jsonschema.validate(json.loads(content), schema)

        assert respond_both_ways(client, calling, tools=[{"type": "function", **DICE["function"]}]) == [
            ("reasoning", "hm"),
            ("message", "Wait."),
            ("function_call", "dice", ARGUMENTS),
        ]
        thinking = {"type": "enabled", "budget_tokens": 1024}
        blocks = [("thinking", "hm"), ("text", "Wait."), ("tool_use", "dice", json.loads(ARGUMENTS))]
        tools = [{"name": "dice", "input_schema": schema}]
        assert message_both_ways(other, calling, tools=tools, thinking=thinking) == (blocks, "tool_use")

    with anywarp.LLM(tmp_path, "cpu", threads=1) as llm:
        text = llm.chat(user(""), chat_template_kwargs={"said": f"{thoughts}{final}So."}).text
        assert text == "<think>\nhm\n</think>\n\nSo."
        assert "assistant: So." in llm.tokenizer.chat_style.render([{"role": "assistant", "content": text}, *user("?")])
