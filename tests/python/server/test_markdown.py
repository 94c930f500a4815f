"""What /markdown makes of an answer: its links, its code and its formulas."""

import html
import random
import re
from html.parser import HTMLParser

import pytest

from anywarp.server.markdown import render_markdown


def typeset(text):
    return [html.unescape(tex) for tex in re.findall("<annotation[^>]*>([^<]*)", render_markdown(text))]


def shown(text):
    """With each typeset formula as its source."""
    rendered = re.sub("<math.*?<annotation[^>]*>([^<]*).*?</math>", r"\1", render_markdown(text), flags=re.DOTALL)
    return html.unescape(re.sub("<[^>]*>", "", rendered)).strip()


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("<b onclick=x>a</b>", "<p>&lt;b onclick=x&gt;a&lt;/b&gt;</p>"),
        ("[a](javascript:x) [b](data:text/html,x) [c](/metrics)", "<p>[a](javascript:x) [b](data:text/html,x) [c]("),
        ("![a](data:image/png;base64,AA)", "<p>![a]("),
        ("![<i>](https://a.test/p)", '<a href="https://a.test/p" target="_blank" rel="noopener noreferrer">&lt;i&gt;'),
        ("[![a](https://a.test/p)](https://b.test)", 'noreferrer">a</a></p>'),
        ('```"><i>\nx', '<code class="language-&quot;&gt;&lt;i&gt;">'),
        ("|a|\n|-:|\n|~~b~~|", '<td class="align-right"><s>b</s></td>'),
        ("**注意：**这是**“重点”**。", "<strong>注意：</strong>这是<strong>“重点”</strong>。"),
        ("长 * 宽 * 高", "<p>长 * 宽 * 高</p>"),
        pytest.param("<i>*a*" * 50_000, '<p class="plain">&lt;i&gt;*a*', id="too long"),
    ],
)
def test_markdown(text, wanted):
    html = render_markdown(text)
    assert wanted in html
    assert "<img" not in html


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        (r"So $\|v\|$ and \(\{3,4\}\) or $$a*b*c$$ and \[p_1 + q_1\].", [r"\|v\|", r"\{3,4\}", "a*b*c", "p_1 + q_1"]),
        ("Let $ n $ be odd, and $ n^2 = 9 $.", ["n", "n^2 = 9"]),
        ("设$x$为实数，H$_2$O 的 **$n$th** 项", ["x", "_2", "n"]),
        ("It costs $5, or $2 + k$ with tax.", ["2 + k"]),
        ("|f|g|\n|-|-|\n|$|x|$|$P(a|b)$|", ["|x|", "P(a|b)"]),
        ("$$\na\n- b\n\n=\n+ c\n$$", ["a\n- b\n\n=\n+ c"]),
        ("> $$\n> a\n> > b\n> $$", ["a\n > b"]),
        ("1. First\r\n   \\[\r\n   x_1\r\n   \\]\r\n2. Second", ["x_1"]),
        (r"\begin{align}a &= b\\c &= d\end{align}", [r"\begin{align}a &= b\\c &= d\end{align}"]),
        (
            r"$$\begin{split}a&=\sum_{\substack{i\\j}}1\end{split}$$",
            [r"\begin{split}a&=\sum_{\substack{i\\j}}1\end{split}"],
        ),
        (r"$$x \tag{7}$$", [r"x \tag{7}"]),
        ("`$a$` and ``\\(b\\)``\n```\n$c$ $$\n```\n\n    $d$\n\n$e$", ["e"]),
    ],
)
def test_formulas_are_typeset(text, formulas):
    assert typeset(text) == formulas


@pytest.mark.parametrize(
    "text",
    [
        "$7 and $12",
        "From $3.50-$4, or US$9 and A$8",
        "Pay 4 $ now and 6 $ later, or 4$/6$",
        "$20 a month (in US$)",
        "苹果$3，梨是4$",
        "Use $HOME/$USER, then $PATH and $SHELL",
        "5*6*7, (a+b)*(c+d)*e, 2*π*r, 长*宽*高 and x**2 + y**2",
        r"\{5,6\} \\ a\,b",
        r"$\nosuchcommand{a_1}*b*\{$",
        r"$\boxed{a \\ b}$",
        "$" + "{" * 20_000 + "$",
    ],
    ids=lambda text: text[:30],
)
def test_what_is_not_typeset_is_shown_as_written(text):
    assert (typeset(text), shown(text)) == ([], text)


def test_markdown_around_prices_and_code_is_kept():
    assert render_markdown("**$5** or *$6*, **A**pple") == (
        "<p><strong>$5</strong> or <em>$6</em>, <strong>A</strong>pple</p>\n"
    )
    assert "<h1>Next</h1>" in render_markdown("The shell's $$ is its id.\n\n# Next\n\nAnd $$ again.")
    assert "<code>$a$ \\(b\\)\n</code>" in render_markdown("- x\n  ```\n  $a$ \\(b\\)\n  ```")
    assert 'href="https://a.test/$x$"' in render_markdown("[a](https://a.test/$x$)")


def test_latex_drops_neither_a_percentage_nor_a_line_break():
    assert "<mi>%</mi><mo>+</mo><mi>z</mi>" in render_markdown("$30% + z$")
    assert render_markdown(r"$$p=1 \\ q=2$$").count("<mtr>") == 2


@pytest.mark.parametrize(("opener", "closer"), [("$", "$"), ("$$", "$$"), ("\\(", "\\)"), ("\\[\n", "\n\\]")])
def test_no_character_is_lost_wherever_a_stream_is_cut(opener, closer):
    rng = random.Random(1)
    pieces = [r"\{", r"\}", r"\|", "x^*", "{a}_{1}", r"\,", "*", r"\#", r"\_", "<", "&lt;", "[a](http://b)", "~~", "+"]
    for _ in range(30):
        tex = "".join(rng.choices(["y^2", r"\alpha "]) + rng.choices(pieces, k=6))
        whole = f"Then {opener}{tex}{closer}"
        for end in range(len(whole)):
            assert shown(whole[:end]) in (whole[:end].strip(), f"Then {tex}")
        assert shown(whole) in (whole, f"Then {tex}")


@pytest.mark.parametrize(
    "tex",
    [
        r"\text{<img src=x onerror=f()>}",
        r"x</annotation></math><script>f()</script>",
        r"\operatorname{<script>}",
        r'\text{a style="b" onclick="c"}',
        r"\href{javascript:f()}{x}",
        r'\color{red;background:url(//a.test)}x \label{" onclick="f()}',
        r'\begin{align}x \tag{<i>} \label{a"b}\end{align}',
    ],
)
def test_a_formula_brings_no_html(tex):
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert re.fullmatch("p|span|semantics|annotation|m[a-z]+", tag)
            assert not any(name.startswith("on") or name in ("style", "href", "src") for name, _ in attributes)

    Tags().feed(render_markdown(f"$${tex}$$"))
    assert tex in shown(f"$${tex}$$")


def test_repeated_links_and_macros_do_not_multiply_the_output():
    links = "[k]: https://a.test/" + "k" * 9000 + "\n\n" + "[k]" * 9000 + " [k]" * 2000
    assert render_markdown(links) == f'<p class="plain">{links}</p>\n'
    macro = r"$\newcommand{\m}{" + "x" * 500 + "}" + r"\m" * 900 + "$"
    assert len(render_markdown(macro)) < 2 * len(macro)


@pytest.mark.parametrize(
    ("text", "links"),
    [
        (
            "See https://a.test/x?y=1&z=2#top, or HTTP://b.test:80.",
            ["https://a.test/x?y=1&z=2#top", "HTTP://b.test:80"],
        ),
        ("(https://a.test/Set_(maths)) **https://b.test/**", ["https://a.test/Set_(maths)", "https://b.test/"]),
        ("https://a.test/__init__.py and https://a.test/Café!", ["https://a.test/__init__.py", "https://a.test/Café"]),
        ("访问https://a.test了解，或（https://b.test/wiki/中国）。", ["https://a.test", "https://b.test/wiki/中国"]),
        ('https://a.test/"onclick="f()<b>', ["https://a.test/"]),
        ("[https://a.test](https://b.test) <https://c.test>", ["https://a.test", "https://c.test"]),
        ("`https://a.test` ftp://a.test xhttp://a.test http:// a.test main.py\n```\nhttp://a.test\n```", []),
    ],
)
def test_addresses_become_links(text, links):
    rendered = render_markdown(text)
    found = re.findall('<a href="[^"]*" target="_blank" rel="noopener noreferrer">([^<]*)</a>', rendered)
    assert list(map(html.unescape, found)) == links
    assert rendered.count("<a ") == len(links)


def test_code_is_coloured_by_its_language():
    assert render_markdown("```Python x\ndef f(): return '<b>'  # 1\n```") == (
        '<pre><code class="language-Python"><span class="keyword">def</span> <span class="name">f</span>(): '
        """<span class="keyword">return</span> <span class="string">'&lt;b&gt;'</span>  """
        '<span class="comment"># 1</span>\n</code></pre>\n'
    )
    for plain in ("```\nif 1", "```nosuch\nif 1", "```c\n" + "if " * 200, "```c\n" + "if 1\n" * 7000):
        assert "<span" not in render_markdown(plain)


@pytest.mark.parametrize("language", ["python", "cpp", "js", "bash", "console", "html", "json", "yml", "md", "http"])
def test_colours_change_no_character(language):
    rng = random.Random(2)
    pieces = [
        "<script>",
        "&amp;",
        '"',
        "'",
        "/*",
        "#",
        "$ ",
        "\t",
        "\n",
        "\n\n",
        "\ufeff",
        "中",
        "if ",
        "1",
        "\\",
        "{",
        ":",
    ]
    for _ in range(20):
        code = "".join(rng.choices(pieces, k=30)) + "\n"
        inner = re.fullmatch(
            "<pre><code[^>]*>(.*)</code></pre>\n", render_markdown(f"```{language}\n{code}```"), re.DOTALL
        )[1]
        bare = re.sub('<span class="[a-z]+">|</span>', "", inner)
        assert "<" not in bare
        assert html.unescape(bare) == code
