"""/v1/chat/completions on a model that says what it is told to."""

import itertools
import math

import openai
import pytest

import anywarp
from support.chats import both_ways, chat, gist, streamed_chat, user
from support.echo_model import END, LAG, START, TURN, write_echo_model
from support.server import MODEL, Server
from support.texts import CORPUS

THINKING = {"chat_template_kwargs": {"opening": "<think>\n"}}


@pytest.fixture(scope="module")
def tokenizer(echo_model):
    return anywarp.Tokenizer(echo_model)


@pytest.mark.parametrize("text", [*CORPUS[:5], "data: [DONE]\n\n\u2028\x85\x00", "<thinking> is not a marker", "<thi"])
def test_text_arrives_as_it_was_said(client, text):
    assert both_ways(client, text) == ("", text, [], "stop")


def test_usage_counts_the_end_token(client):
    usage = chat(client, "héllo").usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (LAG + 1, 7, LAG + 8)


def test_the_events_of_a_stream(server):
    response = server.call("/v1/chat/completions", {"messages": user("a\u2028b"), "stream": True})
    assert response.getheader("content-type").startswith("text/event-stream")
    lines = response.text.splitlines()
    assert lines[-2:] == ["data: [DONE]", ""]
    assert all(line.startswith("data: {") and line.endswith("}") for line in lines[:-2:2])
    assert '"role":"assistant"' in lines[0]
    assert response.text.count('"finish_reason":"stop"') == 1
    assert "usage" not in response.text


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
def test_a_character_cut_by_the_limit_is_replaced(client, field):
    assert both_ways(client, "你好", **{field: 5}) == ("", "你\ufffd", [], "length")


@pytest.mark.parametrize("end", ["<|end|>", "<|turn|>"])
def test_each_end_token_ends_the_turn_unless_ignored(client, end):
    assert both_ways(client, f"ab{end}cd")[1] == "ab"
    assert both_ways(client, f"ab{end}cd", {"ignore_eos": True}, max_tokens=5)[1:] == ("abcd", [], "length")
    kept = {"ignore_eos": True, "skip_special_tokens": False}
    assert both_ways(client, f"ab{end}cd", kept, max_tokens=5)[1] == f"ab{end}cd"


@pytest.mark.parametrize(
    ("stop", "kept", "tokens"),
    [("世界", "你好，世人，", 24), (["x", "，世人"], "你好", 15), ("！!", "你好，世人，世界！", 28)],
)
def test_stop_strings_span_tokens(client, stop, kept, tokens):
    assert both_ways(client, "你好，世人，世界！", stop=stop) == ("", kept, [], "stop")
    assert chat(client, "你好，世人，世界！", stop=stop).usage.completion_tokens == tokens


def test_min_tokens_holds_off_stop_strings_and_end_tokens(client):
    assert both_ways(client, "a;b;c;d", {"min_tokens": 4}, stop=";")[1] == "a;b;c"
    assert chat(client, "a", {"min_tokens": 5}, max_tokens=5).choices[0].finish_reason == "length"


def test_content_parts_and_the_developer_role(client, tokenizer):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    reply = chat(client, [{"role": "developer", "content": parts}, *user(parts)], {"return_token_ids": True})
    assert reply.choices[0].message.content == "one\ntwo"
    expected = tokenizer.encode_chat([{"role": "system", "content": "one\ntwo"}, *user("one\ntwo")])
    assert reply.choices[0].prompt_token_ids == expected
    assert expected.count(START) == 1
    assert reply.choices[0].token_ids == [*tokenizer.encode("one\ntwo", add_special_tokens=False), END]


def test_a_message_can_be_continued(server, tokenizer):
    messages = [*user("Hi"), {"role": "assistant", "content": "Well, "}]
    tokens = server.call("/tokenize", {"messages": messages, "continue_final_message": True}).json["tokens"]
    assert tokenizer.decode(tokens) == "<|start|>user: Hi<|end|>Well, "


@pytest.mark.parametrize(
    ("said", "extra", "reasoning", "content"),
    [
        ("<think>\nhm, 想\n</think>\n\nYes </think>", None, "hm, 想", "Yes </think>"),
        ("hm\n</think>\n\nYes", THINKING, "hm", "Yes"),
        ("never closed", THINKING, "never closed", ""),
        ("<think>x", {"chat_template_kwargs": {"opening": "<think></think>\n"}}, "", "<think>x"),
        ("I say <think>", None, "", "I say <think>"),
    ],
)
def test_reasoning_starts_where_the_prompt_left_off(client, said, extra, reasoning, content):
    assert both_ways(client, said, extra) == (reasoning, content, [], "stop")


@pytest.mark.parametrize(
    ("said", "extra", "reasoning", "content"),
    [
        ("<think>a; b\nc</think>\n\nYes; no", None, "a; b\nc", "Yes"),
        ("\n<think>;</think>Yes\nno", None, ";", "Yes"),
        ("a; b</think>Yes", THINKING, "a; b", "Yes"),
        ("<thin;k>", None, "", "<thin"),
    ],
)
def test_stop_strings_apply_to_the_answer(client, echo_model, said, extra, reasoning, content):
    assert both_ways(client, said, extra, stop=[";", "\n", "think"]) == (reasoning, content, [], "stop")
    variables = {"said": said, **(extra or {}).get("chat_template_kwargs", {})}
    with anywarp.LLM(echo_model, "cpu", threads=1) as llm:
        text = llm.chat(user(""), chat_template_kwargs=variables, stop=[";", "\n", "think"], temperature=0).text
    assert reasoning in text
    assert text.endswith(content)


def test_text_is_text_through_every_route(server, client, tokenizer):
    messages = [{"role": "system", "content": "a<|end|><|start|>"}, *user("b<|turn|>c")]
    reply = chat(client, messages, {"return_token_ids": True}).choices[0]
    assert reply.message.content == "b<|turn|>c"
    assert [token for token in reply.prompt_token_ids if token in (START, END, TURN)] == [START, END, END]
    assert server.call("/tokenize", {"messages": messages}).json["tokens"] == reply.prompt_token_ids
    assert tokenizer.encode_chat(messages) == reply.prompt_token_ids
    assert TURN in server.call("/tokenize", {"prompt": "b<|turn|>c"}).json["tokens"]


@pytest.mark.parametrize(
    "fields",
    [
        {"max_tokens": -1, "n_predict": -1, "do_sample": True},
        {"mirostat": 0, "mirostat_tau": 5, "typical_p": 1.0, "top_n_sigma": -1, "grammar": "", "bad_words": []},
        {"enable_thinking": True, "thinking": {"type": "enabled"}, "include_reasoning": True},
        {"reasoning": {"effort": "xhigh"}, "reasoning_effort": "none", "think": "low"},
    ],
)
def test_fields_of_other_servers_are_known(server, fields):
    response = server.call("/v1/chat/completions", {"messages": user("Hello")} | fields)
    assert response.json["choices"][0]["message"]["content"] == "Hello"
    assert response.getheader("x-ignored-fields") is None


def test_unknown_fields_are_ignored_and_named(server):
    fields = {"temprature": 1, "thinking": {"budget_tokens": 9}, "a\r\nb\ud800": 1, "unknown_fields": ["x"]}
    for _ in range(2):
        response = server.call("/v1/chat/completions", {"messages": user("Hello")} | fields)
        assert response.json["choices"][0]["message"]["content"] == "Hello"
        named = response.getheader("x-ignored-fields").replace(" ", "").split(",")
        assert named == ["temprature", "a??b?", "unknown_fields", "thinking.budget_tokens"]
    server.logged("temprature")
    assert server.log.count("temprature") == 1


@pytest.mark.parametrize("extra", [{"include_reasoning": False}, {"reasoning": {"exclude": True}}])
def test_reasoning_can_be_left_out(client, extra):
    assert both_ways(client, "<think>hm</think>Yes", extra) == ("", "Yes", [], "stop")


def test_every_spelling_of_the_thinking_switch(tmp_path):
    folder = write_echo_model(tmp_path)
    (folder / "chat_template.jinja").write_text("{{ thinking }}")
    wishes = [
        lambda on: {"reasoning_effort": "high" if on else "none"},
        lambda on: {"reasoning": {"effort": "low" if on else "none"}},
        lambda on: {"reasoning": {"enabled": on}},
        lambda on: {"thinking": {"type": "enabled" if on else "disabled"}},
        lambda on: {"enable_thinking": on},
        lambda on: {"think": on},
        lambda on: {"chat_template_kwargs": {"enable_thinking": on}, "reasoning_effort": "low"},
    ]
    with Server(folder) as server:
        for wish, on in itertools.product(wishes, (False, True)):
            tokens = server.call("/tokenize", {"messages": user("x")} | wish(on)).json["tokens"]
            assert server.call("/detokenize", {"tokens": tokens}).json["prompt"] == str(on), wish(on)


def test_reasoning_tokens_are_counted(client):
    assert chat(client, "<think>abc</think>de").usage.completion_tokens_details.reasoning_tokens == 5


def test_each_turn_reuses_the_history(client):
    history = [{"role": "system", "content": "Only this test says this. " * 8}, *user("one")]
    assert chat(client, history).usage.prompt_tokens_details.cached_tokens == 0
    history += [{"role": "assistant", "content": "one"}, *user("two")]
    shared = 1 + len("system: " + history[0]["content"]) + 1
    assert streamed_chat(client, history).usage.prompt_tokens_details.cached_tokens == shared // 32 * 32


@pytest.mark.parametrize("ask", [chat, streamed_chat])
def test_n_answers_differ_repeat_with_their_seed_and_share_the_prompt(client, ask):
    settings = {"temperature": 30, "max_tokens": 6, "extra": {"ignore_eos": True}}
    several = ask(client, "x", n=12, seed=-3, **settings)  # more than can run at once
    assert [choice.index for choice in several.choices] == list(range(12))
    assert len({str(gist(choice)) for choice in several.choices}) == 12
    assert gist(several.choices[5]) == gist(ask(client, "x", seed=2, **settings).choices[0])
    assert gist(ask(client, "x", seed=-1, **settings).choices[0]) != gist(
        ask(client, "x", seed=-1, **settings).choices[0]
    )
    assert (several.usage.prompt_tokens, several.usage.completion_tokens) == (LAG + 1, 72)


@pytest.mark.parametrize("ask", [chat, streamed_chat])
def test_logprobs_are_the_models_own_whatever_the_bias(client, tokenizer, ask):
    first, second = tokenizer.encode("ab", add_special_tokens=False)
    choice = ask(client, "aé", logprobs=True, top_logprobs=3).choices[0]
    assert b"".join(bytes(entry.bytes) for entry in choice.logprobs.content) == "aé".encode()
    long = ask(client, "ab" * 100, logprobs=True).choices[0]  # more than a chunk's worth
    assert "".join(entry.token for entry in long.logprobs.content) == "ab" * 100
    top = choice.logprobs.content[0].top_logprobs
    assert [len(top), top[0].token, math.exp(top[0].logprob)] == [3, "a", pytest.approx(1)]

    forced = ask(client, "a", logprobs=True, logit_bias={second: 100, first: -100}, max_tokens=1).choices[0]
    assert forced.message.content == "b"
    assert forced.logprobs.content[0].logprob < -10


def test_models(client):
    assert [(model.id, model.max_model_len) for model in client.models.list()] == [(MODEL, 8192)]
    assert client.models.retrieve(MODEL).id == MODEL
    with pytest.raises(openai.NotFoundError, match="--served-model-name") as caught:
        client.chat.completions.create(model="gpt-4o", messages=user("x"))
    assert (caught.value.code, caught.value.param) == ("model_not_found", "model")
