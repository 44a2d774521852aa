"""What docs/architecture.md says of the layers."""

import ast
import graphlib
import re

from helpers import ROOT

LAYERS = [
    "support",
    "isolation",
    "graph",
    "workers",
    "oracles",
    "minifier",
    "report",
    "session",
    "followups",
    "driver",
    "api",
    "tools",
]


def test_a_layer_includes_only_those_below_it():
    for height, layer in enumerate(LAYERS):
        text = "".join(file.read_text() for file in (ROOT / layer).rglob("*.[ch]*"))
        included = set(re.findall(r'#include "(\w+)/', text))
        assert included
        assert not included & set(LAYERS[height + 1 :]), layer


def test_no_python_packages_import_each_other_in_a_circle():
    package, needs = ROOT / "python/torch_reduce", {}
    for file in package.rglob("*.py"):
        parts = file.relative_to(package).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                names = [node.module] if node.module else [alias.name for alias in node.names]
                needs.setdefault(parts[0], set()).update(name.split(".")[0] for name in names)
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("capture") < order.index("worker")


def test_only_one_package_replaces_a_private_name_of_pytorch():
    package = ROOT / "python/torch_reduce"
    private = r"torch[\w.]*\._[a-zA-Z][\w.]*"
    patterns = rf"^\s*{private} = |(?:patch\.object|setattr)\(\s*{private}"
    for file in package.rglob("*.py"):
        if file.parent.name != "internals":
            # Configs are there to be set.
            lines = re.findall(patterns, file.read_text(), re.MULTILINE)
            assert [line for line in lines if ".config." not in line] == [], file
