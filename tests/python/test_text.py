"""Token ids and chat templates against what transformers gave. Needs no library."""

import json
import random
import shutil

import pytest

from anywarp import BadModelError, InvalidArgumentError, Tokenizer
from anywarp.text import long_text
from support import trained
from support.texts import CHATS, CORPUS, RICH_TEMPLATE, write_tokenizer

EXPECTED = trained.expected("texts")
HI = [{"role": "user", "content": "Hi"}]
PARTS = [{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]


@pytest.fixture(scope="module", params=["trained", "byte-level", "sentencepiece"])
def kind_and_tokenizer(request, tmp_path_factory):
    kind = request.param
    if kind == "trained":
        return kind, Tokenizer(request.getfixturevalue("trained_model"))
    config = {"chat_template": RICH_TEMPLATE} if kind == "byte-level" else {}
    return kind, Tokenizer(write_tokenizer(tmp_path_factory.mktemp(kind), kind, **config))


def render(folder, template, messages=HI, **variables):
    return Tokenizer(write_tokenizer(folder, chat_template=template)).chat_template.render(messages, variables)


def test_ids_and_back(kind_and_tokenizer):
    kind, tokenizer = kind_and_tokenizer
    ids = [tokenizer.encode(text) for text in CORPUS]
    assert ids == EXPECTED[f"{kind} ids"]
    assert [tokenizer.decode(each) for each in ids] == EXPECTED[f"{kind} decoded"]


@pytest.mark.parametrize("chat", CHATS)
def test_chat(kind_and_tokenizer, chat):
    kind, tokenizer = kind_and_tokenizer
    assert tokenizer.chat_template.render(*CHATS[chat]) == EXPECTED[f"{kind} {chat}"]["text"]
    assert tokenizer.encode_chat(*CHATS[chat]) == EXPECTED[f"{kind} {chat}"]["ids"]


def test_a_long_text_is_tokenized_in_windows_to_the_same_ids(kind_and_tokenizer, monkeypatch):
    tokenizer, rng, lengths = kind_and_tokenizer[1], random.Random(0), []
    whole = tokenizer._backend.encode
    monkeypatch.setattr(
        tokenizer._backend, "encode", lambda text, *a, **k: lengths.append(len(text)) or whole(text, *a, **k)
    )
    size = 2 * long_text.WINDOW + 999
    texts = ["".join(rng.choices(CORPUS, k=size // 30))]
    texts += ["x" + (run * size)[:size] for run in (" ", "=", "12", "你好", "the", "<|end|>", "e\u0301")]
    for text in texts:
        assert tokenizer.encode(text) == whole(text, True), text[:20]
    assert max(lengths) < 1.1 * long_text.WINDOW
    assert 9 < len(tokenizer.encode(texts[0], limit=9)) < len(whole(texts[0])) * 0.6


def test_the_template_is_read_with_the_tokenizer(tmp_path):
    (write_tokenizer(tmp_path / "model") / "chat_template.jinja").write_text("Mine: {{ messages[0].content }}")
    tokenizer = Tokenizer(tmp_path / "model")
    shutil.rmtree(tmp_path / "model")
    assert tokenizer.decode(tokenizer.encode_chat(HI)) == "Mine: Hi"


def test_one_start_token(tmp_path, caplog):
    tokenizer = Tokenizer(write_tokenizer(tmp_path))
    assert tokenizer.encode_chat(HI).count(tokenizer.bos_token_id) == 1
    assert tokenizer.encode("Hi").count(tokenizer.bos_token_id) == 1
    assert not caplog.text
    tokenizer.encode("<|start|>Hi")
    assert "two start tokens" in caplog.text


def test_every_place_a_template_is_stored(tmp_path):
    named = [{"name": "tool_use", "template": "listed tools"}, {"name": "default", "template": "listed"}]
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": "json"}))
    assert render(tmp_path, None) == "json"
    assert render(tmp_path, "entry") == "entry"
    assert render(tmp_path, named) == "listed"
    assert render(tmp_path, named, tools=[]) == "listed tools"
    (tmp_path / "chat_template.jinja").write_text("file")
    assert render(tmp_path, named, tools=[]) == "file"
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("file tools")
    assert render(tmp_path, named) == "file"
    assert render(tmp_path, named, tools=[]) == "file tools"


def test_special_tokens_of_older_folders(tmp_path):
    write_tokenizer(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text("{}")
    (tmp_path / "special_tokens_map.json").write_text(json.dumps({"eos_token": {"content": "<|image|>"}}))
    assert Tokenizer(tmp_path).eos_token_id == 3


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{{ '' + m.content }}", "a\nb"),
        ("{{ m.content }}", "a\nb"),
        ("{{ m.content | tojson }}", '"a\\nb"'),
        ("{% if m.content is string %}{{ m.content }}{% endif %}", "a\nb"),
        ("{% for part in m.content %}({{ part.text }}){% endfor %}", "(a)(b)"),
    ],
)
def test_parts_are_joined_unless_the_template_reads_them(tmp_path, body, expected):
    assert render(tmp_path, "{% for m in messages %}" + body + "{% endfor %}", PARTS) == expected


def test_tool_calls_are_not_quoted_twice(tmp_path):
    messages, variables = json.loads(json.dumps(CHATS["tools"]))
    function = messages[1]["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(function["arguments"])
    messages[1]["content"] = None
    assert render(tmp_path, RICH_TEMPLATE, messages, **variables) == EXPECTED["byte-level tools"]["text"]
    assert isinstance(function["arguments"], str), "the caller's messages must not change"


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([], "list of messages"),
        ("Hi", "list of messages"),
        (["Hi"], "dict with a role"),
        ([{"role": "user", "text": "Hi"}], "needs a content"),
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}], "only text"),
        ([{"role": "robot", "content": "Hi"}], "No robots here"),
    ],
)
def test_bad_messages(tmp_path, messages, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        render(tmp_path, RICH_TEMPLATE, messages)


@pytest.mark.parametrize("template", ["{{ messages.__class__.__mro__ }}", "{{ messages.append(1) }}"])
def test_templates_run_in_a_sandbox(tmp_path, template):
    with pytest.raises(InvalidArgumentError, match="unsafe"):
        render(tmp_path, template)


@pytest.mark.parametrize(("template", "cause"), [(None, "--raw"), ("\n{% if %}", "line 2"), (7, "neither")])
def test_bad_templates(tmp_path, template, cause):
    with pytest.raises(BadModelError, match=cause):
        render(tmp_path, template)


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (b'{"model": {', "(?i)download (it|them) again"),
        (b"[]", "(?i)download (it|them) again"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_damaged_files(tmp_path, file, content, cause):
    (write_tokenizer(tmp_path) / file).write_bytes(content)
    with pytest.raises(BadModelError, match=cause) as raised:
        Tokenizer(tmp_path)
    assert file in str(raised.value)


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json"])
def test_links_copied_out_of_a_cache(tmp_path, file):
    (write_tokenizer(tmp_path) / file).unlink()
    (tmp_path / file).symlink_to("../../blobs/0123")
    with pytest.raises(BadModelError, match="cp -rL"):
        Tokenizer(tmp_path)
