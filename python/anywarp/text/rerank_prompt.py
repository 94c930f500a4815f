"""The prompt in which a language model is asked whether a document answers a query."""

import re
from collections.abc import Iterator, Sequence

from ..errors import BadModelError, InvalidArgumentError
from .tokenizer import Tokenizer

# Places in a prompt. They are characters for private use, which no template has.
_INSTRUCTION, _QUERY, _DOCUMENT = "\ue000", "\ue001", "\ue002"
_PLACES = re.compile(f"[{_INSTRUCTION}{_QUERY}{_DOCUMENT}]")

# What Qwen3-Reranker was trained with. Its first release had this only in its model card.
_USUAL_INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"
_QWEN3 = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
    f"<|im_start|>user\n<Instruct>: {_USUAL_INSTRUCTION}\n<Query>: {{query}}\n<Document>: {{document}}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)


def _with_places(tokenizer: Tokenizer, architecture: str, has_instruction: bool) -> str:
    """From a chat template that knows the roles "query" and "document", or from a GGUF file's own prompt."""
    if "default" in tokenizer.templates and {"query", "document"} <= tokenizer.chat_template.keywords:
        roles = {"system": _INSTRUCTION * has_instruction, "query": _QUERY, "document": _DOCUMENT}
        text = tokenizer.chat_template.run([{"role": role, "content": c} for role, c in roles.items() if c], {})
    else:
        text = tokenizer.templates.get("rerank", _QWEN3 if architecture == "qwen3" else "")
        text = text.replace("{query}", _QUERY).replace("{document}", _DOCUMENT)
        text = text.replace(_USUAL_INSTRUCTION, _INSTRUCTION) if has_instruction else text
    if _QUERY not in text or _DOCUMENT not in text:
        raise BadModelError(
            f"{tokenizer.source.where} has no prompt for reranking. Give a --chat-template that writes the messages "
            'whose roles are "query" and "document".'
        )
    return text


class RerankPrompt:
    """The texts are put in between the prompt's control tokens, and never become control tokens themselves."""

    def __init__(self, tokenizer: Tokenizer, architecture: str, instruction: str | None) -> None:
        self._tokenizer, self._instruction = tokenizer, instruction or ""
        text = _with_places(tokenizer, architecture, bool(instruction))
        if instruction and _INSTRUCTION not in text:
            raise InvalidArgumentError("This reranker's prompt has no place for an instruction. Leave it out.")
        self._parts: list[str | list[int]] = [
            part if _PLACES.search(part) else tokenizer.encode(part, add_special_tokens=False)
            for part in re.split(f"({tokenizer.control_pattern.pattern})", text)
            if part
        ]

    def encode(self, query: str, documents: Sequence[str], limit: int) -> list[list[int]]:
        """`limit` is as in Tokenizer.encode."""

        def column(part: str | list[int]) -> Sequence[list[int]]:
            if isinstance(part, str):
                return self._tokenizer.encode_texts(list(self._filled(part, query, documents)), limit)
            return [part] * len(documents)

        return [[token for ids in row for token in ids] for row in zip(*map(column, self._parts), strict=True)]

    def _filled(self, part: str, query: str, documents: Sequence[str]) -> Iterator[str]:
        values = {_INSTRUCTION: self._instruction, _QUERY: query}
        for values[_DOCUMENT] in documents:
            yield _PLACES.sub(lambda place: values[place[0]], part)
