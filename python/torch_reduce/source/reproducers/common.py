"""What all kinds of reproducer share."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from typing import Any

from ..compiling import is_compile
from ..imports import with_imports
from ..layout import lay_out
from ..scopes import Scopes, fresh_name
from ..syntax import (
    DEFINITIONS,
    IMPORTS,
    assignment,
    expression,
    find,
    rewritten,
    statements,
    text_of,
    words_in,
)

SEEDING = {
    "torch": ("import torch", "torch.manual_seed({})", r"manual_seed\("),
    "random": ("import random", "random.seed({})", r"(?<!\.)\brandom\.seed\("),
    "numpy": ("import numpy", "numpy.random.seed({})", r"\.random\.seed\("),
}
PRINT = 'print("expected", expected, "actual", actual, sep="\\n")'
Body = list[ast.stmt]


@dataclass
class Facts:
    """What the fault is, and what an uncompiled run has shown."""

    kind: str
    aspect: str
    message: str
    is_at_compile_time: bool
    seed: int
    seconds: float
    streams: list[str]
    marked: dict[str, Any] | None


def finished(body: Body) -> str:
    imports = [each for each in body if isinstance(each, IMPORTS)]
    is_early = any("environ" in text_of(each) for each in body)
    rest = body if is_early else [each for each in body if each not in imports]
    needed = statements("import torch") if "torch" in words_in(ast.Module(body, [])) else []
    if is_early and any(text_of(each) == "import torch" for each in imports):
        needed = []
    return lay_out(with_imports(ast.Module(rest, []), needed + imports * (not is_early)))


def seeding(tree: ast.Module, facts: Facts) -> Body:
    """The seeds that every candidate has run with."""
    text = text_of(tree)
    ways = [SEEDING[name] for name in facts.streams if not re.search(SEEDING[name][2], text)]
    return statements("\n".join(f"{line}\n{call.format(facts.seed)}" for line, call, _ in ways))


def after_opening(body: Body, more: Body) -> Body:
    """Before the first statement that computes anything."""
    opening = (i for i, each in enumerate(body) if not is_opening(each))
    start = next(opening, len(body))
    return [*body[:start], *more, *body[start:]]


def is_opening(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return text_of(statement).startswith(("torch.", "os.environ"))
    return isinstance(statement, (*IMPORTS, *DEFINITIONS))


def in_place_of(mark: ast.Call, lines: Body, scopes: Scopes) -> dict[ast.AST, Any]:
    statement = scopes.statement_of(mark)
    if isinstance(statement, ast.Expr) and statement.value is mark:
        return {statement: lines}
    return {statement: [*lines, statement], mark: expression("actual")}


def without_decorators(scopes: Scopes, *, renames: bool) -> Scopes:
    """Spells `@torch.compile` as a call, which leaves the plain function a name."""
    changes: dict[ast.AST, Any] = {}
    for function in find(scopes.tree, ast.FunctionDef):
        for decorator in function.decorator_list[:1]:
            if is_compile(getattr(decorator, "func", decorator)):
                name = fresh_name("compiled", scopes.names()) if renames else function.name
                keywords = getattr(decorator, "keywords", [])
                call = ast.Call(expression("torch.compile"), [expression(function.name)], keywords)
                changes |= dict.fromkeys(scopes.variable_of[function].uses, expression(name))
                changes |= {decorator: [], function: [function, assignment(name, call)]}
    return Scopes(ast.parse(text_of(rewritten(scopes.tree, changes))))
