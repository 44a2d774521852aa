"""The reproducer of a backward that contradicts its own forward."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from ..compiling import is_compile, observations
from ..scopes import Scopes, fresh_name
from ..syntax import (
    assignment,
    dotted,
    find,
    last_name,
    rewritten,
    statements,
    text_of,
)
from .common import (
    PRINT,
    Body,
    Facts,
    after_opening,
    seeding,
)


def against_own_forward(scopes: Scopes, facts: Facts) -> Iterator[Body]:
    """No plain run draws the same numbers, so the gradient is checked by finite differences."""
    mark = observations(scopes.tree)[0]
    backwards = [c for c in find(scopes.tree, ast.Call) if last_name(c.func) == "backward"]
    if last_name(mark.args[0]) != "grad" or len(backwards) != 1:
        return
    leaf = text_of(mark.args[0]).removesuffix(".grad")
    loss = text_of(backwards[0].func).removesuffix(".backward")
    name = fresh_name("loss", scopes.names())
    body: Body = []
    for value in reversed(find(backwards[0], ast.Call)):
        if dotted(value.func).startswith("torch.rand") or is_compile(value.func):
            variable = fresh_name(
                "f" if is_compile(value.func) else f"x{len(body)}", scopes.names()
            )
            body.append(assignment(variable, value))
            loss = loss.replace(text_of(value), variable)
    body += statements(
        f"def {name}(step):\n"
        f"    {leaf}.data += step\n"
        f"    torch.manual_seed({facts.seed})\n"
        f"    return {loss}\n"
        f"{name}(0).backward()\n"
        f"step = 0.01 * {leaf}.grad * {leaf}.detach().norm() / {leaf}.grad.norm()\n"
        f"expected, actual = ({name}(step) - {name}(-2 * step)) / 2, ({leaf}.grad * step).sum()\n"
        f"{PRINT}\n"
        "torch.testing.assert_close(actual, expected, rtol=0.05, atol=0)"
    )
    changes: dict[ast.AST, Any] = {
        scopes.statement_of(mark): [],
        scopes.statement_of(backwards[0]): body,
    }
    tree = rewritten(scopes.tree, changes)
    yield after_opening(tree.body, seeding(scopes.tree, facts))
