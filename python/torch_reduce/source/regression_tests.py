"""Turns reproducers into the functions of one test module."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from .layout import lay_out
from .messages import TestCase
from .syntax import IMPORTS, bound_by, but, dotted, expression, find, rewritten, statements, text_of

OPENING = '''"""For pytest. The last test fails while the fault is there, and any others pass."""'''
FAILING = "test_compiled_matches_eager"
CONFIG = re.compile(r"(torch\._(?:inductor|dynamo|functorch)\.config)\.(.+)")
SIGNS = {"==": "is", "=": " is ", "(-": " minus ", " -": " minus "}


def name_for(change: str) -> str:
    for sign, words in SIGNS.items():
        change = change.replace(sign, words)
    return "_".join(["test_passes_with", *re.findall(r"[a-z0-9]+", change.lower())])


def is_print(statement: ast.stmt) -> bool:
    """One that only shows the two sides, as the assertion does too."""
    calls = find(statement, ast.Call)
    return isinstance(statement, ast.Expr) and [dotted(call.func) for call in calls] == ["print"]


def as_patch(statement: ast.stmt) -> ast.expr | None:
    """An assignment would last into the suite's other tests."""
    if not isinstance(statement, ast.Assign) or not isinstance(statement.value, ast.Constant):
        return None
    entry = CONFIG.fullmatch(dotted(statement.targets[0]))
    return entry and expression(f"{entry[1]}.patch({entry[2]!r}, {text_of(statement.value)})")


def names_bound(body: list[ast.stmt]) -> Iterator[str]:
    code = compile(ast.fix_missing_locations(ast.Module(body, [])), "", "exec", dont_inherit=True)
    stored = {x.id for x in find(body, ast.Name) if isinstance(x.ctx, ast.Store)}
    defined = {getattr(statement, "name", "") for statement in body}
    imported = set(map(bound_by, find(body, ast.alias)))
    return (name for name in code.co_names if name in stored | defined | imported)


def test_function(name: str, body: list[ast.stmt], *, keeps_globals: bool) -> ast.stmt:
    patches = {each: patch for each in body if (patch := as_patch(each))}
    module = ast.Module([each for each in body if each not in patches], [])
    dropped: dict[ast.AST, list[ast.AST]] = {x: [] for x in find(module, ast.Expr) if is_print(x)}
    for block in module.body:
        if isinstance(block, ast.If) and "__name__" in text_of(block.test):
            dropped[block] = [*block.body]
    body = rewritten(module, dropped).body
    names = list(names_bound(body)) if keeps_globals else []
    opening = [ast.Global(names)] * bool(names) + statements("torch.compiler.reset()")
    (function,) = statements(f"def {name}(): pass")
    return but(function, body=[*opening, *body], decorator_list=list(patches.values()))


def as_tests(cases: Sequence[TestCase], *, keeps_globals: bool) -> str:
    imports: dict[str, ast.stmt] = {}
    tests: dict[str, ast.stmt] = {}
    for case in cases:
        body = statements(case["text"])
        imports |= {text_of(each): each for each in body if isinstance(each, IMPORTS)}
        name = name_for(case["change"]) if case["change"] else FAILING
        rest = [each for each in body if not isinstance(each, IMPORTS)]
        tests[name] = test_function(name, rest, keeps_globals=keeps_globals)
    imports.setdefault("import torch", statements("import torch")[0])
    main = statements(f"if __name__ == '__main__': {'(); '.join(tests)}()")
    return f"{OPENING}\n\n{lay_out(ast.Module([*imports.values(), *tests.values(), *main], []))}"
