"""Keeps a chat's text from becoming control tokens.

A template may trim, split, quote and join the strings that it gets, so their places in its output are not known.
Instead, GUARD is put into those strings wherever a control token could form, and travels through the template with
them. In the output, only a control token with no GUARD inside it is the template's own.
"""

import itertools
import re
import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..errors import InvalidArgumentError

# Digits survive every filter of a template. Only the first is a 9, so no match can begin in neighbouring digits.
GUARD = "9" + "".join(secrets.choice("012345678") for _ in range(19))
MOST_SPELLED = 100_000  # control tokens that one chat's text may spell

# Words that templates compare with, or build control tokens from, as in <|{{ role }}|>.
_KEYWORDS = {"role", "content", "type", "text", "tool_calls", "tool_call_id", "id", "function", "name", "arguments"}
_KEYWORDS |= {"parameters", "properties", "description", "system", "developer", "user", "assistant", "tool"}
_KEYWORDS |= {"observation", "ipython"}


def is_marker(token: str, templates: str, known: Collection[str]) -> bool:
    """Whether an added token that is not marked special is a control token all the same.

    Other added tokens are ordinary vocabulary: runs of spaces, HTML tags, words that a fine-tune has added.
    """
    if token in known or re.fullmatch("<[|\uff5c].+[|\uff5c]>", token):
        return True
    return bool(re.fullmatch(r"<.+>|[\[\]].+[\[\]]", token)) and token in templates  # MiniMax has ]~b]


def _branches(words: Iterable[str]) -> list[tuple[str, str]]:
    """Regular expressions for each first character, and for what may follow it.

    As a tree, because a vocabulary may have thousands of control tokens and `re` tries alternatives one by one.
    """
    branches = []
    for first, group in itertools.groupby(sorted(words), lambda word: word[0]):
        rests = [word[1:] for word in group]
        inner = [a + b for a, b in _branches(filter(None, rests))] + [""] * ("" in rests)
        branches.append((re.escape(first), inner[0] if len(inner) == 1 else f"(?:{'|'.join(inner)})"))
    return branches


class ControlTokens:
    """Finds the control tokens of one vocabulary in a text."""

    def __init__(self, spellings: Collection[str]) -> None:
        self.spellings = spellings = {spelling for spelling in spellings if 1 < len(spelling) <= 256}
        branches = _branches(spellings)
        self.pattern = re.compile("|".join(first + rest for first, rest in branches) or "(?!)")
        # Takes only the first character, so that tokens which overlap are all found.
        self.start_pattern = re.compile("|".join(f"{first}(?={rest})" for first, rest in branches) or "(?!)")
        self._longest = max(map(len, spellings), default=0)
        self._firsts, self._lasts = {token[0] for token in spellings}, {token[-1] for token in spellings}
        self._joined = "\0".join(spellings)

    def may_begin_in(self, text: str) -> bool:
        """Whether one could begin near the text's end, and go on in whatever is written after it."""
        return not self._firsts.isdisjoint(text[-self._longest :])

    def may_go_on_in(self, text: str) -> bool:
        """Whether one that began before the text could go on in it."""
        return not self._lasts.isdisjoint(text[: self._longest]) or (len(text) < self._longest and text in self._joined)

    def is_guarded_in(self, text: str) -> bool:
        return self.pattern.findall(text) != self.pattern.findall(text.replace(GUARD, ""))


class ChatPrompt(str):
    """A rendered chat. It knows which control tokens the template wrote, and Tokenizer.encode gives only those."""

    guarded: str

    @classmethod
    def of(cls, guarded: str) -> "ChatPrompt":
        prompt = cls(guarded.replace(GUARD, ""))
        prompt.guarded = guarded
        return prompt


class Guard:
    """Puts GUARD into the strings of one chat."""

    def __init__(self, tokens: ControlTokens, keywords: Collection[str], deleted: Collection[str]) -> None:
        """`keywords` are names that the template uses. It removes the strings in `deleted` from texts."""
        self.spelled = 0  # whole control tokens
        self.is_used = False
        self._tokens, self._deleted = tokens, deleted
        self._harmless: set[str] = set()  # schemas repeat a few keys thousands of times
        brackets = ("<{}>", "</{}>", "[{}]")  # some templates write keys as tags
        self._keywords = _KEYWORDS | {
            word for word in keywords if not any(form.format(word) in tokens.spellings for form in brackets)
        }

    def value(self, value: Any) -> Any:
        """A copy of any JSON value."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {
                self._name(key): self._name(inner) if key in ("role", "type") else self.value(inner)
                for key, inner in value.items()
            }
        return list(map(self.value, value)) if isinstance(value, list | tuple) else value

    def _name(self, name: Any) -> Any:
        return name if isinstance(name, str) and name in self._keywords else self.value(name)

    def text(self, text: str) -> str:
        core = text.strip()  # GUARD goes inside the whitespace, so that templates can still trim it
        if not core or core in self._harmless:
            return text
        guarded, count = self._tokens.start_pattern.subn(rf"\g<0>{GUARD}", core, count=MOST_SPELLED + 1)
        self.spelled += count
        if self.spelled > MOST_SPELLED:
            raise InvalidArgumentError(f"The chat's text spells more than {MOST_SPELLED} control tokens. Send less.")
        for deleted in self._deleted:
            guarded = guarded.replace(deleted, GUARD + deleted)
        guarded = GUARD * self._tokens.may_go_on_in(core) + guarded + GUARD * self._tokens.may_begin_in(core)
        if len(guarded) == len(core):
            self._harmless.add(core)
            return text
        self.is_used, start = True, len(text) - len(text.lstrip())
        return text[:start] + guarded + text[start + len(core) :]
