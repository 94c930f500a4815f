"""The tile compiler's folders, and the modules in them, can be read in one order."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import anywarp.tile

ROOT = Path(anywarp.tile.__file__).parent
MAY_IMPORT = {
    "ir": set(),
    "tracing": {"ir"},
    "language": {"ir", "tracing"},
    "planning": {"ir"},
    "writing": {"ir", "planning"},
}


def name_of(path):
    return ".".join(("anywarp.tile", *path.relative_to(ROOT).with_suffix("").parts))


def imports_of(path):
    package = name_of(path).rpartition(".")[0]
    nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
    return {importlib.util.resolve_name("." * node.level + (node.module or ""), package) for node in nodes}


def test_no_module_imports_itself_through_others():
    imports = {name_of(path): imports_of(path) for path in ROOT.rglob("*.py")}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # which raises at a circle
    assert order.index("anywarp.tile.ir.nodes") < order.index("anywarp.tile.writing.source")


def test_folders_import_only_those_below_them():
    for folder, below in MAY_IMPORT.items():
        imported = {name for path in (ROOT / folder).glob("*.py") for name in imports_of(path)}
        assert {name.split(".")[2] for name in imported if name.startswith("anywarp.tile.")} == {folder, *below}
