"""The token ids of a text file of any length."""

import codecs
import io
import re
from array import array
from collections.abc import Iterator
from pathlib import Path

from ..errors import InvalidArgumentError
from .tokenizer import Tokenizer

_PIECE = 1 << 16  # characters; a tokenizer needs hundreds of bytes for each while it works
_LAST_SPACE_BETWEEN_LETTERS = re.compile(r".*[^\W\d_](?= [^\W\d_])", re.DOTALL)


def _pieces(path: Path) -> Iterator[str]:
    """With any line ends as \\n, and cut where possible at a place that no token spans."""
    with path.open("rb") as file:
        is_utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text, held = io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig"), ""
        while more := text.read(_PIECE):
            if "\0" in more:
                raise UnicodeError
            if len(held) >= _PIECE:
                before = _LAST_SPACE_BETWEEN_LETTERS.match(held)
                cut = before.end() if before else len(held)
                yield held[:cut]
                held = held[cut:]
            held += more
        yield held


def read_tokens(path: Path, tokenizer: Tokenizer, limit: int | None = None) -> "array[int]":
    """Without start and end tokens, and at most `limit` of them."""
    ids, anchor = array("i"), ""
    try:
        for piece in _pieces(path):
            # SentencePiece puts a space before a text, which a piece that goes on from another has already.
            anchor = anchor if piece.startswith(" ") else ""
            skipped = len(tokenizer.encode(anchor, add_special_tokens=False))
            ids.extend(tokenizer.encode(anchor + piece, add_special_tokens=False)[skipped:])
            anchor = "a"
            if limit is not None and len(ids) >= limit:
                return ids[:limit]
    except UnicodeError:
        raise InvalidArgumentError(f"{path} is not UTF-8 text. Give a plain text file, saved as UTF-8.") from None
    except OSError as error:
        raise InvalidArgumentError(f"Cannot read {path}: {error.strerror}. Give a text file.") from None
    return ids
