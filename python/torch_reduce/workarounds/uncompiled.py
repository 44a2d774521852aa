"""Candidates that leave one op, line, function or module uncompiled, or end a graph early."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import Any

from ..source.syntax import FUNCTIONS, dotted, find
from .candidates import Candidate, Change, Text, change_at
from .edits import symbol_of
from .options import keywords_of, with_keywords
from .programs import TIED_TO_FRAME, Program, Spot, closest, op_name, plain_name

HELPER = """
@torch.compiler.disable
def uncompiled(function, /, *args, **kwargs):
    return function(*args, **kwargs)
""".strip()
DISABLE = "@torch.compiler.disable"
BREAK = "torch._dynamo.graph_break()"


def helper_for(spots: list[Spot]) -> tuple[str, str]:
    """Its name, which the files must not use already, and its definition."""
    taken = {word for spot in spots for word in spot.file.names}
    name = "uncompiled"
    while name in taken:
        name += "_call"
    return name, HELPER.replace("uncompiled", name)


def allowing_breaks(change: Change, program: Program) -> Change:
    whole = [call for call in program.compile_calls if "fullgraph" in keywords_of(call)]
    for call in whole:
        start, end = call.file.span(call.node)
        # A lambda that is compiled where it is written lies inside the call.
        if any(each.file is call.file and start <= each.start < end for each in change.splices):
            change.splices.append(call.file.replacing(keywords_of(call)["fullgraph"], "False"))
        else:
            change.splices.append(with_keywords(call, {"fullgraph": None}))
    change.summary += ", without fullgraph" * bool(whole)
    return change


def call_outside(helper: str, node: Any, text: Text) -> str:
    if isinstance(node, ast.BinOp):
        operation = f"lambda a, b: a {symbol_of(node)} b"
        return f"{helper}({operation}, {text(node.left)}, {text(node.right)})"
    return f"{helper}({', '.join(map(text, (node.func, *node.args, *node.keywords)))})"


def calls_outside(spots: list[Spot], name: str) -> Iterator[Change]:
    if calls := [spot for spot in spots if isinstance(spot.node, (ast.Call, ast.BinOp))]:
        helper, definition = helper_for(calls)
        respell = functools.partial(call_outside, helper)
        if (callee := dotted(getattr(calls[0].node, "func", calls[0].node))).startswith("self."):
            name = callee
        yield change_at(calls, f"keep {name} out of the compiler", respell, definition)


def lines_outside(statements: list[Spot], name: str) -> Iterator[Change]:
    """For an op that the line does not spell, since a module or a library's function makes it."""
    values = [
        Spot(file, statement.value)
        for file, statement in statements
        if isinstance(statement.value, (ast.Call, ast.BinOp))
        and not any(dotted(call.func) in TIED_TO_FRAME for call in find(statement, ast.Call))
    ]
    if values:
        helper, definition = helper_for(values)
        splices = [file.replacing(n, f"{helper}(lambda: {file.segment(n)})") for file, n in values]
        summary = f"keep the line that runs {name} out of the compiler"
        yield Change(summary, splices, definition, splices[0].text, values[0])


def modules_outside(name: str, program: Program) -> Iterator[Change]:
    ops = [op for op in program.profile.ops if plain_name(op.name) == name and op.library]
    if kinds := sorted({(op.library, op.kind) for op in ops if "<" not in op.kind}):
        lines = ["import torch", *dict.fromkeys(f"import {library}" for library, _ in kinds)]
        forwards = [f"{library}.{kind}.forward" for library, kind in kinds]
        lines += [f"{forward} = torch.compiler.disable({forward})" for forward in forwards]
        names = " and ".join(kind for _, kind in kinds)
        yield Change(f"keep each {names} out of the compiler", header="\n".join(lines))


def op_outside(spot: Spot, program: Program) -> Iterator[Change]:
    name = op_name(spot.node)
    groups = program.like(spot)
    changes = [change for spots in groups for change in calls_outside(spots, name)]
    if not groups:
        changes += modules_outside(name, program)
        changes += lines_outside(program.statements_of(name), name)
    return (allowing_breaks(change, program) for change in changes)


def is_followed(spot: Spot) -> bool:
    """Whether it is a simple statement on lines of its own, and not its function's last."""
    is_simple = isinstance(spot.node, (ast.Assign, ast.AugAssign, ast.Expr))
    in_function = isinstance(spot.function, FUNCTIONS) and spot.node is not spot.function.body[-1]
    return is_simple and in_function and spot.file.has_own_lines(spot.node)


def break_after(spot: Spot, program: Program) -> Iterator[Change]:
    """What follows is then in another graph, and nothing is fused or moved across."""
    name = op_name(spot.node)
    for spots in program.like(spot) or [program.statements_of(name)]:
        around = dict.fromkeys(Spot(file, file.statement_of(node)) for file, node in spots)
        if statements := list(filter(is_followed, around)):
            splices = [file.below(statement, BREAK) for file, statement in statements]
            shown = f"{ast.unparse(statements[0].node)}\n{BREAK}"
            places = f", in {len(splices)} places" * (len(splices) > 1)
            summary = f"end the graph after {name}{places}"
            yield allowing_breaks(Change(summary, splices, "", shown, statements[0]), program)


def function_outside(function: Spot, program: Program) -> Iterator[Change]:
    named = [each for each in program.functions if each.name == function.name]
    for spot in closest(named, function)[:1]:
        file, node = spot
        owner = file.parents[node]
        name = f"{owner.name}.{node.name}" if isinstance(owner, ast.ClassDef) else node.name
        # Below its other decorators, of which `staticmethod` must stay the outermost.
        splice = file.inserting(DISABLE, node.lineno - 1, file.indentation(node.lineno))
        shown = f"{DISABLE}\ndef {node.name}({ast.unparse(node.args)}): ..."
        change = Change(f"keep {name} out of the compiler", [splice], "", shown, spot)
        yield allowing_breaks(change, program)


def uncompiled_candidates(reproducer: Program, spots: list[Spot]) -> Iterator[Candidate]:
    for spot in spots:
        yield Candidate("uncompiled", functools.partial(op_outside, spot), "break")
    for spot in spots:
        yield Candidate("edit", functools.partial(break_after, spot), "break")
    for function in reproducer.functions:
        if function.name not in ("", "f"):  # A graph's `f` stands for no function of the user's.
            yield Candidate("uncompiled", functools.partial(function_outside, function), "break")
