"""Fill in the middle: the prompt that asks a code model for the text between a prefix and a suffix."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .tokenizer import Tokenizer


class _Layout(NamedTuple):
    """The tokens before the prefix, before the suffix, and after both."""

    prefix: str
    suffix: str
    middle: str | None  # None: the suffix comes first, and the answer just goes on from the prefix


_LAYOUTS = (
    _Layout("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),  # Qwen, CodeGemma
    _Layout("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),  # StarCoder, Granite
    _Layout("<\uff5cfim▁begin\uff5c>", "<\uff5cfim▁hole\uff5c>", "<\uff5cfim▁end\uff5c>"),  # DeepSeek
    _Layout("<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"),  # GLM-4.5
    _Layout("▁<PRE>", "▁<SUF>", "▁<MID>"),  # Code Llama
    _Layout("[PREFIX]", "[SUFFIX]", None),  # Codestral
)
# A middle ends with one of these. Chat models do not list them among their end tokens.
_ENDS = ("<|endoftext|>", "<|fim_pad|>", "<|file_sep|>", "<|repo_name|>", "<|file_separator|>", "<file_sep>", "▁<EOT>")

INFILL_MARKERS = tuple(marker for layout in _LAYOUTS for marker in layout if marker)


@dataclass(frozen=True)
class Infill:
    """A layout's tokens in one vocabulary."""

    tokenizer: "Tokenizer"
    prefix: int
    suffix: int
    middle: int | None

    @classmethod
    def find(cls, tokenizer: "Tokenizer") -> "Infill | None":
        for layout in _LAYOUTS:
            prefix, suffix, middle = (tokenizer.token_id(marker) if marker else None for marker in layout)
            if prefix is not None and suffix is not None and (middle is not None or not layout.middle):
                return cls(tokenizer, prefix, suffix, middle)
        return None

    @property
    def end_token_ids(self) -> list[int]:
        ends = (self.prefix, self.suffix, self.middle, *map(self.tokenizer.token_id, _ENDS))
        return [token for token in ends if token is not None]


@dataclass(frozen=True)
class Gap:
    """What surrounds the text that is wanted. Both sides are a file's text, so neither becomes a control token."""

    infill: Infill
    prefix: str | list[int]
    suffix: str

    def __len__(self) -> int:
        return len(self.prefix) + len(self.suffix)

    def encode(self, add_special_tokens: bool, limit: int | None) -> list[int]:
        """With a `limit`, it may leave out text once it has more ids than that."""
        marks, tokenizer = self.infill, self.infill.tokenizer
        start = tokenizer.start_token_ids if add_special_tokens else []
        prefix = tokenizer.encode_as_text(self.prefix, limit) if isinstance(self.prefix, str) else self.prefix
        suffix = self._suffix_ids(limit)
        if marks.middle is None:
            return [*start, marks.suffix, *suffix, marks.prefix, *prefix]
        return [*start, marks.prefix, *prefix, marks.suffix, *suffix, marks.middle]

    def _suffix_ids(self, limit: int | None) -> list[int]:
        """SentencePiece puts a space before a text, but a suffix goes on from the middle and must not get one."""
        encode = self.infill.tokenizer.encode_as_text
        anchor = "\ue000"  # a private character, which merges with nothing
        alone = encode(anchor)
        if self.infill.tokenizer.token_bytes(alone[0]).startswith(b" "):
            return encode(anchor + self.suffix, limit and limit + len(alone))[len(alone) :]
        return encode(self.suffix, limit)
