"""What a reduced program still uses, to name it in a title."""

from __future__ import annotations

import ast

from .compiling import OBSERVE
from .syntax import DEFINITIONS, find, last_name, walk

MOST_CONSTRUCTS = 4
SYNTAX = {
    ast.Yield: "yield",
    ast.YieldFrom: "yield from",
    ast.ExceptHandler: "except",
    ast.Global: "global",
    ast.Nonlocal: "nonlocal",
    ast.Delete: "del",
}
BASES = {"Function": "autograd.Function", "Tensor": "a tensor subclass"}
# Nearly every reproducer has some of these.
USUAL = {
    *(OBSERVE, "compile", "print", "range", "super", "manual_seed", "seed", "backward", "apply"),
    *("tensor", "ones", "zeros", "empty", "full", "rand", "randn", "randint", "arange", "sum"),
    *("cuda", "to", "clone", "Linear", "Parameter", "__init__", "len", "list"),
}


def constructs_in(tree: ast.Module) -> list[str]:
    """The user's own names are left out, since a title is public."""
    own = {node.name for node in walk(tree) if isinstance(node, DEFINITIONS)}
    own |= {node.arg for node in find(tree, ast.arg)}
    for node in walk(tree):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            own.add(last_name(node))
    found = [SYNTAX[type(node)] for node in walk(tree) if type(node) in SYNTAX]
    bases = [last_name(base) for node in find(tree, ast.ClassDef) for base in node.bases]
    found += [BASES[base] for base in bases if base in BASES]
    called = (last_name(call.func) for call in find(tree, ast.Call))
    found += [name for name in called if name and name not in own | USUAL]
    return list(dict.fromkeys(found))[:MOST_CONSTRUCTS]
