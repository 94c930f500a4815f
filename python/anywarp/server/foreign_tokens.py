"""Token ids in place of texts. OpenAI's API means those of its own tokenizer, which LangChain sends by default."""

import base64
import functools
from collections.abc import Sequence
from pathlib import Path

from .._files import read_text
from ..errors import InvalidArgumentError
from ..text.tokenizer import Tokenizer
from .errors import ApiError


@functools.cache
def read_tiktoken_file(path: Path) -> dict[int, bytes]:
    """Each line is a token's bytes in base64, and its id."""
    try:
        pairs = (line.split() for line in read_text(path).splitlines() if line.strip())
        if tokens := {int(number): base64.b64decode(spelling, validate=True) for spelling, number in pairs}:
            return tokens
    except ValueError:
        pass
    raise InvalidArgumentError(f"{path} is not a vocabulary of tiktoken. Give a file such as cl100k_base.tiktoken.")


def understood(
    inputs: Sequence[list[int]], tokenizer: Tokenizer | None, tiktoken_file: Path | None
) -> Sequence[list[int]] | list[str]:
    """The ids if they are the model's own, or else the texts that they spell.

    The model's own have its special tokens around them. Read as the model's, other ids would give vectors of nonsense.
    """
    before, after = tokenizer.frame if tokenizer else ([], [])
    is_framed = all(ids[: len(before)] == before and ids[len(ids) - len(after) :] == after for ids in inputs)
    if is_framed and (before or after or not tiktoken_file):
        return inputs
    if not tiktoken_file:
        message = (
            f"The token ids lack this model's special tokens ({before} before and {after} after), so they seem to be "
            "of OpenAI's tokenizer. Send texts: in LangChain, set check_embedding_ctx_length=False. Or start the "
            "server with --tiktoken-file."
        )
        raise ApiError(400, message, "input", "foreign_token_ids")
    tokens = read_tiktoken_file(tiktoken_file)
    try:
        return [b"".join(map(tokens.__getitem__, ids)).decode(errors="replace") for ids in inputs]
    except KeyError as error:
        message = f"The token id {error} is not in the server's --tiktoken-file. Send texts."
        raise ApiError(400, message, "input", "foreign_token_ids") from None
