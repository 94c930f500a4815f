"""The `tokenizers` library, in any version from 0.19 on."""

import itertools
import json
import re
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import BadModelError
from .control_tokens import GUARD, ControlTokens
from .source import Source

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_LONG_TEXT = 10_000  # characters
_CACHED_WORDS = 10_000  # in the library's BPE model


def _added_in(definition: str) -> list[dict[str, Any]]:
    """Without parsing the vocabulary, which would take longer than the library takes to load it."""
    found = re.search(r'"added_tokens"\s*:\s*(?=\[)', definition)
    return list(json.JSONDecoder().raw_decode(definition, found.end())[0]) if found else []


def _with_words(definition: str, words: list[str]) -> str:
    """Puts added tokens into the vocabulary itself, above its highest id."""
    parts = json.loads(definition)
    vocab = parts["model"]["vocab"]
    vocab |= {token["content"]: token["id"] for token in parts["added_tokens"] if token["content"] not in vocab}
    first = max(vocab.values()) + 1
    vocab |= {word: first + i for i, word in enumerate(word for word in words if word not in vocab)}
    return json.dumps(parts)


def _fill_cache(model: Any) -> None:
    """Early versions cache words of any length, and to SentencePiece a whole text is one word: gigabytes in all.

    They never evict, so a cache that is full of short words takes no more.
    """
    if type(model).__name__ == "BPE" and not hasattr(model, "_clear_cache"):
        for number in range(_CACHED_WORDS):
            model.tokenize(str(number))


class Backend:
    """It can also encode a text in which only some of the control tokens count.

    For that, each control token has an alias: one more added token, whose spelling is secret. The library is told to
    take the control tokens' own spellings as text, and finds only the aliases.
    """

    def __init__(self, source: Source, is_marker: Callable[[str], bool]) -> None:
        """`is_marker` says whether an added token is a control token although it is not marked special."""
        import tokenizers

        self._lock = threading.Lock()
        try:
            self._load(tokenizers, source, is_marker)
        except Exception as error:  # the library raises nothing more specific
            raise BadModelError(
                f"Cannot make a tokenizer of {source.files} ({error}). Download it again; if it is sound, it needs a "
                f"later `tokenizers` than {tokenizers.__version__}."
            ) from None

    def _load(self, tokenizers: Any, source: Source, is_marker: Callable[[str], bool]) -> None:
        def added_token(entry: dict[str, Any]) -> Any:
            return tokenizers.AddedToken(entry["content"], **{flag: entry[flag] for flag in _FLAGS if flag in entry})

        library = tokenizers.Tokenizer.from_str(source.definition)
        # tokenizer_config.json may add tokens that tokenizer.json lacks.
        listed = [token for _, token in sorted(source.added_tokens.items(), key=lambda item: int(item[0]))]
        every = [*_added_in(source.definition), *listed]
        added = {token["content"]: token for token in every}
        special = {token["content"] for token in every if token.get("special")}
        self.control = ControlTokens([spelling for spelling in added if spelling in special or is_marker(spelling)])
        control = sorted(self.control.spellings)
        secret = secrets.token_hex(12)
        self._aliases = {spelling: f"<{secret}{i:06}>" for i, spelling in enumerate(control)}

        # The library takes as text only what is marked special.
        extra = listed + [{"normalized": True, **added[s], "special": True} for s in control if s not in special]
        plain = {"special": False, "normalized": False, "single_word": False}
        extra += [added[spelling] | plain | {"content": alias} for spelling, alias in self._aliases.items()]
        self._finish(library, list(map(added_token, extra)))
        alias_ids = set(map(self.token_id, self._aliases.values()))
        if not alias_ids.isdisjoint(self._library.get_vocab(with_added_tokens=False).values()):
            # The vocabulary's ids have gaps, and the library has numbered the aliases as if they had none.
            definition = _with_words(source.definition, [token["content"] for token in extra])
            self._finish(tokenizers.Tokenizer.from_str(definition), list(map(added_token, extra)))
        self._real_ids = {self.token_id(alias): self.token_id(spelling) for spelling, alias in self._aliases.items()}
        self.control_ids = set(self._real_ids.values())
        self.special_ids = set(map(self.token_id, special))

    def _finish(self, library: Any, added: list[Any]) -> None:
        for is_special, tokens in itertools.groupby(added, lambda token: token.special):  # in order, for their ids
            (library.add_special_tokens if is_special else library.add_tokens)(list(tokens))
        # Padding and truncation left over from training would change a prompt silently.
        self._is_compiled = hasattr(library, "compile")  # from 1.0 on
        if self._is_compiled:
            library.padding = library.truncation = None
            self._library = library.compile()
        else:
            library.no_padding()
            library.no_truncation()
            self._library = library
            _fill_cache(library.model)

    def token_id(self, spelling: str) -> Any:
        return self._library.token_to_id(spelling)

    def spelling(self, token: int) -> str | None:
        return None if token in self._real_ids else self._library.id_to_token(token)

    def decode(self, ids: list[int]) -> str:
        return str(self._library.decode(ids, skip_special_tokens=False))

    def encode(self, text: str, add_special_tokens: bool = False, only_aliases: bool = False) -> list[int]:
        options = {"add_special_tokens": add_special_tokens}
        if self._is_compiled:
            return list(self._library.encode(text, encode_special_tokens=only_aliases, **options).ids)
        with self._lock:
            self._library.encode_special_tokens = only_aliases
            if len(text) < _LONG_TEXT:
                return list(self._library.encode(text, **options).ids)
            return list(self._library.encode_batch([text], **options)[0].ids)  # only this call lets other threads run

    def encode_all(
        self, texts: Sequence[str | tuple[str, str]], add_special_tokens: bool = False, only_aliases: bool = False
    ) -> list[Any]:
        """The library's encodings, made on several threads."""
        options = {"add_special_tokens": add_special_tokens}
        if self._is_compiled:
            return list(self._library.encode_batch(texts, encode_special_tokens=only_aliases, **options))
        with self._lock:
            self._library.encode_special_tokens = only_aliases
            return list(self._library.encode_batch(texts, **options))

    def with_aliases(self, guarded: str) -> str:
        """The text for `only_aliases` in which the control tokens without a GUARD count."""
        return self.control.pattern.sub(lambda found: self._aliases[found[0]], guarded).replace(GUARD, "")

    def without_aliases(self, ids: list[int], unknown: int | None) -> list[int]:
        """The model's ids for those of `only_aliases`. `unknown` is the token for characters that have none."""
        real = []
        for token in ids:
            if token in self._real_ids:
                real.append(self._real_ids[token])
            elif token in self.control_ids and token != unknown:  # the vocabulary's own merges have built it
                real += self._spell_out(token)
            else:
                real.append(token)
        return real

    def _spell_out(self, token: int) -> list[int]:
        ids: list[int | None] = []
        for character in self._library.id_to_token(token):
            known = self.token_id(character) is not None
            ids += map(self.token_id, [character] if known else (f"<0x{byte:02X}>" for byte in character.encode()))
        return [each for each in ids if each is not None]
