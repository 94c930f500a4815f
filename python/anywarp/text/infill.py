"""Fill in the middle: the prompt that asks a code model for the text between a prefix and a suffix."""

from dataclasses import dataclass

from .infill_layouts import ENDS, LAYOUTS
from .tokenizer import Tokenizer


@dataclass(frozen=True)
class Infill:
    """A layout's tokens in one vocabulary."""

    tokenizer: Tokenizer
    prefix: int
    suffix: int
    middle: int | None

    @classmethod
    def find(cls, tokenizer: Tokenizer) -> "Infill | None":
        for layout in LAYOUTS:
            prefix, suffix, middle = (tokenizer.token_id(marker) if marker else None for marker in layout)
            if prefix is not None and suffix is not None and (middle is not None or not layout.middle):
                return cls(tokenizer, prefix, suffix, middle)
        return None

    @property
    def end_token_ids(self) -> list[int]:
        ends = (self.prefix, self.suffix, self.middle, *map(self.tokenizer.token_id, ENDS))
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
