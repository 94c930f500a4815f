"""The manual shows the figures that were recorded, and its links lead somewhere."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("README*.md"), *(ROOT / "docs").glob("*.md"), *ROOT.glob("compat/*/README.md")]


@pytest.mark.parametrize("page", ["README.md", "README.zh-CN.md", "docs/performance.md"])
def test_tables_are_those_of_the_recorded_figures(page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench" / "table")
    from page import rewrite

    text = (ROOT / page).read_text(encoding="utf-8")
    figures = json.loads((ROOT / "bench" / "figures.json").read_text())
    assert rewrite(text, figures) == text, "run `python bench/table write`"
    figures["gpu"]["7B Q4_K_M"]["anywarp"]["decode_tokens_per_s"] += 1
    assert rewrite(text, figures) != text


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_within_the_project(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
