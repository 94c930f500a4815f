"""Seeded property tests of the way from tokens to pieces. The engine is replaced by a script."""

import random

import pytest

from anywarp import ReplyStream, Tokenizer
from anywarp.text.detokenizer import Detokenizer
from anywarp.text.stop_strings import StopStrings
from support.texts import CORPUS, TOY_TOKENIZERS, TOY_VOCAB, write_tokenizer


class ScriptedRequest:
    """Gives its tokens in groups of random size."""

    cached_tokens = 0
    cancelled = False

    def __init__(self, tokens, finish_reason, rng):
        self.tokens, self.finish_reason, self.rng = tokens, finish_reason, rng

    def read(self):
        count = self.rng.randint(1, 6)
        group, self.tokens = self.tokens[:count], self.tokens[count:]
        return group, None if self.tokens else self.finish_reason

    def cancel(self):
        self.cancelled = True


@pytest.fixture(scope="module", params=TOY_TOKENIZERS)
def tokenizer(request, tmp_path_factory):
    return Tokenizer(write_tokenizer(tmp_path_factory.mktemp("tokenizer"), request.param))


def stream_of(tokenizer, tokens, stop=(), finish_reason="length", seed=0, continues_text=False):
    request = ScriptedRequest(tokens, finish_reason, random.Random(seed))
    return ReplyStream(request, [], Detokenizer(tokenizer, continues_text), StopStrings(stop)), request


def text_of(*arguments, **keywords):
    return stream_of(*arguments, **keywords)[0].wait().text


@pytest.mark.parametrize("text", CORPUS)
def test_split_characters_arrive_whole(tokenizer, text):
    tokens = tokenizer.encode(text)
    for seed in range(10):
        pieces = list(stream_of(tokenizer, tokens, seed=seed)[0])
        assert "".join(piece.text for piece in pieces) == tokenizer.decode(tokens, skip_special_tokens=True)
        assert [token for piece in pieces for token in piece.token_ids] == tokens
        assert [piece.finish_reason for piece in pieces] == [None] * (len(pieces) - 1) + ["length"]


def test_a_continuation_keeps_its_leading_space(tokenizer):
    prompt, whole = tokenizer.encode("in"), tokenizer.encode("in the air")
    assert text_of(tokenizer, whole[len(prompt) :], continues_text=True) == " the air"


def test_invalid_bytes_spoil_only_themselves(tokenizer):
    first, *rest = tokenizer.encode("🎉", add_special_tokens=False)[-4:]
    assert text_of(tokenizer, [first, *rest, rest[0], first, *rest, first, rest[0]]) == "🎉\ufffd🎉\ufffd"


def test_random_tokens_give_what_decoding_at_once_gives(tmp_path):
    tokenizer, rng = Tokenizer(write_tokenizer(tmp_path)), random.Random(1)
    for seed in range(300):
        tokens = rng.choices(range(TOY_VOCAB), k=30)
        assert text_of(tokenizer, tokens, seed=seed) == tokenizer.decode(tokens, skip_special_tokens=True)


def test_the_end_token_is_counted_but_not_shown(tokenizer):
    tokens = tokenizer.encode("the end.")
    reply = stream_of(tokenizer, tokens, finish_reason="stop")[0].wait()
    assert (reply.text, reply.token_ids, reply.finish_reason) == ("the end", tokens, "stop")


def test_stop_strings(tokenizer):
    rng, stopped = random.Random(2), 0
    for seed in range(1000):
        atoms = rng.sample(["t", "he", " ", " the", "你", "好", "🎉", "\n"], 3)
        text = "a" + "".join(rng.choices(atoms, k=20))
        stops = ["".join(rng.choices(atoms, k=rng.randint(1, 5)))[rng.randint(0, 1) :] or "x" for _ in range(2)]
        tokens = tokenizer.encode(text)
        stream, request = stream_of(tokenizer, tokens, stops, seed=seed)
        reply = stream.wait()

        end = next((i for i in range(len(text) + 1) if text[:i].endswith(tuple(stops))), None)
        if end is None:
            assert (reply.text, reply.token_ids, reply.finish_reason) == (text, tokens, "length")
            continue
        stopped += 1
        start = end - max(len(stop) for stop in stops if text[:end].endswith(stop))
        count = len(reply.token_ids)
        assert (reply.text, reply.token_ids, reply.finish_reason) == (text[:start], tokens[:count], "stop")
        assert text_of(tokenizer, tokens[:count]).startswith(text[:end])
        assert not text_of(tokenizer, tokens[: count - 1]).startswith(text[:end]), "a surplus token was kept"
        assert request.cancelled
    assert 200 < stopped < 900


def test_only_a_possible_stop_is_held_back(tokenizer):
    stream, request = stream_of(tokenizer, tokenizer.encode("xSTxSTOPx"), ["STOP"])
    request.rng.randint = lambda *_: 1
    assert [piece.text for piece in stream if piece.text] == ["x", "STx"]


def test_ctrl_c_cancels(tokenizer):
    def interrupt():
        raise KeyboardInterrupt

    stream, request = stream_of(tokenizer, [])
    request.read = interrupt
    with pytest.raises(KeyboardInterrupt):
        next(stream)
    assert request.cancelled
    assert stream.reply.finish_reason == "cancelled"
