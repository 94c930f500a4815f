"""Finds the LaTeX formulas in an answer, and typesets them as MathML."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

from math_core import LatexError, LatexToMathML

_LONGEST = 5000  # characters that are typeset; the converter recurses for each level of braces
_MACROS = {"substack": r"\begin{subarray}{c}#1\end{subarray}", "mbox": r"\text{#1}"}  # which the converter lacks
_CONVERTER = LatexToMathML(
    macros=_MACROS, annotation=True, allow_unreliable_rendering=True, fancy_error=False, id_prefix="math-"
)

_OPENER = re.compile(
    r"""(?P<opener> \$\$? | \\\( | \\\[ | \\begin\{[a-z]+\*?\} )
    | \\. | https?://[\w.~:/?#@!$&*+,;=%-]+                                 # these hide what would be an opener
    | (?<!`) (?P<ticks>`+) (?!`) (?: (?!\n\s*\n) . )*? (?<!`) (?P=ticks) (?!`)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_CLOSERS = {"$": "$", "$$": "$$", "\\(": "\\)", "\\[": "\\]"}
_BLANK_LINE = re.compile(r"\n[ \t>]*\n|\Z")
_CONTAINERS = re.compile(r"(?:[ \t>]|[-+*] |\d+[.)] )*")  # the marks of quotes and lists that start a line
_SURELY_TEX = re.compile(r"[\\^_{}=]")
_WORDS = re.compile(r"[A-Za-z]{2,}\W* \W*[A-Za-z]{2}|\d [A-Za-z]{2,} |[\u3000-\u9fff\uff00-\uffef]")


@dataclass(frozen=True)
class Formula:
    start: int
    end: int
    source: str  # with its delimiters
    tex: str | None  # None if it has no end yet
    is_display: bool

    def html(self) -> str:
        """A formula that cannot be typeset is shown as it was written."""
        mathml = _typeset(self.tex, self.is_display) if self.tex else None
        return mathml or f'<span class="tex">{html.escape(self.source)}</span>'


def _is_between_dollars(before: str, tex: str, after: str) -> bool:
    """Or whether the two signs belong to prices or to a shell's variables. `before` has two characters, `after` one."""
    if not tex.strip() or "`" in tex or (after.isdigit() and not _SURELY_TEX.match(tex)):
        return False
    if re.match("[A-Za-z]", after) and re.search(r"[\s/:&,.-]$", tex) and not tex[0].isspace():  # $HOME/$USER
        return False
    if _SURELY_TEX.search(tex):
        return not (tex[0].isdigit() and tex[-1].isspace())  # $5 for a_b, and $x$
    if re.search(r"[A-Za-z\d]$", before) or _WORDS.search(tex):
        return False
    if tex == tex.strip():
        return True
    is_padded = tex[0] == tex[-1] == " "  # as Qwen writes them
    return is_padded and not before[:1].isdigit() and any(map(str.isalnum, tex))


def _closer_in(text: str, closer: str, start: int, end: int) -> int | None:
    marks = re.compile(re.escape(closer) + r"|\\.", re.DOTALL).finditer(text, start, end)
    return next((mark.start() for mark in marks if mark[0] == closer), None)


def _inline_at(text: str, start: int) -> Formula | None:
    line_end = end if (end := text.find("\n", start)) >= 0 else len(text)
    if (close := _closer_in(text, "$", start + 1, line_end)) is not None:
        tex = text[start + 1 : close]
        if _is_between_dollars(text[max(start - 2, 0) : start], tex, text[close + 1 : close + 2]):
            return Formula(start, close + 1, text[start : close + 1], tex, False)
    elif not text[line_end:].strip() and re.search(r"[\\^{]", rest := text[start:line_end]) and "\\(" not in rest:
        return Formula(start, line_end, rest, None, False)  # it is still being written
    return None


def _formula_at(text: str, start: int, opener: str) -> Formula | None:
    if opener == "$":
        return _inline_at(text, start)
    inside, closer = start + len(opener), _CLOSERS.get(opener) or opener.replace("begin", "end", 1)
    prefix = text[text.rfind("\n", 0, start) + 1 : start]
    paragraph_end = next(_BLANK_LINE.finditer(text, start)).start()
    # Only a formula that starts its line may hold blank lines. A stray $$ in a sentence must not take the whole text.
    is_block = opener != "\\(" and _CONTAINERS.fullmatch(prefix)
    close = _closer_in(text, closer, inside, len(text) if is_block else paragraph_end)
    if close is None:
        if opener == "$$" and not is_block and not _SURELY_TEX.search(text, inside, paragraph_end):
            return None
        return Formula(start, paragraph_end, text[start:paragraph_end], None, False)
    source = text[start : close + len(closer)]
    if depth := prefix.count(">") if is_block else 0:
        source = re.sub(rf"\n(?:[ \t]*>){{1,{depth}}}", "\n", source)
    tex = source[len(opener) : -len(closer)] if opener in _CLOSERS else source
    return Formula(start, close + len(closer), source, tex, opener != "\\(")


def find_formulas(text: str) -> Iterator[Formula]:
    """`text` is Markdown with no blocks of code."""
    position = 0
    while found := _OPENER.search(text, position):
        formula = _formula_at(text, found.start(), found["opener"]) if found["opener"] else None
        position = formula.end if formula else found.end()
        if formula:
            yield formula


def _as_meant(tex: str) -> str | None:
    """LaTeX drops the text after a %, and a line break outside a table. None if a break cannot be kept."""
    tex = re.sub(r"\\.|%", lambda mark: "\\%" if mark[0] == "%" else mark[0], tex).replace("{split}", "{aligned}")
    takes_lines: list[bool] = []  # of each open group and environment
    has_lines = False
    for mark in re.findall(r"\\(?:begin|end)\{[^{}]*\}|\\substack\s*\{|\\.|[{}]", tex):
        if mark == "{" or mark.startswith(("\\begin", "\\substack")):
            takes_lines.append(mark != "{" and "equation" not in mark)
        elif mark == "}" or mark.startswith("\\end"):
            del takes_lines[-1:]
        elif mark == "\\\\":
            if takes_lines[-1:] == [False]:
                return None
            has_lines |= not takes_lines
    if "\\tag" in tex and "\\begin{" not in tex and not has_lines:
        return f"\\begin{{equation}}{tex}\\end{{equation}}"
    table = "aligned" if re.search(r"(?<!\\)&", tex) else "gathered"
    return f"\\begin{{{table}}}{tex}\\end{{{table}}}" if has_lines else tex


def _typeset(tex: str, is_display: bool) -> str | None:
    if len(tex) > _LONGEST or not (meant := _as_meant(tex)):
        return None
    try:
        mathml = _CONVERTER.convert_with_local_state(meant, displaystyle=is_display)
    except (LatexError, UnicodeError):
        return None
    if len(mathml) > 200 * (len(tex) + 5):  # only macros make so much
        return None
    # The page's policy forbids style attributes, so its script applies these. Text has every "<" escaped.
    mathml = re.sub(r'(<\w+[^<>]*? )style="', r'\1data-style="', mathml)
    return re.sub("(<annotation[^<>]*>)[^<]*", lambda tag: tag[1] + html.escape(tex.strip(), quote=False), mathml)
