"""A model built by hand whose answer is the user's last message, so that a test can make it say anything.

It has one attention head, whose query and key are biases alone. Rotated, they match at a distance of LAG - 1, so each
token that it writes is the one LAG before. The template pads the last message to LAG tokens, all of them single bytes
or markers. An answer is therefore at most ROOM tokens long; with ignore_eos it repeats until the context is full.

A message's text never becomes a marker token, so the model spells its markers in bytes. To make it say the tokens
themselves, give the text in the template variable `said`.
"""

import json

import numpy as np

from .checkpoint import write_checkpoint
from .texts import TOY_TOKENIZERS

LAG = 1024
ROOM = LAG - 24
CONTEXT = 8192
DEEPSEEK_MARKERS = [f"<｜tool▁{name}｜>" for name in ("calls▁begin", "call▁begin", "sep", "call▁end", "calls▁end")]
SPECIAL = ["<|pad|>", "<|start|>", "<|end|>", "<|turn|>", "</think>", "<tool_call>", *DEEPSEEK_MARKERS]
ORDINARY = ["<think>"]  # and </tool_call> is spelled in bytes: real vocabularies have all three kinds
PAD, START, END, TURN = range(4)  # the tokenizer knows END as an end token, and generation_config.json TURN

_BITS, _HIDDEN, _HEAD = 9, 32, 64
_VOCAB = 288

# Some earlier turns come first. The last user message is then set apart, and only `opening` follows its padding.
_TEMPLATE = """\
{{- bos_token }}
{%- if tools %}TOOLS{% endif %}
{%- for m in messages[:-1] %}{{ m.role }}: {{ m.content }}
    {%- if 'tool_calls' in m %}{% for c in m.tool_calls %}CALL{% endfor %}{% endif %}{{ eos_token }}
{%- endfor %}
{%- set text = said | default(messages[-1].content) %}
{%- set said = namespace(text=text, counted=text + opening | default('')) %}
{%- for marker in MARKERS %}{% set said.counted = said.counted.replace(marker, '.') %}{% endfor %}
{%- if add_generation_prompt %}
    {{- said.text + eos_token + '<|pad|>' * (LAG - 1 - said.counted.encode() | length) + opening | default('') }}
{%- else %}{{ said.text + eos_token }}{% endif %}"""
_EACH = "{%% for k, v in c.function.arguments.items() %%}%s{%% endfor %%}"
_CALLS = {
    "hermes": '<tool_call>\n{"name": "{{ c.function.name }}", '
    '"arguments": {{ c.function.arguments | tojson }}}\n</tool_call>',
    "llama": '{"name": "{{ c.function.name }}", "parameters": {{ c.function.arguments | tojson }}}',
    "deepseek": DEEPSEEK_MARKERS[1],  # as in the distilled models: the template lists no tools
    "deepseek-v3.1": "{1}{{{{ c.function.name }}}}{2}".format(*DEEPSEEK_MARKERS)
    + "{{ c.function.arguments | tojson }}",
    "kimi": "<|tool_call_begin|>{{ c.id }}<|tool_call_argument_begin|>{{ c.function.arguments | tojson }}",
    "none": "",
    "qwen3.5": "<tool_call>\n<function={{ c.function.name }}>\n"
    + _EACH % "<parameter={{ k }}>\n{{ v }}\n</parameter>\n",
    "glm4.5": "<tool_call>{{ c.function.name }}\n"
    + _EACH % "<arg_key>{{ k }}</arg_key>\n<arg_value>{{ v }}</arg_value>\n",
    "glm4.7": "<tool_call>{{ c.function.name }}" + _EACH % "<arg_key>{{ k }}</arg_key><arg_value>{{ v }}</arg_value>",
    "glm4": "",
    "mistral-list": "[TOOL_CALLS][{{ c.function | tojson }}]",
    "mistral": "[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments | tojson }}",
    "minimax": '<minimax:tool_call>\n<invoke name="{{ c.function.name }}">\n'
    + _EACH % '<parameter name="{{ k }}">{{ v }}</parameter>\n',
    "dsml": '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="{{ c.function.name }}">\n'
    + _EACH % '<｜DSML｜parameter name="{{ k }}" string="true">{{ v }}</｜DSML｜parameter>\n',
    "gemma4": "{# <|channel> #}<|tool_call>call:{{ c.function.name }}{{ '{' }}"
    + _EACH % """{{ k }}:{{ v if v is number else '<|"|>' + v + '<|"|>' }}"""
    + "}",
    "harmony": "<|start|>assistant to=functions.{{ c.function.name }}<|channel|>{{ c.function.arguments | tojson }}",
}
# Special tokens that only one format's vocabulary has. The first is its end token.
_OWN_TOKENS = {
    "dsml": ["<｜end▁of▁sentence｜>", "｜DSML｜"],
    "gemma4": ["<turn|>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>', "<|tool_response>"],
    "harmony": ["<|return|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|call|>"],
}


def template(tool_format):
    markers = SPECIAL + ORDINARY + _OWN_TOKENS.get(tool_format, [])
    return (
        _TEMPLATE.replace("TOOLS", "{{ tools | tojson }}" if tool_format not in ("deepseek", "none") else "")
        .replace("CALL", _CALLS[tool_format])
        .replace("{{ m.role }}: ", "<|{{ m.role }}|>{{ m.metadata }}\n" if tool_format == "glm4" else "{{ m.role }}: ")
        .replace("MARKERS", json.dumps(markers))  # escaped, or it would pass for DeepSeek's
        .replace("LAG", str(LAG))
    )


def _tensors():
    codes = ((np.arange(_VOCAB)[:, None] >> np.arange(_BITS)) & 1) * 2.0 - 1
    embedding, head = np.zeros((2, _VOCAB, _HIDDEN))
    embedding[:, :_BITS] = codes
    head[:, _BITS : 2 * _BITS] = 6 * codes
    values, output = np.zeros((_HEAD, _HIDDEN)), np.zeros((_HIDDEN, _HEAD))
    values[:_BITS, :_BITS] = output[_BITS : 2 * _BITS, :_BITS] = np.eye(_BITS)
    angles = (LAG - 1) * 10000.0 ** (-np.arange(_HEAD // 2) / (_HEAD // 2))
    layer = {
        "input_layernorm.weight": np.ones(_HIDDEN),
        "self_attn.q_proj.weight": np.zeros((_HEAD, _HIDDEN)),
        "self_attn.q_proj.bias": 16 * np.repeat([1.0, 0.0], _HEAD // 2),
        "self_attn.k_proj.weight": np.zeros((_HEAD, _HIDDEN)),
        "self_attn.k_proj.bias": 16 * np.concatenate([np.cos(angles), np.sin(angles)]),
        "self_attn.v_proj.weight": values,
        "self_attn.v_proj.bias": np.zeros(_HEAD),
        "self_attn.o_proj.weight": output,
        "post_attention_layernorm.weight": np.ones(_HIDDEN),
        **{f"mlp.{name}_proj.weight": np.zeros((_HIDDEN, _HIDDEN)) for name in ("gate", "up", "down")},
    }
    tensors = {"model.embed_tokens.weight": embedding, "model.norm.weight": np.ones(_HIDDEN), "lm_head.weight": head}
    tensors |= {f"model.layers.0.{name}": tensor for name, tensor in layer.items()}
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def write_echo_model(folder, tool_format="hermes"):
    config = {
        "model_type": "qwen2",
        "hidden_act": "silu",
        "hidden_size": _HIDDEN,
        "intermediate_size": _HIDDEN,
        "head_dim": _HEAD,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "vocab_size": _VOCAB,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": 1e-6,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "torch_dtype": "float32",
    }
    write_checkpoint(folder, config, _tensors(), "F32")
    alphabet, _, parts = TOY_TOKENIZERS["byte-level"]()
    own = _OWN_TOKENS.get(tool_format, [])
    vocab = {token: i for i, token in enumerate([*SPECIAL, *ORDINARY, *alphabet, *own])}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    text = [{"SpecialToken": {"id": "<|start|>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    tokenizer = parts | {
        "version": "1.0",
        "added_tokens": [
            {"id": vocab[t], "content": t, "special": t not in ORDINARY, **flags} for t in SPECIAL + ORDINARY + own
        ],
        "post_processor": {
            "type": "TemplateProcessing",
            "single": text,
            "pair": [*text, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"<|start|>": {"id": "<|start|>", "ids": [START], "tokens": ["<|start|>"]}},
        },
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }
    files = {
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {
            "bos_token": "<|start|>",
            "eos_token": own[0] if own else "<|end|>",
            "chat_template": template(tool_format),
        },
        "generation_config.json": {"eos_token_id": [TURN]},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
