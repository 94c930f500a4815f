"""Colours for the code in an answer, as classes that the chat page styles."""

import functools
import html
import itertools
import time

from pygments import lexers, token
from pygments.lexer import Lexer

# Colours must never cost an answer its Markdown, which has a budget of time. Some patterns are quadratic in a line.
_SECONDS = 0.25  # of CPU time, for all of an answer's code
_LONGEST_CODE, _LONGEST_LINE = 30_000, 500  # characters

# The first that fits counts.
_CLASSES = (
    (token.Comment.Preproc, "keyword"),
    (token.Comment.PreprocFile, "string"),
    (token.Comment, "comment"),
    (token.Keyword.Constant, "number"),
    (token.Keyword, "keyword"),
    (token.Operator.Word, "keyword"),
    (token.String, "string"),
    (token.Number, "number"),
    (token.Name.Function, "name"),
    (token.Name.Class, "name"),
    (token.Name.Builtin, "name"),
    (token.Name.Decorator, "name"),
    (token.Name.Tag, "name"),
    (token.Name.Attribute, "number"),
    (token.Name.Variable, "number"),
    (token.Generic.Inserted, "inserted"),
    (token.Generic.Deleted, "deleted"),
    (token.Generic.Heading, "name"),
    (token.Generic.Subheading, "name"),
    (token.Generic.Prompt, "comment"),
)
_SPELLINGS = {"yml": "yaml", "hip": "cuda", "jsonc": "json", "jsonl": "json", "h": "c", "hpp": "cpp"}


@functools.cache
def _languages() -> frozenset[str]:
    """Pygments' own. For any other name it would search every installed package for plug-ins."""
    return frozenset(alias for _, aliases, _, _ in lexers.get_all_lexers(plugins=False) for alias in aliases)


@functools.cache
def _lexer(language: str) -> Lexer:
    return lexers.get_lexer_by_name(language, startinline=True)  # PHP need not begin with <?php


@functools.cache
def _class_of(kind: tuple[str, ...]) -> str:
    return next((name for parent, name in _CLASSES if kind[: len(parent)] == parent), "")


class Colours:
    """The highlighter of one answer. It gives a block's HTML, or nothing if the block stays plain."""

    def __init__(self) -> None:
        self._deadline = time.process_time() + _SECONDS

    def __call__(self, code: str, language: str, _attributes: str) -> str:
        language = _SPELLINGS.get(language.lower(), language.lower())
        if len(code) > _LONGEST_CODE or max(map(len, code.split("\n"))) > _LONGEST_LINE:
            return ""
        if language not in _languages() or time.process_time() > self._deadline:
            return ""
        pieces, done = [], 0
        for _, kind, text in _lexer(language).get_tokens_unprocessed(code):
            # A few lexers drop or change text. The rest then stays plain, and whole.
            if not code.startswith(text, done) or time.process_time() > self._deadline:
                break
            pieces.append((_class_of(kind), text))
            done += len(text)
        runs = itertools.groupby([*pieces, ("", code[done:])], lambda piece: piece[0])
        texts = ((name, html.escape("".join(text for _, text in run), quote=False)) for name, run in runs)
        return "".join(f'<span class="{name}">{text}</span>' if name else text for name, text in texts)
