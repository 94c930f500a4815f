"""How each byte-level vocabulary cuts a text into words. A GGUF file holds only a name for it."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class PreTokenizer(NamedTuple):
    patterns: tuple[str, ...]  # each cuts the pieces of the one before
    composes: bool = False  # the text is normalised to NFC first
    keeps_words: bool = False  # a word that is a token stays whole, whatever the merges would make of it
    adds_bos: bool = False  # unless the file says otherwise

    def definition(self) -> dict[str, Any]:
        """As tokenizer.json has it."""
        steps: list[object] = [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
            for pattern in self.patterns
        ]
        return {"type": "Sequence", "pretokenizers": [*steps, BYTE_LEVEL]}


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}

# A byte-level vocabulary spells the visible Latin-1 bytes as themselves, and the others from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))
}

_ENDING = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"
_CASED_WORDS = (f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*")


def _any_of(*choices: str) -> str:
    return "|".join(choices)


_GPT2 = _any_of("'s|'t|'re|'ve|'m|'ll|'d", r" ?\p{L}+| ?\p{N}+", _SIGNS, r"\s+(?!\S)|\s+")
_LLAMA3 = _any_of(_ENDING, _LEAD + r"\p{L}+", _DIGITS, _SIGNS + r"[\r\n]*", _SPACES)
_QWEN2 = _any_of(_ENDING, _LEAD + r"\p{L}+", _DIGIT, _SIGNS + r"[\r\n]*", _SPACES)
_QWEN35 = _any_of(_ENDING, _LEAD + r"[\p{L}\p{M}]+", _DIGIT, r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", _SPACES)
_TEKKEN = _any_of(*_CASED_WORDS, _DIGIT, _SIGNS + r"[\r\n/]*", _SPACES)
_GPT4O = _any_of(*(f"{word}{_ENDING}?" for word in _CASED_WORDS), _DIGITS, _SIGNS + r"[\r\n/]*", _SPACES)
_DEEPSEEK_V3 = (
    _DIGITS,
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    _any_of(
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+""",
        r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+",
        r" ?[\p{P}\p{S}]+[\r\n]*",
        _SPACES,
    ),
)
_DEEPSEEK_CODER = (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+", _DIGIT)
# Letters with case, less those that DeepSeek's list leaves out: mathematical ones, and additions to Unicode.
_UNLISTED = (
    "\u0560-\u0588\u10c7-\u10ff\u1c80-\u1c88\u2d00-\u2d2d\ua790-\uab68\U00010570-\U000105bc\U00016e40-\U0001df1e"
)
_DEEPSEEK_V2 = (
    r"[\r\n]",
    rf"\s?[\p{{Lu}}\p{{Ll}}\p{{Lt}}&&[^{_UNLISTED}]]+",
    "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
    r"\s+$",
    _DEEPSEEK_CODER[3],
    r"\p{N}+",
)
_WORDS_BUT_HAN = (word.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]") + f"{_ENDING}?" for word in _CASED_WORDS)
_KIMI = _any_of(r"\p{Han}+", *_WORDS_BUT_HAN, _DIGITS, _SIGNS + r"[\r\n]*", _SPACES)

# Values of tokenizer.ggml.pre. Of several that fit a tokenizer, the first is written.
_NAMES = {
    "llama-bpe llama3 llama-v3": PreTokenizer((_LLAMA3,), keeps_words=True, adds_bos=True),
    "glm4 chatglm-bpe": PreTokenizer((_LLAMA3,), keeps_words=True),
    "smaug-bpe dbrx": PreTokenizer((_LLAMA3,)),
    "qwen2 deepseek-r1-qwen": PreTokenizer((_QWEN2,), composes=True),
    "qwen35": PreTokenizer((_QWEN35,), composes=True),
    "tekken pixtral": PreTokenizer((_TEKKEN,), keeps_words=True, adds_bos=True),
    "gpt-4o llama4": PreTokenizer((_GPT4O,), keeps_words=True),
    "minimax-m2": PreTokenizer((_GPT4O,), composes=True),
    "deepseek-v3 joyai-llm": PreTokenizer(_DEEPSEEK_V3),
    "deepseek-llm": PreTokenizer(_DEEPSEEK_V2),
    "kimi-k2": PreTokenizer((_KIMI,), keeps_words=True),
    "deepseek-coder": PreTokenizer(_DEEPSEEK_CODER),
    "smollm starcoder refact": PreTokenizer((_DIGIT, _GPT2)),
    "gpt-2 gpt2 phi-2": PreTokenizer((_GPT2,)),
    "olmo mpt": PreTokenizer((_GPT2,), composes=True),
}
PRE_TOKENIZERS = {name: each for names, each in _NAMES.items() for name in names.split()}


def _patterns_of(step: Mapping[str, Any]) -> list[str | None]:
    """None stands for a step that is not a cut by a pattern."""
    match step:
        case {"type": "Sequence"}:
            return [pattern for inner in step["pretokenizers"] for pattern in _patterns_of(inner)]
        # The second keeps only the matches, but those patterns match all of any text.
        case {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False} | {
            "type": "Split",
            "pattern": {"Regex": pattern},
            "behavior": "Removed",
            "invert": True,
        }:
            return [pattern.replace("\r", r"\r").replace("\n", r"\n")]
        case {"type": "Digits", "individual_digits": True}:
            return [_DIGIT]
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return [_GPT2] if step.get("use_regex", True) else []
    return [None]


def name_of(definition: Mapping[str, Any]) -> tuple[str | None, bool]:
    """The name that cuts as a tokenizer.json does, if any, and whether it implies that file's other settings too."""
    patterns = tuple(_patterns_of(definition.get("pre_tokenizer") or {}))
    normalizer = definition.get("normalizer") or {"normalizers": []}
    normalizers = [step["type"] for step in normalizer.get("normalizers", [normalizer])]
    keeps_words = bool(definition["model"].get("ignore_merges"))
    named = {name: each for name, each in PRE_TOKENIZERS.items() if each.patterns == patterns}
    for name, each in named.items():
        if normalizers == ["NFC"] * each.composes and keeps_words == each.keeps_words:
            return name, True
    return next(iter(named), None), False
