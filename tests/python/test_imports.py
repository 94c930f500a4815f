"""The package's modules can be read in one order, and so can the tile compiler's folders."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import anywarp

ROOT = Path(anywarp.__file__).parent
PATHS = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
TILE_FOLDER_MAY_IMPORT = {
    "ir": set(),
    "tracing": {"ir"},
    "language": {"ir", "tracing"},
    "planning": {"ir"},
    "writing": {"ir", "planning"},
}


def imports_of(path):
    """Those inside functions, and those for annotations, count too."""
    package = ".".join(path.parent.relative_to(ROOT.parent).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{one.name}" if f"{source}.{one.name}" in PATHS else source for one in node.names)


def test_no_module_imports_itself_through_others():
    imports = {name: set(imports_of(path)) for name, path in PATHS.items()}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # which raises at a circle
    assert order.index("anywarp.tile.ir.nodes") < order.index("anywarp.tile.writing.source")
    assert order.index("anywarp.text.source") < order.index("anywarp.llm")


def test_the_tile_compilers_folders_import_only_those_below_them():
    for folder, below in TILE_FOLDER_MAY_IMPORT.items():
        imported = {name for path in (ROOT / "tile" / folder).glob("*.py") for name in imports_of(path)}
        assert {name.split(".")[2] for name in imported if name.startswith("anywarp.tile.")} == {folder, *below}
