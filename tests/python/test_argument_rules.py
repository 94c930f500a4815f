"""Grammars hold a call to its schema in each notation, and the parser reads what they allow."""

import dataclasses
import json
import random

import jsonschema
import numpy as np
import pytest

from anywarp.text import formats
from anywarp.text.answer_parser import AnswerParser
from anywarp.text.constraint import Grammars
from anywarp.text.grammar import Grammar, arguments_rule
from anywarp.text.reasoning import Phase
from anywarp.text.schemas import Schema
from anywarp.text.tokenizer import Tokenizer
from anywarp.text.tool_calls import Tools
from support.answers import gather
from support.texts import TOY_VOCAB, write_tokenizer

FORMS = {form.name: form for form in formats.FORMATS}
SHORT = {"type": "string", "minLength": 1, "maxLength": 3}
NODE = {"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}}}
PROPERTIES = {
    "a": {"anyOf": [{"enum": ["x", "null", "1"]}, {"type": "null"}]},
    "b": {"type": "array", "items": SHORT, "minItems": 1, "maxItems": 2},
    "c": {"type": "integer", "minimum": 5, "maximum": 50},
    "d": {"type": "object", "properties": {"k: 1": {"type": "boolean"}, "z": SHORT}, "required": ["z"]},
    "e": {"type": "string", "pattern": "^[a-c]{2}$"},
    "f": {"$ref": "#/$defs/node"},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["c"], "$defs": {"node": NODE}}
SCHEMA = json.loads(json.dumps(SCHEMA).replace('"properties"', '"additionalProperties": false, "properties"'))


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return Tokenizer(write_tokenizer(tmp_path_factory.mktemp("tokenizer")))


def start(tokenizer, form, schema):
    rule = arguments_rule(form.calls, schema)
    grammar = Grammar(Phase.ANSWERING, None, {"f": rule}, form.calls, must_call=True, marks=form.marks)
    parameters = dataclasses.replace(Schema(schema).parameters(), quoted=rule.quoted)
    matcher = Grammars(tokenizer, TOY_VOCAB, tokenizer.end_token_ids, ()).compile(grammar.lark())
    return matcher, Tools(form.calls, {"f": parameters}, exact=True)


def allowed_after(matcher, token):
    return np.flatnonzero(np.unpackbits(np.frombuffer(matcher.mask_after(token), np.uint8), bitorder="little")).tolist()


def calls_in(text, form, tools):
    parser = AnswerParser(Phase.ANSWERING, form.marks, tools)
    return [json.loads(arguments) for _, arguments in gather(parser.feed(text) + parser.flush(False))[2]]


@pytest.mark.parametrize("name", ["gemma-4", "deepseek-v4", "minimax-m2", "phi-4-mini"])
def test_any_path_through_the_grammar_gives_valid_calls(tokenizer, name):
    form, rng, keys = FORMS[name], random.Random(name), set()
    first, tools = start(tokenizer, form, SCHEMA)
    for _ in range(12):
        matcher, tokens = first.copy(), [None]
        while tokenizer.eos_token_id not in (allowed := allowed_after(matcher, tokens[-1])):
            tokens.append(rng.choice(allowed))
        calls = calls_in(text := tokenizer.decode(tokens[1:]), form, tools)
        assert calls, text
        for arguments in calls:
            jsonschema.validate(arguments, SCHEMA)
            keys |= arguments.keys()
    assert keys == PROPERTIES.keys()


TEXTS = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": ["string", "null"]}}}


@pytest.mark.parametrize(
    ("name", "schema", "arguments"),
    [
        ("gemma-4", SCHEMA, {"a": "null", "b": ['"\\', "<"], "c": 7, "d": {"k: 1": True, "z": "é"}, "f": {"next": {}}}),
        ("gemma-4", {"type": "object"}, {"a": [1.5, None, {"b": "}"}]}),
        *((name, TEXTS, {"a": "<b>\n", "b": None}) for name in ("gemma-4", "deepseek-v4", "minimax-m2")),
        *((name, {"type": "object"}, {"a": "x", "b": [1]}) for name in ("deepseek-v4", "minimax-m2")),
        ("deepseek-v4", SCHEMA, {"a": None, "c": 7}),
    ],
)
def test_the_grammar_allows_a_call_in_the_models_own_notation(tokenizer, name, schema, arguments):
    form, last = FORMS[name], None
    matcher, tools = start(tokenizer, form, schema)
    text = form.calls.write([("f", json.dumps(arguments))] * 2)
    for token in [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]:
        assert token in allowed_after(matcher, last)
        last = token
    assert calls_in(text, form, tools) == [arguments] * 2
