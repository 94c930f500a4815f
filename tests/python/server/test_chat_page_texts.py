"""Each text of the chat page has its Chinese."""

import json
import re
from pathlib import Path

import anywarp

STATIC = Path(anywarp.__file__).parent / "server" / "static"
THE_SAME = {"anywarp", "Top-p", "Top-k", "Min-p"}


def test_the_chinese_has_just_the_pages_texts_with_their_values():
    source = {file.name: file.read_text(encoding="utf-8") for file in STATIC.iterdir()}
    chinese = json.loads(re.search("= ({.*});", source.pop("chinese.js"), re.DOTALL)[1])
    page = re.sub("<noscript>.*</noscript>", "", source["index.html"])
    texts = {text.strip() for text in re.findall(">([^<]+)<", page)} - {""}
    texts |= set(re.findall('(?:aria-label|title|placeholder)="([^"]+)"', page))
    texts |= set(re.findall(r'\bt\("([^"]+)"', "".join(source.values())))
    assert texts - THE_SAME == chinese.keys()
    for english, translated in chinese.items():
        assert sorted(re.findall(r"{\w+}", english)) == sorted(re.findall(r"{\w+}", translated))
