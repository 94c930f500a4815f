"""The tile compiler's modules can be read in one order."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import anywarp.tile


def test_no_module_imports_itself_through_others():
    root = Path(anywarp.tile.__file__).parent
    files = {".".join(("tile", *path.relative_to(root).with_suffix("").parts)): path for path in root.rglob("*.py")}
    imports = {name.removesuffix(".__init__"): set() for name in files}
    for name, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                module = importlib.util.resolve_name(relative, f"anywarp.{name.rpartition('.')[0]}").removeprefix(
                    "anywarp."
                )
                inner = (f"{module}.{alias.name}" for alias in node.names)
                imports[name.removesuffix(".__init__")] |= {one if one in imports else module for one in inner}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # which raises at a circle
    assert order.index("tile._ir") < order.index("tile._source") < order.index("tile")
