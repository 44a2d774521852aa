"""Drops at once all that did not run, and all that follows the first difference."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from ..compiling import observations
from ..editing import Edit, PassContext
from ..syntax import FUNCTIONS, blocks_of, walk

Removals = dict[ast.AST, Sequence[ast.AST]]


def drop_what_did_not_run(program: PassContext) -> Iterator[Edit]:
    later = after_the_fault(program)
    branches, methods = idle_parts(program) if program.recording.ran else ({}, {})
    tried: list[Removals] = [{}]
    for changes in ({**branches, **methods, **later}, {**branches, **methods}, branches, later):
        if changes not in tried:
            tried.append(changes)
            yield Edit(program.label("drop idle", *changes), changes, sweeps=True)


def idle_parts(program: PassContext) -> tuple[Removals, Removals]:
    """A function that was never entered stays whole, since a compiler may be what calls it."""
    branches: Removals = {}
    methods: Removals = {}
    for node in program.all(ast.AST):
        if isinstance(node, ast.ExceptHandler) and program.ran(program.parent[node]):
            if not program.ran(node.body[0]):
                branches[node] = []
        elif isinstance(node, ast.IfExp) and program.ran(node):
            taken = [side for side in (node.body, node.orelse) if program.ran(side)]
            if len(taken) == 1:
                branches[node] = taken
        elif not isinstance(node, ast.stmt) or not program.ran(node):
            continue
        elif isinstance(node, FUNCTIONS) and not program.ran(node.body[0]):
            if isinstance(program.parent[node], ast.ClassDef):
                methods[node] = []
        elif isinstance(node, (ast.For, ast.While)) and not program.ran(node.body[0]):
            branches[node] = node.orelse
        elif isinstance(node, ast.If):
            if not program.ran(node.body[0]):
                branches[node] = node.orelse
            elif always_held(node, program):
                branches[node] = node.body
        for block in blocks_of(node):
            if program.ran(block[0]):
                branches |= {each: [] for each in block if not program.ran(each)}
    return branches, methods


def always_held(branch: ast.If, program: PassContext) -> bool:
    if branch.orelse:
        return not program.ran(branch.orelse[0])
    return [value.literal for value in program.seen(branch.test)] == ["True"]


def after_the_fault(program: PassContext) -> Removals:
    marks = {node for mark in observations(program.tree) for node in program.scopes.ancestors(mark)}
    changes: Removals = {}
    for node in walk(program.tree):
        for block in blocks_of(node):
            needed = [
                position
                for position, each in enumerate(block)
                if each in marks
                or any(each.lineno <= n <= (each.end_lineno or 0) for n in program.fault_lines)
            ]
            # In a loop, what follows also comes before; and callers go on with a result.
            in_loop = any(
                isinstance(each, (ast.For, ast.While))
                for each in (node, *program.scopes.ancestors(node))
            )
            if needed and not in_loop and not isinstance(node, ast.ClassDef):
                rest = block[needed[-1] + 1 :]
                if not any(isinstance(each, ast.Return) for each in rest):
                    changes |= dict.fromkeys(rest, ())
    return changes
