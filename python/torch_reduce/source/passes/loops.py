"""Shortens loops, and unrolls those that are then short."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..editing import Edit, PassContext
from ..syntax import assignment, dotted, expression, find, text_of


def shorten_loops(program: PassContext) -> Iterator[Edit]:
    for loop in program.all(ast.For):
        items = items_of(loop, program)
        for item in {text_of(each): each for each in items[:1] + items[-1:]}.values():
            yield unrolled(loop, [item], program)
        if len(items) > 1:
            pair = [items[0], items[-1]]
            yield unrolled(loop, pair, program)
            if not is_range(loop.iter):
                label = program.label("first and last of", loop)
                yield Edit(label, {loop.iter: ast.Tuple(pair, ast.Load())}, ["import torch"])
    for call in program.all(ast.Call):
        counts = program.seen(call.args[-1]) if is_range(call) else []
        if len(counts) == 1 and counts[0].literal.isdigit():
            count = int(counts[0].literal)
            for fewer in sorted({1, 2, 3, count // 2, count * 3 // 4} - {0}):
                if fewer < count:
                    label = program.label(f"count to {fewer}", program.parent[call])
                    yield Edit(label, {call.args[-1]: ast.Constant(fewer)})


def is_range(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and dotted(node.func) == "range" and len(node.args) in (1, 2)


def items_of(loop: ast.For, program: PassContext) -> list[ast.expr]:
    if isinstance(loop.iter, (ast.Tuple, ast.List)):
        return loop.iter.elts
    literals = [value.literal for value in program.seen(loop.target)]
    if all(literals) and literals:
        return [expression(literal) for literal in literals]
    return [expression(f"next(iter({text_of(loop.iter)}))")]


def unrolled(loop: ast.For, items: list[ast.expr], program: PassContext) -> Edit:
    names = find(loop.target, ast.Name)
    is_read = any(program.scopes.variable_of[name].uses for name in names)
    body: list[ast.stmt] = []
    for item in items:
        body += [assignment(loop.target, item), *loop.body] if is_read else loop.body
    return Edit(program.label("unroll", loop, *items), {loop: body}, ["import torch"])
