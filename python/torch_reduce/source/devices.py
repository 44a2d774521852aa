"""The same program on the CPU, where a run needs no new CUDA context."""

from __future__ import annotations

import ast

from .syntax import dotted, find


def gpu_spellings(tree: ast.Module) -> tuple[list[ast.Constant], list[ast.Attribute]]:
    """The names of a GPU, and the methods that move to one."""
    names = [x for x in find(tree, ast.Constant) if str(x.value).partition(":")[0] == "cuda"]
    methods = [call.func for call in find(tree, ast.Call) if isinstance(call.func, ast.Attribute)]
    return names, [x for x in methods if x.attr == "cuda" and dotted(x) != "torch.cuda"]


def on_cpu(text: str) -> str:
    """Empty if it names no GPU."""
    tree = ast.parse(text)
    names, moves = gpu_spellings(tree)
    for name in names:
        name.value = "cpu"
    for move in moves:
        move.attr = "cpu"
    return ast.unparse(tree) if names or moves else ""
