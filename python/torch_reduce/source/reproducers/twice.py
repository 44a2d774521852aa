"""Reproducers that run the whole program with and without the compiler."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from ..compiling import compile_calls, is_compile, observations
from ..scopes import Scopes, fresh_name
from ..syntax import (
    but,
    expression,
    rewritten,
    statements,
    text_of,
)
from .common import (
    Body,
    Facts,
    after_opening,
    in_place_of,
    is_opening,
    seeding,
    without_decorators,
)

PLAIN_STANCE = "torch.compiler.set_stance('force_eager')"
INTERPRETER = "torch.jit.optimized_execution(False)"


def running_twice(scopes: Scopes, check: Body, facts: Facts) -> Iterator[Body]:
    """The whole program becomes a function, which is run with and without the compiler."""
    if any(not call.args for call in compile_calls(scopes.tree)):
        scopes = without_decorators(scopes, renames=False)
    seeds = seeding(scopes.tree, facts)
    scopes = Scopes(
        ast.parse(text_of(but(scopes.tree, body=after_opening(scopes.tree.body, seeds))))
    )
    run = fresh_name("run", scopes.names())
    compilers = [node for node in scopes.nodes if is_compile(node)]
    changes, template, closing = giving_result(scopes)
    if compilers:
        changes |= dict.fromkeys(compilers, expression("compile"))
        has_options = any(call.keywords for call in compile_calls(scopes.tree))
        sides = [f"lambda f{', **_' * has_options}: f", "torch.compile"]
        calls = "expected, actual = " + ", ".join(template.format(f"{run}({s})") for s in sides)
    else:
        call = template.format(f"{run}()")
        plain = INTERPRETER if "torch.jit" in text_of(scopes.tree) else PLAIN_STANCE
        calls = f"with {plain}:\n    expected = {call}\nactual = {call}"
    # Dynamo treats globals and closures differently, and a fault may need either.
    for keeps_globals in (False, True):
        outside, shared = kept_outside(scopes, keeps_globals=keeps_globals)
        if keeps_globals and not shared:
            return
        inside = [each for each in scopes.tree.body if each not in outside]
        body = [*[ast.Global(shared)] * bool(shared), *closing[:1], *inside, *closing[1:]]
        function = but(statements(f"def {run}({'compile' * bool(compilers)}): pass")[0], body=body)
        yield [*outside, rewritten(function, changes), *statements(calls), *check]


def giving_result(scopes: Scopes) -> tuple[dict[ast.AST, Any], str, Body]:
    """The changes, how a run's result is read, and the statements that open and close a run."""
    marks = observations(scopes.tree)
    last = scopes.tree.body[-1]
    if len(marks) == 1 and isinstance(last, ast.Expr) and last.value is marks[0]:
        return {last: ast.Return(marks[0].args[0])}, "{}", []
    if all(isinstance(scopes.parent[m], ast.Expr) and not scopes.function_of(m) for m in marks):
        return {mark: ast.Yield(mark.args[0]) for mark in marks}, "list({})", []
    seen = fresh_name("seen", scopes.names())
    changes: dict[ast.AST, Any] = {}
    for mark in marks:
        note = ast.Expr(ast.Call(expression(f"{seen}.append"), mark.args, []))
        changes |= in_place_of(mark, [note], scopes)
        changes[mark] = expression(f"{seen}[-1]")
    return changes, "{}", statements(f"{seen} = []\nreturn {seen}")


def kept_outside(scopes: Scopes, *, keeps_globals: bool) -> tuple[Body, list[str]]:
    """The statements that stay at the top level, and the variables that they share with a run."""
    tree = scopes.tree
    outside = [
        each
        for each in tree.body
        if is_opening(each) and not observations(each) and not any(map(is_compile, ast.walk(each)))
    ]
    while True:
        of_run = [
            variable
            for variable in scopes.variables.values()
            if variable.scope is tree
            and any(scopes.top_statement_of(each) not in outside for each in variable.bindings)
        ]
        if keeps_globals:
            shared = [v.name for v in of_run if any(map(scopes.function_of, v.uses))]
            return outside, shared
        needy = {scopes.top_statement_of(use) for variable in of_run for use in variable.uses}
        if needy.isdisjoint(outside):
            return outside, []
        outside = [each for each in outside if each not in needy]
