"""Toy tokenizers of both kinds, and templates that use what real ones use. After a change, run make_expected.py."""

import json

CORPUS = [
    "The quick brown fox, in 2024, jumped 3.14159 metres.",
    "  leading spaces\tand a tab\r\nand CRLF\n\n",
    "你好，世界！今天的天气怎么样？",
    "def f(x: int) -> str:\n    return f'{x!r:>8}'  # <b>&amp;</b>\n",
    "👨‍👩‍👧‍👦 🎉 naïve café e\u0301 Ελληνικά русский 한국어",
    "in the <|end|> middle <think> and <|late|>",
    "",
]

_CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "北京", "b": "<&>", "a": 1}}}
CHATS = {
    "single": ([{"role": "user", "content": CORPUS[0]}], {}),
    "turns": (
        [
            {"role": "system", "content": CORPUS[1]},
            {"role": "user", "content": CORPUS[2]},
            {"role": "assistant", "content": f"<think>hm</think>{CORPUS[3]}"},
            {"role": "user", "content": CORPUS[4]},
        ],
        {"enable_thinking": False},
    ),
    "tools": (
        [
            {"role": "user", "content": "Rain?"},
            {"role": "assistant", "content": "", "tool_calls": [_CALL]},
            {"role": "tool", "content": "No."},
        ],
        {"tools": [{"type": "function", "function": {"name": "weather", "description": "天气 <today>"}}]},
    ),
}

PLAIN_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role + ': ' + m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
RICH_TEMPLATE = """\
{{- bos_token }}
{% set state = namespace(turns=0) %}
{% if tools is not none %}
    {{ tools | tojson(indent=2) }}
{% endif %}
{{ documents is none }} {{ strftime_now("%Y") | length }} {{ image_token }} {{ pad_token is defined }}
{% for message in messages %}
    {% if message.role == "skip" %}{% continue %}{% endif %}
    {% if message.role == "robot" %}{{ raise_exception("No robots here") }}{% endif %}
    {% set state.turns = state.turns + 1 %}
[{{ message.role | upper }} {{ state.turns }}]
    {% if message.content is not string %}
        {% for part in message.content %}({{ part.text }}){% endfor %}
    {% elif message.role == "assistant" %}
        {% generation %}
{{ message.content.split("</think>")[-1] | trim }}
        {% endgeneration %}
    {% else %}
{{ message.content }}
    {% endif %}
    {% for call in message.tool_calls %}{{ call.function.arguments | tojson }}{% endfor %}
{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}[ASSISTANT]{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}

"""

TOY_VOCAB = 300  # a model for these tokenizers has some ids to spare, as real ones do
_FLAGS = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}


def _byte_level():
    visible = [b for b in range(256) if chr(b).isprintable() and b != 32]
    alphabet = [*map(chr, visible), *(chr(256 + i) for i in range(256 - len(visible)))]
    # The last three spell 你 and the first two bytes of 好.
    merges = ["Ġ t", "h e", "Ġt he", "i n", "Ġ Ġ", "ä ½", "ä½ ł", "å ¥"]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    return alphabet, merges, {"normalizer": None, "pre_tokenizer": level, "decoder": level}


def _sentencepiece():
    alphabet = [*(f"<0x{b:02X}>" for b in range(256)), *"▁thein你a"]
    merges = ["▁ t", "h e", "▁t he", "i n", "▁ a", "▁ ▁"]
    steps = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    split = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    parts = {"normalizer": None, "pre_tokenizer": split, "decoder": {"type": "Sequence", "decoders": steps}}
    return alphabet, merges, parts


TOY_TOKENIZERS = {"byte-level": _byte_level, "sentencepiece": _sentencepiece}


def write_tokenizer(folder, kind="byte-level", **config):
    """It adds a start token, carries a truncation that must be ignored, and has one token only in its config."""
    alphabet, merges, parts = TOY_TOKENIZERS[kind]()
    added = ["<think>", "<|start|>", "<|end|>", "<|image|>"]
    vocab = {token: i for i, token in enumerate([*added, *alphabet, *(merge.replace(" ", "") for merge in merges)])}
    entries = {vocab[token]: {"content": token, "special": "|" in token, **_FLAGS} for token in added}
    text = [{"SpecialToken": {"id": "<|start|>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    tokenizer = parts | {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0},
        "padding": None,
        "added_tokens": [{"id": i, **entry} for i, entry in entries.items()],
        "post_processor": {
            "type": "TemplateProcessing",
            "single": text,
            "pair": [*text, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"<|start|>": {"id": "<|start|>", "ids": [1], "tokens": ["<|start|>"]}},
        },
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, "byte_fallback": kind == "sentencepiece"},
    }
    defaults = {
        "added_tokens_decoder": entries | {len(vocab): {"content": "<|late|>", "special": True, **_FLAGS}},
        "bos_token": {"__type": "AddedToken", **entries[1]},
        "eos_token": "<|end|>",
        "pad_token": None,
        "extra_special_tokens": {"image_token": "<|image|>"},
        "chat_template": PLAIN_TEMPLATE,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (("tokenizer.json", tokenizer), ("tokenizer_config.json", defaults | config)):
        (folder / name).write_text(json.dumps(content, ensure_ascii=False, indent=1), encoding="utf-8")
    return folder
