"""The reproducer of a backward that contradicts its own forward."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from ..compiling import COMPILERS, observations, words_leading_to
from ..dead_code import has_effect
from ..scopes import Scopes, fresh_name
from ..syntax import blocks_of, but, find, last_name, rewritten, statements, text_of
from .common import PRINT, Body, Facts, after_opening, seeding

# In a small program, the forward's and the backward's numbers can agree by chance.
SEEDS = 4


def against_own_forward(scopes: Scopes, facts: Facts) -> Iterator[Body]:
    """No plain run draws the same numbers, so the gradient is checked by finite differences."""
    mark = observations(scopes.tree)[0]
    backwards = [c for c in find(scopes.tree, ast.Call) if last_name(c.func) == "backward"]
    if last_name(mark.args[0]) != "grad" or len(backwards) != 1:
        return
    leaf = text_of(mark.args[0]).removesuffix(".grad")
    loss = text_of(backwards[0].func).removesuffix(".backward")
    backward = scopes.statement_of(backwards[0])
    forward = forward_before(backward, scopes)
    name = fresh_name("loss_after", scopes.names())
    check = statements(
        f"{name}(0).backward()\n"
        f"step = 0.01 * {leaf}.grad * {leaf}.detach().norm() / {leaf}.grad.norm()\n"
        f"expected, actual = ({name}(step) - {name}(-2 * step)) / 2, ({leaf}.grad * step).sum()\n"
        f"{PRINT}\n"
        "torch.testing.assert_close(actual, expected, rtol=0.05, atol=0)"
    )
    for seed in range(SEEDS):
        opening = statements(f"{leaf}.data += change\ntorch.manual_seed({seed})")
        body = [*opening, *map(but, forward), *statements(f"return {loss}")]
        function = but(statements(f"def {name}(change): pass")[0], body=body)
        changes: dict[ast.AST, Any] = dict.fromkeys([*forward, scopes.statement_of(mark)], ())
        tree = rewritten(scopes.tree, {**changes, backward: [function, *check]})
        yield after_opening(tree.body, seeding(scopes.tree, facts))


def forward_before(backward: ast.stmt, scopes: Scopes) -> Body:
    """The statements of its block, from the first that runs compiled code."""
    block = next(each for each in blocks_of(scopes.parent[backward]) if backward in each)
    earlier = block[: block.index(backward)]
    compiled = words_leading_to(COMPILERS, scopes)
    runs = (
        position
        for position, each in enumerate(earlier)
        if isinstance(each, ast.Assign) and has_effect(each, compiled)
    )
    return earlier[next(runs, len(earlier)) :]
