"""Answers with channels: gpt-oss's Harmony, and Gemma 4's thoughts."""

import json
import random

import pytest

from anywarp.text.answer_parser import AnswerParser
from anywarp.text.formats.gemma import GEMMA_4
from anywarp.text.formats.harmony import HARMONY
from anywarp.text.reasoning import Phase, WithUsualMarks
from anywarp.text.schemas import Schema
from anywarp.text.tokenizer import Tokenizer
from anywarp.text.tool_calls import Tools
from support.answers import cut, gather
from support.templates import TEMPLATES
from support.texts import write_tokenizer

NEXT = "<|end|><|start|>assistant"
THINK, FINAL, SAY = (f"<|channel|>{name}<|message|>" for name in ("analysis", "final", "commentary"))
CALL = [("f", '{"n": 1}')]


def parse(pieces, form=HARMONY, phase=Phase.UNDECIDED, is_cut=False):
    parser = AnswerParser(phase, form.marks, Tools(form.calls, {"f": Schema({}).parameters()}))
    return gather([event for piece in pieces for event in parser.feed(piece)] + parser.flush(is_cut))


def test_any_row_of_messages_parses_back():
    rng = random.Random(0)
    headers = [" to=functions.f<|channel|>commentary json", "<|channel|>commentary to=functions.f <|constrain|>json"]
    for _ in range(150):
        texts = [
            "x" + "".join(rng.choices(["<", "<|", " to=f", "\n", "好", "{", "</think>"], k=4)) + "." for _ in "abc"
        ]
        messages = [(rng.choice([THINK, SAY]), text) for text in texts[: rng.randint(0, 2)]]
        calls = [("f", json.dumps({"a": texts[2]}))] * rng.randint(0, 1)
        messages.append((rng.choice(headers) + "<|message|>", calls[0][1]) if calls else (FINAL, texts[2]))
        thoughts, words = ("\n".join(t for h, t in messages if h in kind) for kind in ([THINK], [SAY, FINAL]))
        text = NEXT.join(map("".join, messages))
        assert parse([text]) == parse(text) == parse(cut(text, rng)) == (thoughts, words, calls), text


def test_reasoning_text_and_calls_of_one_message_become_a_message_each(tmp_path):
    calls = [{"id": name, "function": {"name": name, "arguments": {}}} for name in "fg"]
    chat = [{"role": "assistant", "reasoning_content": "Hm.", "content": "Wait.", "tool_calls": calls}]
    style = Tokenizer(write_tokenizer(tmp_path, chat_template=TEMPLATES["harmony"])).chat_style
    made = (f" to=functions.{name}<|channel|>commentary json<|message|>{{}}<|call|><|start|>assistant" for name in "fg")
    assert style.render(chat) == f"<|start|>assistant{THINK}Hm.{NEXT}{SAY}Wait.{NEXT}{''.join(made)}"


@pytest.mark.parametrize(
    ("form", "text", "expected"),
    [
        *(
            (HARMONY, f'{THINK}Hm.{NEXT}{header}{{"n": 1}}', ("Hm.", "", CALL))
            for header in (
                "<|channel|>analysis to=functions.f code<|message|>",
                "<|channel|>commentary to=functions.f<|channel|>commentary<|message|>",
                "<|channel|>commentary to=f<|constrain|>json<|message|>\n",
                "<|channel|>commentary to=functions.f json",
                "<|channel|>commentary to=assistant<|channel|>commentary to=functions.f<|message|>",
            )
        ),
        (HARMONY, "<|channel|>commentary to=functions.f<|message|>", ("", "", [("f", "{}")])),
        (HARMONY, "<|channel|>commentary to=functions.f<|message|>{'n': 1,", ("", "", CALL)),
        (HARMONY, f"{THINK}Hm.{FINAL}So.<|end|>", ("Hm.", "So.", [])),
        (HARMONY, f"{THINK}Hm.<|end|>\n<|start|>assistant<|channel|>final So it is.", ("Hm.", "So it is.", [])),
        (HARMONY, "<|channel|>final <|constrain|>JSON<|message|>{}", ("", "{}", [])),
        (HARMONY, "<|channel|>commentary to=user<|message|>So.", ("", "So.", [])),
        (HARMONY, f"{THINK}Hm.{NEXT}<|channel|>comm", ("Hm.", "", [])),
        (HARMONY, " to be plain \n", ("", " to be plain \n", [])),
        *((HARMONY, FINAL + text, ("", text, [])) for text in ("Use <|end|> or `<|start|>`.", "<|channel|> is one <|")),
        (GEMMA_4, "<|channel>thought\nHm.\n<channel|>So.", ("Hm.", "So.", [])),
        (GEMMA_4, "<channel|>So <channel|>", ("", "So <channel|>", [])),
        (GEMMA_4, "<|channel>thought\nHm.<|tool_call>call:f{n:1}<tool_call|>", ("Hm.", "", CALL)),
        (GEMMA_4, "So.<|channel>thought\nHm.<channel|><|tool_call>call:f{n:1}<tool_call|>", ("Hm.", "So.", CALL)),
    ],
)
def test_what_the_models_get_wrong(form, text, expected):
    for phase in (Phase.UNDECIDED, Phase.ANSWERING):
        assert parse([text], form, phase) == parse(text, form, phase) == expected


@pytest.mark.parametrize("form", [HARMONY, GEMMA_4], ids=lambda form: form.name)
def test_cuts_change_nothing_and_stop_strings_pass_on_all_that_they_do_not_end(form):
    rng = random.Random(1)
    parts = [
        *form.marks,
        *form.markers,
        form.calls.write(CALL),
        FINAL,
        NEXT,
        " to=f",
        "<",
        " ",
        "\n",
        "x",
        "{",
        "final ",
    ]
    for _ in range(400):
        text, phase = "".join(rng.choices(parts, k=rng.randint(0, 9))), rng.choice(list(Phase))
        whole = parse([text], form, phase)
        assert parse(cut(text, rng), form, phase) == whole, text
        assert all(isinstance(json.loads(arguments), dict) for _, arguments in whole[2]), text
        stops = form.marks.stops(["x?"], phase)
        assert "".join(map(stops.feed, cut(text, rng))) + stops.flush() == text


def test_stop_strings_apply_to_neither_reasoning_nor_headers():
    before = f"{THINK}fine{NEXT}{FINAL}All "
    for stops, expected in (
        (HARMONY.marks.stops(["fin"], Phase.UNDECIDED), before),
        (WithUsualMarks(["fin"], Phase.UNDECIDED, HARMONY.marks), "<think>\nfine\n</think>\n\nAll "),
    ):
        assert ("".join(map(stops.feed, before + "fin")), stops.matched) == (expected, "fin")
