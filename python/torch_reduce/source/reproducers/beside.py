"""Reproducers that compare one value where it arises."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from ..compiling import is_compile, observations
from ..layout import WIDTH
from ..scopes import Scopes, fresh_name
from ..syntax import (
    assignment,
    but,
    expression,
    find,
    last_name,
    rewritten,
    statements,
    text_of,
    words_in,
)
from .common import (
    Body,
    Facts,
    after_opening,
    in_place_of,
    seeding,
    without_decorators,
)

# A second call would draw other numbers from these.
GENERATORS = {"Random", "Generator", "default_rng", "RandomState"}


def plain_callee(callee: ast.AST | None, scopes: Scopes) -> ast.expr | None:
    if isinstance(callee, ast.Name):
        return plain_callee(scopes.value_of(callee), scopes)
    if not isinstance(callee, ast.Call) or not callee.args:
        return None
    if last_name(callee.func).startswith("aoti_"):
        return plain_callee(callee.args[0], scopes)
    return callee.args[0] if is_compile(callee.func) or last_name(callee.func) == "export" else None


def calling_both(scopes: Scopes, check: Body, facts: Facts) -> Iterator[Body]:
    """For a call that changes nothing: the plain function is called beside it."""
    scopes = without_decorators(scopes, renames=True)
    marks = observations(scopes.tree)
    pairs = [(call, plain_callee(call.func, scopes)) for call in find(marks, ast.Call)]
    pairs = [(call, plain) for call, plain in pairs if plain]
    if len(marks) != 1 or len(pairs) != 1 or words_in(scopes.tree) & GENERATORS:
        return
    (call, plain), taken = pairs[0], scopes.names()
    assert plain is not None
    changes: dict[ast.AST, Any] = {}
    for value in (plain, *call.args, *(keyword.value for keyword in call.keywords)):
        is_made = any(isinstance(node, (ast.Call, ast.Lambda)) for node in ast.walk(value))
        if is_made and not isinstance(value, ast.Starred):
            name = fresh_name("f" if value is plain else "x", taken)
            taken.add(name)
            statement = scopes.statement_of(value)
            earlier = changes.get(statement, [statement])[:-1]
            changes[statement] = [*earlier, assignment(name, but(value)), statement]
            changes[value] = expression(name)
    if changes:
        named = Scopes(ast.parse(text_of(rewritten(scopes.tree, changes))))
        yield from calling_both(named, check, facts)
        return
    value = marks[0].args[0]
    sides = ast.Tuple([rewritten(value, {call.func: plain}), value], ast.Load())
    lines = [assignment("expected, actual", sides), *check]
    if len(text_of(lines[0])) + scopes.statement_of(value).col_offset > WIDTH:
        lines[:1] = map(assignment, ("expected", "actual"), sides.elts)
    tree = rewritten(scopes.tree, in_place_of(marks[0], lines, scopes))
    yield after_opening(tree.body, seeding(tree, facts))


def against_literal(scopes: Scopes, check: Body, facts: Facts) -> Iterator[Body]:
    assert facts.marked is not None
    if facts.marked["count"] == 1 and facts.marked["last"]:
        mark = observations(scopes.tree)[0]
        value = text_of(mark.args[0])
        value = f"({value}).cpu()" if facts.marked["last"].startswith("torch.") else value
        lines = statements(f"expected, actual = {facts.marked['last']}, {value}")
        tree = rewritten(scopes.tree, in_place_of(mark, [*lines, *check], scopes))
        yield after_opening(tree.body, seeding(tree, facts))
