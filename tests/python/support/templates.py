"""Small chat templates with the traits of published ones: what each refuses, drops and prints unquoted."""

from anywarp.text.formats import dsml_template

from .echo_model import DEEPSEEK_MARKERS

_CALLS_BEGIN, _CALL_BEGIN, _SEP, _CALL_END, _ = DEEPSEEK_MARKERS
_NAME, _JSON = "{{ c.function.name }}", "{{ c.function.arguments | tojson }}"
_LISTING = "{% if tools %}<|system|>{{ tools | tojson }}<|end|>{% endif %}"
_TEXT = "{{ m.content | trim if m.content }}"
_PARTS = "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content or () %}{{ p.text }}{% endfor %}{% endif %}"  # noqa: E501


def _refuse(condition):
    return "{% if " + condition + " %}{{ raise_exception('Not so.') }}{% endif %}"


def _each_call(body):
    return "{% for c in m.tool_calls %}" + body + "{% endfor %}"


def _each_argument(before, between, after):
    value = "{{ v if v is string else v | tojson }}"
    return (
        "{% for k, v in c.function.arguments.items() %}" + before + "{{ k }}" + between + value + after + "{% endfor %}"
    )


def _turns(body, start=_LISTING, messages="messages"):
    return start + "{% for m in " + messages + " %}<|{{ m.role }}|>" + body + "<|end|>{% endfor %}"


def _kimi(call_id, result_id):
    call = f"<|tool_call_begin|>{call_id}<|tool_call_argument_begin|>{_JSON}<|tool_call_end|>"
    calls = "{{ '<|tool_calls_section_begin|>' if m.tool_calls }}" + _each_call(call)
    return "{{ m.name }}" + _PARTS + calls + "{% if m.role == 'tool' %}" + result_id + "{% endif %}"


_ALTERNATE = _refuse("(m.role == 'user') != (loop.index0 % 2 == 0)")
_TAKE_SYSTEM = (
    "{% set system = messages[0].content + '\n\n' if messages[0].role == 'system' else '' %}"
    "{% set rest = messages[1:] if system else messages %}"
)

TEMPLATES = {
    "hermes": _turns(
        "{{ m.reasoning_content }}{{ (m.content or '').replace('/quick', '') }}"
        + _each_call(f'<tool_call>\n{{"name": "{_NAME}", "arguments": {_JSON}}}\n</tool_call>')
    ),
    # It takes a system message only at the start, and writes the keys of a tool's schema as tags.
    "qwen-xml": _turns(
        _refuse("m.role == 'system' and not loop.first")
        + "{{ (m.content or '').split('</think>')[-1] }}"
        + _each_call(f"<tool_call>\n<function={_NAME}>\n" + _each_argument("<parameter=", ">\n", "\n</parameter>\n")),
        _LISTING + "{% for t in tools or () %}{% for k in t.function.parameters %}<{{ k }}>{% endfor %}{% endfor %}",
    ),
    # It prints a content of None.
    "glm-4.7": _turns(
        "{{ m.content }}"
        + _each_call(f"<tool_call>{_NAME}" + _each_argument("<arg_key>", "</arg_key><arg_value>", "</arg_value>"))
    ),
    # It keeps the last system message and lists no tools. It writes calls only if their arguments are text and
    # their message has no content.
    "deepseek-v3": _turns(
        "{% if m.content is none %}"
        + _CALLS_BEGIN
        + _each_call(f"{_CALL_BEGIN}{{{{ c.type }}}}{_SEP}{_NAME}\n```json\n{{{{ '' + c.function.arguments }}}}\n```")
        + "{% else %}{{ m.content }}{% endif %}",
        "{{ messages | selectattr('role', 'eq', 'system') | map(attribute='content') | list | last }}",
        "messages if m.role != 'system'",
    ),
    "deepseek-v3.1": _turns(
        _TEXT
        + "{{ '"
        + _CALLS_BEGIN
        + "' if m.tool_calls }}"
        + _each_call(_CALL_BEGIN + _NAME + _SEP + _JSON + _CALL_END)
    ),
    # It keeps the ids that it makes in a list, which it changes.
    "kimi": _turns(
        _kimi(
            "{% set id = 'functions.' + c.function.name + ':0' %}{% set _ = ids.append(id) %}{{ id }}",
            "{{ ids.pop(0) if ids }}",
        ),
        "{% set ids = [] %}" + _LISTING,
    ),
    "kimi-ids": _turns(_kimi("{{ c.id }}", "{{ m.tool_call_id }}")),
    # One call a message, and no text beside it.
    "llama": _turns(
        _refuse("m.tool_calls | length > 1")
        + "{{ m.content if not m.tool_calls }}"
        + _each_call(f'{{"name": "{_NAME}", "parameters": {_JSON}}}')
    ),
    # Plain turns must alternate, the system text goes only into a last user turn, and text beside a call is dropped.
    "mistral": _turns(
        "{{ system if loop.last and m.role == 'user' }}{{ m.content if not m.tool_calls }}"
        + _each_call(_refuse("c.id | length != 9") + f"[TOOL_CALLS]{_NAME}[ARGS]{_JSON}"),
        _TAKE_SYSTEM
        + "{% for m in rest if m.role != 'tool' and not m.tool_calls %}"
        + _ALTERNATE
        + "{% endfor %}"
        + _LISTING,
        "rest",
    ),
    # It refuses a result that follows no call.
    "minimax-m2": _turns(
        _refuse("m.role == 'tool' and (loop.first or not (loop.previtem.tool_calls or loop.previtem.role == 'tool'))")
        + _TEXT
        + "{{ '<minimax:tool_call>' if m.tool_calls }}"
        + _each_call(f'\n\n<invoke name="{_NAME}">\n' + _each_argument('<parameter name="', '">', "</parameter>\n"))
    ),
    "deepseek-v3.2": dsml_template({"model_type": "deepseek_v32"}),
    "deepseek-v4": dsml_template({"model_type": "deepseek_v4"}),
    # Text comes after the calls, and each name is printed again, as for its result.
    "gemma-4": _turns(
        "{{ '<|channel>thought' + m.reasoning_content + '<channel|>' if m.reasoning_content }}"
        + _each_call(f"<|tool_call>call:{_NAME}{{{{ '{{' }}}}" + _each_argument("", ":", "") + "}<tool_call|>")
        + _each_call(f"<|tool_response>response:{_NAME}")
        + _TEXT
    ),
    # It shows only a message's first call, and not both its text and its reasoning.
    "harmony": _LISTING
    + "{% for m in messages %}"
    + _refuse("m.content and m.thinking and m.tool_calls")
    + "{{ '<|start|>assistant<|channel|>analysis<|message|>' + m.thinking + '<|end|>' if m.thinking }}"
    + "{% for c in (m.tool_calls or [])[:1] %}"
    + f"<|start|>assistant to=functions.{_NAME}<|channel|>commentary json<|message|>{_JSON}<|call|>"
    + "{% else %}<|start|>{{ m.role }}<|message|>{{ m.content + '' }}<|end|>{% endfor %}{% endfor %}"
    + "{{ reasoning_effort }}<|start|>assistant",
    "phi-4-mini": _turns("{{ m.content + '' }}{{ '<|tool|>' + m.tools + '<|/tool|>' if m.tools }}", ""),
    "gemma": _TAKE_SYSTEM
    + "{% for m in rest %}"
    + _ALTERNATE
    + "<start_of_turn>{{ 'model' if m.role == 'assistant' else m.role }}{{ '\n' }}{{ system if loop.first }}"
    + _TEXT
    + "<|end|>{% endfor %}",
    "mixtral": "{% for m in messages %}"
    + _ALTERNATE
    + _refuse("m.role not in ('user', 'assistant')")
    + "{{ '[INST] ' + m.content + ' [/INST]' if m.role == 'user' else m.content + eos_token }}{% endfor %}",
}
