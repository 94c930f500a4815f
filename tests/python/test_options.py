"""A load option is declared once in Python, and that must agree with the C header and reach every surface."""

import re
from pathlib import Path

import pytest

import anywarp
from anywarp._capi import ModelOptions, Sampling
from anywarp.options import OPTIONS
from support.commands import anywarp_cli

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("name", "struct"), [("aw_model_options", ModelOptions), ("aw_sampling", Sampling)])
def test_the_fields_are_those_of_the_header(name, struct):
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/anywarp/anywarp.h").read_text(), flags=re.DOTALL)
    body = re.search(rf"typedef struct {name} {{(.*?)}}", header, re.DOTALL)[1]
    assert [field for field, _ in struct._fields_] == re.findall(r"(\w+);", body)


def test_each_is_a_flag_and_is_in_the_manual(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shown, manual = anywarp_cli("run", "--help").stdout, (ROOT / "docs/usage.md").read_text()
    for flag in (f"--{name.replace('_', '-')}" for name in OPTIONS):
        assert flag in shown
        assert f"| `{flag}" in manual


def test_an_unknown_one_is_refused_with_those_there_are():
    with pytest.raises(anywarp.InvalidArgumentError, match=r"no option 'kv_dtype'.*kv_cache_dtype"):
        anywarp.LLM("org/never-downloaded", kv_dtype="int8")
