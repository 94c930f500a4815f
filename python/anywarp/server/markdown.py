"""/markdown: an answer as the HTML that the chat page shows."""

import html
import unicodedata

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

from .planner import Planner
from .protocol import MarkdownRequest
from .tokenize import check_length

_LINK_SCHEMES = ("http://", "https://", "mailto:")
_LONGEST_MARKDOWN = 200_000  # characters; a longer text would take seconds, so it is shown plain
_LONGEST_LINKS = 2_000_000  # characters in all: each use of a reference repeats its address


def _emphasis_in_chinese(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space after a ** that follows punctuation, but Chinese is written without spaces."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
    if state.src[start] == "*" and any(unicodedata.east_asian_width(side) in ("W", "F") for side in before + after):
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def _link_to(address: object) -> Token:
    return Token("link_open", "a", 1, attrs={"href": str(address), "target": "_blank", "rel": "noopener noreferrer"})


def _with_safe_links(tokens: list[Token]) -> list[Token]:
    """An image becomes a link: loading it would let a model send the conversation anywhere."""
    safe, in_link = [], False
    for token in tokens:
        if token.type == "image":
            label = Token("text", "", 0, content=token.content or str(token.attrs["src"]))
            safe += [label] if in_link else [_link_to(token.attrs["src"]), label, Token("link_close", "a", -1)]
        elif token.type == "link_open":
            safe.append(_link_to(token.attrs["href"]))
            in_link = True
        else:
            safe.append(token)
            in_link = in_link and token.type != "link_close"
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
        self.inline.ruler.at("emphasis", _emphasis_in_chinese)
        self.core.ruler.push("fit_to_page", _fit_to_page)

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url.lower().startswith(_LINK_SCHEMES)


_MARKDOWN = _Markdown()


def render_markdown(text: str) -> str:
    """HTML that runs nothing and loads nothing, whatever the text."""
    if len(text) <= _LONGEST_MARKDOWN:
        tokens = _MARKDOWN.parse(text)
        inline = [child for token in tokens for child in token.children or ()]
        if sum(len(str(token.attrs.get("href", ""))) for token in inline) <= _LONGEST_LINKS:
            return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))
    return f'<p class="plain">{html.escape(text, quote=False)}</p>\n'


def markdown(_: Planner, request: MarkdownRequest) -> dict[str, str]:
    check_length(len(request.text), "text")
    return {"html": render_markdown(request.text)}
