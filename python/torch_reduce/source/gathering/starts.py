"""The programs that a search may begin with. The first that keeps the fault is taken."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from ..compiling import COMPILERS, with_compiling_known, with_option, words_leading_to
from ..imports import with_imports
from ..passes.loops import is_range
from ..scopes import Scopes
from ..syntax import (
    but,
    dotted,
    expression,
    find,
    last_name,
    rewritten,
    statements,
    text_of,
    words_in,
)

INITIALISED = {"empty": "zeros", "empty_like": "zeros_like", "new_empty": "new_zeros"}


def starts_of(tree: ast.Module, command: dict[str, Any]) -> Iterator[ast.Module]:
    futures = [each for each in tree.body if getattr(each, "module", "") == "__future__"]
    tree = with_imports(rewritten(tree, dict.fromkeys(futures, ())), futures)
    tree = in_one_process(tree)
    if command["backend"]:
        tree = with_option(tree, "backend", ast.Constant(command["backend"]))
    for answer in (True, False):
        known = with_compiling_known(tree, answer)
        initialised = with_memory_initialised(known)
        yield with_short_loops(initialised, command["calls"], only_counted=False)
        # A loop over layers may be what builds the model.
        yield with_short_loops(initialised, command["calls"], only_counted=True)
        yield initialised
        yield known


def in_one_process(tree: ast.Module) -> ast.Module:
    """Calls what the program would start a process for."""
    changes: dict[ast.AST, Any] = {}
    for call in find(tree, ast.Call):
        name = last_name(call.func)
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        if name in ("spawn", "start_processes") and call.args:
            rest = given.get("args") or [*call.args, expression("()")][1]
            arguments = getattr(rest, "elts", [ast.Starred(rest, ast.Load())])
            changes[call] = ast.Call(call.args[0], [ast.Constant(0), *arguments], [])
        elif name == "Process" and "target" in given:
            thread = expression("threading.Thread")
            changes[call] = but(call, func=thread)
    starts_threads = any(
        dotted(getattr(new, "func", new)) == "threading.Thread" for new in changes.values()
    )
    return with_imports(rewritten(tree, changes), statements("import threading" * starts_threads))


def with_memory_initialised(tree: ast.Module) -> ast.Module:
    """Otherwise an edit that drops a write would leave garbage, which differs between runs."""
    found = [node for node in find(tree, ast.Attribute) if node.attr in INITIALISED]
    ours = [node for node in found if dotted(node.value) == "torch" or node.attr == "new_empty"]
    return rewritten(tree, {node: but(node, attr=INITIALISED[node.attr]) for node in ours})


def with_short_loops(tree: ast.Module, calls: int, only_counted: bool) -> ast.Module:
    """No loop around compiled code needs more turns than the calls that led to the fault."""
    tree = ast.parse(text_of(tree))
    compiled = words_leading_to(COMPILERS, Scopes(tree))
    changes: dict[ast.AST, ast.AST] = {}
    imports = ""
    loops: list[ast.For | ast.While] = [*find(tree, ast.For), *find(tree, ast.While)]
    for loop in loops if calls else ():
        if words_in(ast.Module(loop.body, [])).isdisjoint(compiled):
            continue
        if isinstance(loop, ast.While):
            if not only_counted and not loop.orelse:
                changes[loop] = counted(loop, calls)
        elif bounds := bounds_of(loop.iter):
            *start, stop = bounds
            shorter = ", ".join(map(str, [*start, min(stop, sum(start) + calls)]))
            changes[loop.iter] = expression(f"range({shorter})")
        elif not only_counted:
            changes[loop.iter] = expression(f"itertools.islice({text_of(loop.iter)}, {calls})")
            imports = "import itertools"
    return with_imports(rewritten(tree, changes), statements(imports))


def bounds_of(iterated: ast.expr) -> list[int]:
    """Those of a `range` that has them written out."""
    arguments = iterated.args if isinstance(iterated, ast.Call) and is_range(iterated) else []
    values = [each.value for each in arguments if isinstance(each, ast.Constant)]
    numbers = [value for value in values if isinstance(value, int)]
    return numbers if len(numbers) == len(arguments) else []


def counted(loop: ast.While, turns: int) -> ast.stmt:
    (header,) = find(statements(f"for _ in range({turns}): pass"), ast.For)
    leaving = statements(f"if not ({text_of(loop.test)}): break")
    return but(header, body=[*leaving, *loop.body])
