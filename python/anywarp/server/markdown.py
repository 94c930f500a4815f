"""/markdown: an answer as the HTML that the chat page shows."""

import html
import itertools
import re
import secrets
import unicodedata

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis, escape
from markdown_it.token import Token
from markdown_it.utils import OptionsDict

from . import budget
from .code_colours import Colours
from .formulas import Formula, find_formulas
from .planner import Planner
from .protocol import MarkdownRequest
from .tokenize import check_length

_LINK_SCHEMES = ("http://", "https://", "mailto:")
_LONGEST_MARKDOWN = 200_000  # characters; a longer text would take seconds, so it is shown plain
_LONGEST_HTML = 8_000_000  # characters; each use of a link's reference, or of a formula's macro, repeats it
_TEX_ESCAPES = tuple("\\" + character for character in "\\{}|,;:!%&")

# An address in plain text. Chinese follows one with no space between, so it counts only where a part begins.
_CHINESE = "\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef"
_CHARACTER = rf"[-.~:/?#@!$&'*+,;=%]|[^\W{_CHINESE}]|(?<=[/=#_])(?:(?=\w)[{_CHINESE}])+"
_ADDRESS = re.compile(rf"://[a-zA-Z0-9](?:{_CHARACTER}|\([-\w.,%]*\))*")
_SCHEME = re.compile(r"(?<![a-z0-9])https?$", re.IGNORECASE | re.ASCII)


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Unlike CommonMark's, it keeps the stars of 2*3*4 and x**2, and needs no spaces around it in Chinese."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    if state.src[start] != "*":
        return True
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
    is_single, is_chinese = state.pos == start + 1, _is_wide(before) or _is_wide(after)
    is_operator = (before.isalnum() or before in ")]") and (after.isalnum() or after in "([")
    for delimiter in state.delimiters[known:]:
        if is_operator and (is_single or not is_chinese):
            delimiter.open, delimiter.close = False, not is_single and not after.isdigit()  # **A**pple still closes
        elif is_chinese:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def _escape(state: StateInline, silent: bool) -> bool:
    """Models write these for LaTeX, also with no dollars around them, and not to hide a character from Markdown."""
    if not state.src.startswith(_TEX_ESCAPES, state.pos, state.posMax):
        return escape(state, silent)
    if not silent:
        state.pending += state.src[state.pos : state.pos + 2]
    state.pos += 2
    return True


def _address(state: StateInline, silent: bool) -> bool:
    """Makes a link of an address. It starts at the colon, since the scheme has been taken for text by then."""
    if silent or state.src[state.pos] != ":" or not (scheme := _SCHEME.search(state.pending[-6:])):
        return False
    if not (found := _ADDRESS.match(state.src, state.pos, state.posMax)):
        return False
    rest = found[0].rstrip(".,:;!?'*_~")  # the end of a sentence, or of emphasis
    state.pending = state.pending[: -len(scheme[0])]
    state.push("link_open", "a", 1).attrs["href"] = state.md.normalizeLink(scheme[0] + rest)
    state.push("text", "", 0).content = scheme[0] + rest
    state.push("link_close", "a", -1)
    state.pos += len(rest)
    return True


def _link_to(address: object) -> Token:
    return Token("link_open", "a", 1, attrs={"href": str(address), "target": "_blank", "rel": "noopener noreferrer"})


def _with_safe_links(tokens: list[Token]) -> list[Token]:
    """An image becomes a link: loading it would let a model send the conversation anywhere."""
    safe, depth = [], 0  # of links. One inside another is left as its text
    for token in tokens:
        if token.type == "image":
            label = Token("text", "", 0, content=token.content or str(token.attrs["src"]))
            safe += [label] if depth else [_link_to(token.attrs["src"]), label, Token("link_close", "a", -1)]
        elif token.type == "link_open":
            safe += [] if depth else [_link_to(token.attrs["href"])]
            depth += 1
        elif token.type == "link_close":
            depth -= 1
            safe += [] if depth else [token]
        else:
            safe.append(token)
    return safe


def _fit_to_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.children:
            token.children = _with_safe_links(token.children)
        if style := token.attrs.pop("style", None):  # a table cell's; the page's policy forbids inline styles
            token.attrs["class"] = str(style).replace("text-align:", "align-")


class _Markdown(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("commonmark", {"html": False, "breaks": True, "maxNesting": 50})
        self.enable(["table", "strikethrough"])
        self.inline.ruler.at("emphasis", _emphasis)
        self.inline.ruler.at("escape", _escape)
        self.inline.ruler.after("text", "address", _address)
        self.core.ruler.push("fit_to_page", _fit_to_page)

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url.lower().startswith(_LINK_SCHEMES)


_MARKDOWN = _Markdown()


class _Formulas:
    """Markdown would take a formula's characters for its own marks, so it is given a placeholder for each."""

    def __init__(self) -> None:
        self._found: list[Formula] = []
        self._mark = f"\ue000{secrets.token_hex(8)}x"  # which no text can guess
        self._placeholder = re.compile(f"{self._mark}([0-9]+)\ue000")

    def hide(self, text: str) -> str:
        blocks: list[Token] = []
        _MARKDOWN.block.parse(text, _MARKDOWN, {}, blocks)
        code = {n for block in blocks if block.type in ("fence", "code_block") for n in range(*block.map or (0,))}
        runs = itertools.groupby(enumerate(text.split("\n")), lambda line: line[0] in code)
        parts = ((is_code, "\n".join(line for _, line in lines)) for is_code, lines in runs)
        return "\n".join(part if is_code else self._hide_in_prose(part) for is_code, part in parts)

    def _hide_in_prose(self, text: str) -> str:
        parts, position = [], 0
        for formula in find_formulas(text):
            parts += [text[position : formula.start], f"{self._mark}{len(self._found)}\ue000"]
            self._found.append(formula)
            position = formula.end
        return "".join(parts) + text[position:]

    def show(self, token: Token) -> None:
        """Typeset in text, and as written anywhere else."""
        if token.type == "text" and self._mark in token.content:
            escaped = html.escape(token.content, quote=False)
            token.type = "html_inline"
            token.content = self._placeholder.sub(lambda mark: self._found[int(mark[1])].html(), escaped)
        else:
            token.content, token.info = (
                self._placeholder.sub(lambda mark: self._found[int(mark[1])].source, part)
                for part in (token.content, token.info)
            )


def _as_html(text: str) -> str | None:
    formulas, size = _Formulas(), 0
    blocks = _MARKDOWN.parse(formulas.hide(re.sub("\r\n?", "\n", text)))
    for token in (token for block in blocks for token in block.children or [block]):
        formulas.show(token)
        size += len(token.content) + len(str(token.attrs.get("href", "")))
        if size > _LONGEST_HTML:
            return None
    options = OptionsDict({**_MARKDOWN.options, "highlight": Colours()})  # type: ignore[typeddict-item]
    return str(_MARKDOWN.renderer.render(blocks, options, {}))


def render_markdown(text: str) -> str:
    """HTML that runs nothing and loads nothing, whatever the text."""
    rendered = _as_html(text) if len(text) <= _LONGEST_MARKDOWN else None
    return f'<p class="plain">{html.escape(text, quote=False)}</p>\n' if rendered is None else rendered


def markdown(planner: Planner, request: MarkdownRequest) -> dict[str, str]:
    check_length(len(request.text), "text")
    with planner.within(budget.MARKDOWN):
        return {"html": render_markdown(request.text)}
