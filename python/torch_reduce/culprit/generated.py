"""Reads the text of a module that Inductor has generated."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from ..source.syntax import FUNCTIONS, IMPORTS, bound_by, dotted, find

LAUNCH = re.compile(r"cpp_\w+|\w+\.(run|copy_)|(extern_kernels|aten|torch\.ops)\..+")
# A mix-order reduction leaves partial results, which the program then combines.
LAST_STEP = re.compile(r"buf\d+( = |\.copy_\()workspace_\d+\[.*")
# What serves the compiling of kernels, and defines no name that a launch reads.
COMPILER = "async_compile"


def names_in(node: ast.AST, context: type = ast.Load) -> list[str]:
    found = (name.id for name in find(node, ast.Name) if isinstance(name.ctx, context))
    return list(dict.fromkeys(found))


def defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, IMPORTS):
        return list(map(bound_by, statement.names))
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        return [statement.name]
    return names_in(statement, ast.Store)


@dataclass(frozen=True)
class Statement:
    """One that launches a kernel."""

    text: str
    kernel: str
    reads: tuple[str, ...]
    defines: tuple[str, ...]


class Generated:
    def __init__(self, text: str) -> None:
        self.lines, self.tree = text.split("\n"), ast.parse(text)
        # By line, the first line of the statement there. Inner statements come later.
        self.starts: dict[int, int] = {}
        self.launches: dict[int, Statement] = {}
        self.assignments: dict[str, str] = {}
        for node in find(find(self.tree, ast.FunctionDef), ast.stmt):
            end = node.end_lineno or node.lineno
            self.starts |= dict.fromkeys(range(node.lineno, end + 1), node.lineno)
            value = node.value if isinstance(node, (ast.Expr, ast.Assign)) else None
            if not isinstance(value, ast.Call):
                continue
            text, defines = ast.unparse(node), tuple(names_in(node, ast.Store))
            if LAST_STEP.fullmatch(text) and self.launches:
                kernel = self.launches[max(self.launches)].kernel
                self.launches[node.lineno] = Statement(text, kernel, (*names_in(node),), defines)
            elif LAUNCH.fullmatch(callee := dotted(value.func)):
                kernel = callee.removesuffix(".run").removeprefix("torch.ops.")
                self.launches[node.lineno] = Statement(text, kernel, (*names_in(node),), defines)
            else:
                self.assignments |= dict.fromkeys(defines, text)

    def segment(self, node: ast.stmt) -> str:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        return "\n".join(self.lines[first - 1 : node.end_lineno])

    def definition_of(self, kernel: str) -> str:
        found = [node for node in self.tree.body if kernel in defined_by(node)]
        return "".join(self.segment(node) + "\n" for node in found)

    def preamble_for(self, names: set[str]) -> str:
        """The module's statements that those names depend on."""
        needed: list[ast.stmt] = []
        wanted = set(names)
        for node in reversed(self.tree.body):
            if wanted & set(defined_by(node)):
                needed.insert(0, node)
                wanted |= set(names_in(node))
        waits = [f"{COMPILER}.wait(globals())"] * (COMPILER in wanted)
        return "\n".join([*map(self.segment, needed), *waits])
