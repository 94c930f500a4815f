"""The tokens with which code models mark a gap to fill."""

from typing import NamedTuple


class Layout(NamedTuple):
    """The tokens before the prefix, before the suffix, and after both."""

    prefix: str
    suffix: str
    middle: str | None  # None: the suffix comes first, and the answer just goes on from the prefix


LAYOUTS = (
    Layout("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),  # Qwen, CodeGemma
    Layout("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),  # StarCoder, Granite
    Layout("<\uff5cfim▁begin\uff5c>", "<\uff5cfim▁hole\uff5c>", "<\uff5cfim▁end\uff5c>"),  # DeepSeek
    Layout("<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"),  # GLM-4.5
    Layout("▁<PRE>", "▁<SUF>", "▁<MID>"),  # Code Llama
    Layout("[PREFIX]", "[SUFFIX]", None),  # Codestral
)
# A middle ends with one of these. Chat models do not list them among their end tokens.
ENDS = ("<|endoftext|>", "<|fim_pad|>", "<|file_sep|>", "<|repo_name|>", "<|file_separator|>", "<file_sep>", "▁<EOT>")

INFILL_MARKERS = tuple(marker for layout in LAYOUTS for marker in layout if marker)
