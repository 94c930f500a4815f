"""The parsers of reasoning and of tool calls: examples, and seeded tests that cuts in the text change nothing."""

import json
import random
import socket
import tracemalloc

import pytest

from anywarp.text import formats
from anywarp.text.answer_parser import AnswerParser
from anywarp.text.lenient_json import LenientJson, is_json
from anywarp.text.reasoning import USUAL_MARKS, Phase
from anywarp.text.schemas import Schema
from anywarp.text.tool_calls import Tools
from support.answers import cut, gather

SYNTAX = {form.name: form.calls for form in formats.FORMATS}
HERMES, LLAMA, DEEPSEEK, DEEPSEEK_31, KIMI, QWEN_TAGS, GLM_TAGS, GLM_COMPACT, GLM4, MISTRAL, MISTRAL_LIST = map(
    SYNTAX.get,
    ["hermes", "llama", "deepseek-v3", "deepseek-v3.1", "kimi", "qwen-xml", "glm-4.5", "glm-4.7", "glm-4", "mistral",
     "mistral-list"],
)  # fmt: skip
MINIMAX, DSML, DSML_32, GEMMA, PHI = map(
    SYNTAX.get, ["minimax-m2", "deepseek-v4", "deepseek-v3.2", "gemma-4", "phi-4-mini"]
)
TYPES = {"a": {"type": "string"}, "n": {"type": "integer"}, "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}}
SCHEMAS = {"f": {"properties": TYPES}, "g": {}}


def parser_for(form, phase=Phase.UNDECIDED, schemas=SCHEMAS):
    parameters = {name: Schema(schema).parameters() for name, schema in schemas.items()}
    return AnswerParser(phase, USUAL_MARKS, Tools(form, parameters))


def parse(pieces, form=HERMES, phase=Phase.UNDECIDED, schemas=SCHEMAS, is_cut=False):
    parser = parser_for(form, phase, schemas)
    return gather([event for piece in pieces for event in parser.feed(piece)] + parser.flush(is_cut))


def hermes(body):
    return f"<tool_call>\n{body}\n</tool_call>"


def qwen(**values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function=f>\n{parameters}</function>\n</tool_call>"


def dsml(**values):
    """Each value is what its tag says of being a string, and its text."""
    tags = (f'<｜DSML｜parameter name="{k}" string="{kind}">{v}</｜DSML｜parameter>' for k, (kind, v) in values.items())
    return DSML.trigger + DSML.head_of("f") + "".join(tags) + DSML.tail + DSML.closing


def gemma(body):
    return f"<|tool_call>{body}<tool_call|>".replace("~", '<|"|>')


TRICKY = '{"a": "} </tool_call> \\\\", "b": [{"\\"": "```"}]}'
EXAMPLES = [
    (HERMES, "a < b <tool_ \n", "a < b <tool_ \n", []),
    (HERMES, f"Look. \n{HERMES.write([('f', TRICKY), ('new', '{}')])}\n", "Look.", [("f", TRICKY), ("new", "{}")]),
    (HERMES, hermes('{"arguments": {"a": "é"}, "name": "f"}'), "", [("f", '{"a": "é"}')]),
    (HERMES, hermes('{"name": "f", "arguments": "{\\"n\\": 1}"}'), "", [("f", '{"n": 1}')]),
    (HERMES, hermes('{"name": "f"}') + " Done.", "Done.", [("f", "{}")]),
    (HERMES, hermes('{"name": "f", "arguments": {}') + hermes('{"name": "g"}'), "", [("f", "{}"), ("g", "{}")]),
    (HERMES, '<tool_call>{"name": "f", "arguments": {}, "id": 1}', "", [("f", "{}")]),
    (HERMES, hermes('```json\n{"name": "f", "arguments": {"n": 1}}\n```'), "", [("f", '{"n": 1}')]),
    (HERMES, hermes('```\n{"name": "f"}\n```') + "\n```sh", "```sh", [("f", "{}")]),
    (
        HERMES,
        hermes('[{"name": "f", "arguments": {}}, {"name": "g", "arguments": {}}]'),
        "",
        [("f", "{}"), ("g", "{}")],
    ),
    (HERMES, hermes('{"name": "f", "arguments": {}}\n{"name": "g", "arguments": {}}'), "", [("f", "{}"), ("g", "{}")]),
    (
        HERMES,
        hermes('{"name": "f"}') + '{"name": "g", "arguments": {}}',
        '{"name": "g", "arguments": {}}',
        [("f", "{}")],
    ),
    (HERMES, hermes('```json\n{"x": 1}\n```'), hermes('```json\n{"x": 1}\n```'), []),
    (HERMES, hermes('{"nome": "f"}'), hermes('{"nome": "f"}'), []),
    (HERMES, hermes('{"name": "f", "arguments": 3}'), hermes('{"name": "f", "arguments": 3}'), []),
    (HERMES, "Write <tool_call> first." + " And so on." * 40, "Write <tool_call> first." + " And so on." * 40, []),
    (HERMES, '<tool_call>\n{"na', '<tool_call>\n{"na', []),
    (HERMES, hermes("{'name': 'f', 'arguments': {'a': 'x', 'b': True,}}"), "", [("f", '{"a": "x", "b": true}')]),
    (HERMES, hermes('{"arguments": {"x": 1.10, "y": 1e999}, "name": "g"'), "", [("g", '{"x": 1.10, "y": 1e999}')]),
    (HERMES, hermes('{"name": "f", "arguments": {"a": 1.10, "n": "3"}}}'), "", [("f", '{"a": "1.10", "n": 3}')]),
    (HERMES, '{"name": "f", "arguments": {}}\n</tool_call>', "", [("f", "{}")]),
    (HERMES, '{"name": "Ada", "arguments": {}}', '{"name": "Ada", "arguments": {}}', []),
    (HERMES, '{"name": "f"}', '{"name": "f"}', []),
    (DEEPSEEK_31, DEEPSEEK.write([("f", "{}")]) + DEEPSEEK_31.write([("g", "")]), "", [("f", "{}"), ("g", "{}")]),
    (KIMI, "<|tool_call_begin|> f:12 <|tool_call_argument_begin|> {} <|tool_call_end|>", "", [("f", "{}")]),
    (MISTRAL, "[TOOL_CALLS]f{}[TOOL_CALLS]g[ARGS]", "", [("f", "{}"), ("g", "{}")]),
    (
        HERMES,
        "I use <tool_call> tags.\n" + hermes('{"name": "f"}') + " So.",
        "I use <tool_call> tags.\nSo.",
        [("f", "{}")],
    ),
    (
        HERMES,
        hermes('{"name": "f", "arguments": {"a": 1') + hermes('{"name": "g"}'),
        "",
        [("f", '{"a": "1"}'), ("g", "{}")],
    ),
    (LLAMA, f' {{"name": "f", "parameters": {TRICKY}}}; more', "", [("f", TRICKY)]),
    (LLAMA, '{"type": "function", "name": "g", "parameters": {}}', "", [("g", "{}")]),
    (LLAMA, '{"name": "Ada", "parameters": {}}', '{"name": "Ada", "parameters": {}}', []),
    (LLAMA, 'Send {"name": "f", "parameters": {}}', 'Send {"name": "f", "parameters": {}}', []),
    (DEEPSEEK, f"So:\n{DEEPSEEK.write([('f', TRICKY), ('g', '{}')])}", "So:", [("f", TRICKY), ("g", "{}")]),
    *(
        (form, f"So:\n{form.write([('f', TRICKY), ('g', '{}')])}\n", "So:", [("f", TRICKY), ("g", "{}")])
        for form in (
            QWEN_TAGS,
            GLM_TAGS,
            GLM_COMPACT,
            MISTRAL,
            MISTRAL_LIST,
            DEEPSEEK_31,
            KIMI,
            MINIMAX,
            DSML,
            GEMMA,
            PHI,
        )
    ),
    (QWEN_TAGS, qwen(a=12, n=12, maybe=12), "", [("f", '{"a": "12", "n": 12, "maybe": "12"}')]),
    (QWEN_TAGS, qwen(a="None", maybe="None", x="True"), "", [("f", '{"a": "None", "maybe": null, "x": true}')]),
    (QWEN_TAGS, qwen(a="\n x\n", n="many", x="NaN"), "", [("f", '{"a": "\\n x\\n", "n": "many", "x": "NaN"}')]),
    (QWEN_TAGS, qwen(a="") + " Done.", "Done.", [("f", '{"a": ""}')]),
    (QWEN_TAGS, "<tool_call><function=f><parameter=n>1</parameter></tool_call>", "", [("f", '{"n": 1}')]),
    (QWEN_TAGS, f"Use <tool_call> so: {qwen()}", "Use <tool_call> so:", [("f", "{}")]),
    (GLM_TAGS, "A <tool_call> tag </tool_call>", "A <tool_call> tag </tool_call>", []),
    (
        GLM_TAGS,
        "<tool_call>f\n<arg_key>a</arg_key>\n<arg_value>\n1</arg_value>\n</tool_call>",
        "",
        [("f", '{"a": "\\n1"}')],
    ),
    # Missing tags.
    *(
        (form, form.write([("f", '{"a": "x", "n": 1}')]).replace(tag, "", count), "", [("f", '{"a": "x", "n": 1}')])
        for form, tags in (
            (
                QWEN_TAGS,
                ["\n</parameter>", "<tool_call>", "</tool_call>", "</function>", "\n</function>\n</tool_call>"],
            ),
            (GLM_TAGS, ["</tool_call>"]),
            *((form, [form.trigger, form.closing, form.tail, form.tail + form.closing]) for form in (MINIMAX, DSML)),
            (DSML, [' string="true"', ' string="false"']),
            (GEMMA, ["call:", "<tool_call|>", "}", "}<tool_call|>"]),
            (PHI, ["<|tool_call|>", "<|/tool_call|>"]),
            (GLM_COMPACT, ["</arg_value>", "</tool_call>"]),
        )
        for tag in tags
        for count in (1, 2)
    ),
    (QWEN_TAGS, qwen(n=1).replace("</function>\n</tool_call>", qwen()), "", [("f", '{"n": 1}'), ("f", "{}")]),
    (QWEN_TAGS, "Write <function=h> or <function=f", "Write <function=h> or <function=f", []),
    (QWEN_TAGS, qwen(n="{'k': None}", x="{'k': None}"), "", [("f", """{"n": "{'k': None}", "x": "{'k': None}"}""")]),
    (HERMES, hermes('{"name": "f", "a": "x"}'), "", [("f", '{"a": "x"}')]),
    (QWEN_TAGS, qwen(a="x").replace("\n</tool_call>", " Done."), "Done.", [("f", '{"a": "x"}')]),
    *(
        (form, form.write([call, call]) + " So.", "So.", [call, call])
        for form in (QWEN_TAGS, GLM_COMPACT, MINIMAX, DSML)
        for quoted in (form.tags.value_end + form.tags.gap + form.tail, form.tail, "</parameter><parameter=z>")
        for call in [("f", json.dumps({"a": f"It ends so: {quoted}\n", "maybe": quoted}, ensure_ascii=False))]
    ),
    (MINIMAX, "<minimax:tool_call><invoke name='f'/><invoke name=new></invoke>", "", [("f", "{}"), ("new", "{}")]),
    (MINIMAX, 'Ant has <invoke name="x"></invoke>.', 'Ant has <invoke name="x"></invoke>.', []),
    (MINIMAX, MINIMAX.write([("f", "{}")]) + '<invoke name="x">', '<invoke name="x">', [("f", "{}")]),
    (DSML, DSML_32.write([("f", '{"n": 1}'), ("new", "{}")]), "", [("f", '{"n": 1}'), ("new", "{}")]),
    (DSML, DSML.write([("f", "{}")]).replace("tool_calls", "toolcalls", 1), "", [("f", "{}")]),
    (DSML, dsml().replace('">\n', '">\n{"n": "1"}\n'), "", [("f", '{"n": 1}')]),
    (DSML, dsml(x=("true", 1), y=("false", 1), z=("false", "a b")), "", [("f", '{"x": "1", "y": 1, "z": "a b"}')]),
    (DSML, dsml(n=("true", 1), a=("false", "1.10")), "", [("f", '{"n": 1, "a": "1.10"}')]),
    (DSML, dsml(maybe=("true", "null"), a=("false", '"x"')), "", [("f", '{"maybe": "null", "a": "x"}')]),
    (
        GEMMA,
        gemma('call:f{a:~\\n "}<~,x:{~k:~:[~~,None]}}'),
        "",
        [("f", json.dumps({"a": '\\n "}<', "x": {"k:": ["", None]}}))],
    ),
    (GEMMA, gemma(":f{a:1.10,n:~2~,x:New York}"), "", [("f", '{"a": "1.10", "n": 2, "x": "New York"}')]),
    (GEMMA, gemma("""call:f{"a":"<",x:'y'}"""), "", [("f", '{"a": "<", "x": "y"}')]),
    (GEMMA, gemma('call:f(a="(x)",n=1)') + gemma("call:g"), "", [("f", '{"a": "(x)", "n": 1}'), ("g", "{}")]),
    (GEMMA, gemma("call:f{a:~x}"), "", [("f", '{"a": "x"}')]),
    (GEMMA, gemma("call:f{a:~x}<tool_call|>~}"), "", [("f", '{"a": "x}<tool_call|>"}')]),
    (PHI, 'functools[{"name": "f", "arguments": {}}]', "", [("f", "{}")]),
    (PHI, '[{"name": "Ada", "arguments": {}}]', '[{"name": "Ada", "arguments": {}}]', []),
    (PHI, "[1] functools[0]", "[1] functools[0]", []),
    (GLM4, f"f\n{TRICKY}", "", [("f", TRICKY)]),
    (GLM4, "fine\n{}", "fine\n{}", []),
    (GLM4, "f {}", "f {}", []),
    (MISTRAL, "[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{}", "", [("f", "{}")]),
    (
        MISTRAL_LIST,
        '[TOOL_CALLS] [{"name": "f", "arguments": {}, "id": "x"},\n{"name": "g"}] So.',
        "So.",
        [("f", "{}"), ("g", "{}")],
    ),
]


@pytest.mark.parametrize(("form", "text", "content", "calls"), EXAMPLES)
def test_tool_calls(form, text, content, calls):
    rng = random.Random(0)
    for pieces in ([text], text, *(cut(text, rng) for _ in range(10))):
        assert parse(pieces, form) == ("", content, calls)


NODE = {"properties": {"id": {"type": "integer"}, "children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        ({"type": "array", "items": {"type": "string"}}, '[1.10, "a", null]', '["1.10", "a", null]'),
        ({"items": {"items": {"type": "integer"}}}, '[["1"], [], ["x", 2]]', '[[1], [], ["x", 2]]'),
        ({"properties": TYPES}, '{"n": "3", "z": {"n": "3"}, "a": 1}', '{"n": 3, "z": {"n": "3"}, "a": "1"}'),
        ({"type": "object", "properties": TYPES}, json.dumps('{"n": "3"}'), '{"n": 3}'),
        ({"additionalProperties": {"type": "boolean"}}, '{"k": "true"}', '{"k": true}'),
        ({"prefixItems": [{"type": "string"}, {"type": "integer"}]}, '["1", 2]', '["1", 2]'),
        ({"anyOf": [{"items": {"type": "integer"}}, {"items": {"type": "string"}}]}, '["1"]', '["1"]'),
        (
            {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]},
            '{"children": [{"children": [{"id": "2"}]}], "id": "1"}',
            '{"children": [{"children": [{"id": 2}]}], "id": 1}',
        ),
    ],
)
def test_values_inside_an_argument_get_their_types(schema, written, meant):
    schemas, rng = {"f": {"properties": {"v": schema}, "$defs": {"node": NODE}}}, random.Random(0)
    for form, text in ((HERMES, HERMES.write([("f", f'{{"v": {written}}}')])), (QWEN_TAGS, qwen(v=written))):
        for pieces in ([text], text, cut(text, rng)):
            assert parse(pieces, form, schemas=schemas)[2] == [("f", f'{{"v": {meant}}}')]


def test_arguments_stream_before_the_call_is_whole():
    for form, text in [
        (HERMES, 'Hi <tool_call>{"name": "f", "arguments": {"a": "lo'),
        (QWEN_TAGS, "Hi <tool_call><function=f><parameter=a>lo\n</"),
        (GEMMA, 'Hi <|tool_call>call:f{a:<|"|>lo<|'),
    ]:
        assert gather(parser_for(form).feed(text)) == ("", "Hi", [("f", '{"a": "lo')])


CALL = hermes('{"name": "g", "arguments": {}}')


@pytest.mark.parametrize(
    ("text", "is_cut", "expected"),
    [
        (f"So.\n{CALL}\n{CALL}", False, ("So.", "", [("g", "{}")] * 2)),
        (f"So.\n{CALL} There.", False, ("So.\nThere.", "", [("g", "{}")])),
        (f"So.\n{CALL}", True, (f"So.\n{CALL}", "", [])),
        (f"Say {CALL}?</think>No.", False, (f"Say {CALL}?", "No.", [])),
        (f"Say {CALL}</think>{CALL}", False, (f"Say {CALL}", "", [("g", "{}")])),
        (f"{CALL}</think>\n", False, (CALL, "", [("g", "{}")])),
        (f"{CALL} is wrong.</think>", False, (f"{CALL} is wrong.", "", [])),
        ("A <tool_call> tag", False, ("A <tool_call> tag", "", [])),
    ],
)
def test_a_call_in_the_reasoning_counts_only_if_no_answer_follows(text, is_cut, expected):
    for pieces in ([text], text):
        assert parse(pieces, HERMES, Phase.THINKING, is_cut=is_cut) == expected


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("{a: New York, 'b': None, c: [1 2,],}", {"a": "New York", "b": None, "c": [1, 2]}),
        ('{"a": "one\ntwo\t"}', {"a": "one\ntwo\t"}),
        (r"""{"a": "\d+ C:\users \'x\'"}""", {"a": "\\d+ C:\\users 'x'"}),
        ('{"a": "say "hi" now" "b": \'it\'s "so"\'}', {"a": 'say "hi" now', "b": 'it\'s "so"'}),
        ('{"a": 1, // a note\n "b": [{"c": 2]}', {"a": 1, "b": [{"c": 2}]}),
        ('{"a": NaN, "b": 007, "c":, "d": "\\u00', {"a": "NaN", "b": "007", "d": ""}),
    ],
)
def test_json_that_is_not_quite_json(text, meant):
    reader = LenientJson()
    assert json.loads("".join(map(reader.feed, text)) + reader.close()) == meant


def test_any_text_becomes_json():
    rng = random.Random(2)
    atoms = [*"{}[]\"\"'',,::\\ \n\x01aé1.-", "\\u", "00", "true", "None", '"a":', '"n":']
    for _ in range(3000):
        text = "{" + "".join(rng.choices(atoms, k=rng.randint(0, 14)))
        reader = LenientJson(retype=Schema(SCHEMAS["f"]).parameters().retype if rng.random() < 0.1 else None)
        assert is_json("".join(map(reader.feed, cut(text, rng))) + reader.close()), text


STRINGS = [
    "1.10",
    "007",
    "true",
    "None",
    "null",
    '"q"',
    "[1]",
    "{}",
    "",
    " ",
    "\n",
    "\\",
    "é好🎉",
    "}",
    "```",
    "x",
    "<",
]
STRINGS += ["</parameter>x", "</arg_value>x", "</tool_call>x", "</function>x", "<parameter=other>", "[TOOL_CALLS]"]


def random_value(rng):
    """A schema that says the value's type in one of the usual ways, and the value."""
    text = "".join(rng.choices(STRINGS, k=rng.choice([1, 1, 4])))
    kind, value = rng.choice(
        [("string", text)] * 5
        + [
            ("integer", rng.randint(-(10**25), 10**25)),
            ("number", rng.random() * 1e-7),
            ("boolean", rng.random() < 0.5),
        ]
        + [("null", None), ("array", [text, 1.5, None]), ("object", {text: {"a": [text]}})]
    )
    schemas = [{"type": kind}, {"type": [kind]}, {"const": value}, {"enum": [value]}, {"$ref": f"#/$defs/{kind}"}]
    schemas += [{"$ref": f"#{kind}", "title": "By anchor"}, {"$ref": f"#/$defs/{kind}", "minLength": 0}]
    schema = rng.choice(schemas)
    for _ in range(rng.randint(0, 2)):
        nullable = [{"anyOf": [{"type": "null"}, schema]}] if text not in ("None", "null") else []
        schema = rng.choice([{"allOf": [{}, schema]}, {"oneOf": [schema]}, *nullable])
    return schema, value


def random_call(rng):
    values = {f"k{i}": random_value(rng) for i in range(rng.randint(0, 3))}
    own = {"properties": {key: schema for key, (schema, _) in values.items()}}
    kinds = ("string", "integer", "number", "boolean", "null", "array", "object")
    definitions = {kind: {"type": kind, "$anchor": kind} for kind in kinds} | {"own": own}
    root = rng.choice([own, {"$ref": "#/$defs/own"}, {"allOf": [own]}, {"anyOf": [{"required": ["z"]}, own]}])
    return root | {"$defs": definitions}, {key: value for key, (_, value) in values.items()}


@pytest.mark.parametrize("name", SYNTAX)
def test_random_calls_parse_back_to_themselves_and_are_json_wherever_they_end(name):
    rng, form = random.Random(name), SYNTAX[name]
    for round_ in range(40):
        made = {f"tool.{i}": random_call(rng) for i in range(1 if form.separator is None else rng.randint(1, 2))}
        schemas = {tool: schema for tool, (schema, _) in made.items()}
        calls = [(tool, json.dumps(arguments, ensure_ascii=False)) for tool, (_, arguments) in made.items()]
        text = form.write(calls)
        halves = [[text[:i], text[i:]] for i in range(len(text))] if round_ == 0 else []
        for pieces in ([text], text, cut(text, rng), *halves):
            assert parse(pieces, form, schemas=schemas) == ("", "", calls), schemas
        begun = parse([text[: rng.randrange(len(text))]], form, schemas=schemas, is_cut=rng.random() < 0.7)[2]
        assert all(isinstance(json.loads(arguments), dict) for _, arguments in begun)


CHAIN = {str(i): {"$ref": f"#/$defs/{i + 1}"} for i in range(3000)} | {"3000": {"type": "string"}}
DOUBLING = {str(i): {"anyOf": [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(60)} | {"60": {"type": "string"}}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"$defs": CHAIN}, "1", "1"),
        ({"$defs": DOUBLING}, "1", "1"),
        ({"$defs": {"0": {"anyOf": [{"$ref": "#/$defs/0"}, {"type": "string"}]}}}, "1", "1"),
        ({"$defs": {"0": {"$ref": "#/$defs/0"}}}, "1", 1),
        ({"$defs": {"0": {"$ref": "https://schemas.invalid/a"}}}, "1", 1),
        ({"$defs": {"0": {"$ref": 3, "anyOf": 4, "properties": 5, "type": [{}]}}}, "1", 1),
        ({"$defs": {"0": {"pattern": "^1"}}}, "1", "1"),
        ({"$defs": {"0": {"type": ["string", "integer"]}}}, "1.10", "1.10"),
        ({"$defs": {"0": {"enum": ["1", 2]}}}, "2", 2),
        ({"$defs": {"0": {"type": "string", "nullable": True}}}, "null", None),
        ({"$defs": {"0": {"type": "object"}}}, "{'a': True}", {"a": True}),
        ({"$defs": {"0": {"type": "bool"}}}, "TRUE", True),
        ({"properties": {}, "additionalProperties": {"type": "string"}}, "1", "1"),
        ({"properties": {}, "patternProperties": {"^a": {"type": "string"}}}, "1", "1"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_awkward_schemas(schema, text, value, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("a schema was fetched"))
    schemas = {"f": {"properties": {"a": {"$ref": "#/$defs/0"}}} | schema}
    assert parse([qwen(a=text)], QWEN_TAGS, schemas=schemas)[2] == [("f", json.dumps({"a": value}))]


@pytest.mark.parametrize(
    ("form", "start", "filler"),
    [
        (HERMES, "", "\n"),
        (HERMES, "<think>a", "\n"),
        (HERMES, "a", " "),
        (HERMES, '<tool_call>{"name": "f", "arguments": {"a": "', "x"),
        (HERMES, '<tool_call>{"arguments": {"a": "', "x"),
        (QWEN_TAGS, "<tool_call><function=f><parameter=a>x</parameter>", "\n"),
        (QWEN_TAGS, "<tool_call><function=f><parameter=n>", "1"),
    ],
)
def test_a_step_does_not_copy_what_came_before(form, start, filler):
    """Which would make the work quadratic. Memory shows it, where a clock would be unreliable."""
    parser = parser_for(form)
    parser.feed(start + filler * 10_000)
    tracemalloc.start()
    peaks = []
    for _ in range(9):  # now and then a list grows
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        parser.feed(filler)
        peaks.append(tracemalloc.get_traced_memory()[1] - before)
    tracemalloc.stop()
    assert sorted(peaks)[4] < 8000


def test_cuts_never_change_the_result_and_plain_text_is_kept_whole():
    rng = random.Random(1)
    parts = ["<think>", "</think>", "<", "</", "think>", " ", "\n", "x", "好", "{", "}", '"', "\\", "[", "<tool_"]
    for _ in range(3000):
        form, phase = rng.choice(list(SYNTAX.values())), rng.choice(list(Phase))
        more = [form.trigger, form.head_of("f"), form.tail, form.opening, form.write([("g", TRICKY)])]
        more += [form.string_mark, form.head_start, form.closing, *form.other_triggers]
        more += [form.tags.key, form.tags.value_end, *form.endings] if form.tags else []
        text = "".join(rng.choices(parts + more, k=rng.randint(0, 12)))
        reasoning, content, calls = parse([text], form, phase)
        assert parse(cut(text, rng), form, phase) == (reasoning, content, calls), text
        assert all(is_json(arguments) for _, arguments in calls), text
        if phase is Phase.ANSWERING and not calls:
            assert content == text


@pytest.mark.parametrize(
    ("prompt", "continued", "phase"),
    [
        ("assistant\n<think>\n", False, Phase.THINKING),
        ("assistant\n<think>\n\n</think>\n\n", False, Phase.ANSWERING),
        ("user\nWhat is <think>?\nassistant\n", False, Phase.UNDECIDED),
        ("<think>Let me", True, Phase.THINKING),
        ("<think>a</think>So", True, Phase.ANSWERING),
    ],
)
def test_the_phase_comes_from_the_end_of_the_prompt(prompt, continued, phase):
    assert Phase.after(prompt, continued) is phase
