"""Drops statements: long runs first, and in the end each by itself."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..editing import Edit, PassContext
from ..syntax import DEFINITIONS, IMPORTS, blocks_of, dotted, find, text_of, weight

SHORTEST_RUN = 3


def drop_statements(program: PassContext) -> Iterator[Edit]:
    runs: list[list[ast.stmt]] = []
    for node in program.all(ast.AST):
        for block in blocks_of(node):
            if isinstance(node, ast.FunctionDef):
                yield from return_early(block, program)
            loose = [each for each in block if can_go_alone(each, program)]
            length = len(loose)
            while length >= SHORTEST_RUN:
                runs += [loose[max(0, end - length) : end] for end in range(len(loose), 1, -length)]
                length //= 2
            runs += [[each] for each in reversed(loose)]
    for run in sorted(runs, key=lambda run: (-len(run), -sum(map(weight, run)) // 40)):
        yield Edit(program.label("drop", *run), dict.fromkeys(run, ()), takes_users=True)


def can_go_alone(statement: ast.stmt, program: PassContext) -> bool:
    """Definitions and imports go with their last use."""
    if isinstance(statement, IMPORTS):
        aliases = statement.names
        if any(not program.scopes.variable_of[alias].uses for alias in aliases):
            return True
        submodules = [a.name for a in aliases if "." in a.name and not a.asname]
        used = {dotted(node) for node in find(program.tree, ast.Attribute)}
        return bool(submodules) and used.isdisjoint(submodules)
    if isinstance(statement, DEFINITIONS) and not isinstance(
        program.parent[statement], ast.ClassDef
    ):
        return not program.scopes.variable_of[statement].uses
    return not isinstance(statement, ast.Pass)


def return_early(body: list[ast.stmt], program: PassContext) -> Iterator[Edit]:
    """Makes a long function give what it has after a half, or three quarters, of its work."""
    assignments = [
        position
        for position, each in enumerate(body[:-2])
        if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name)
    ]
    if len(assignments) < SHORTEST_RUN or not isinstance(body[-1], ast.Return):
        return
    for position in (assignments[len(assignments) // 2], assignments[len(assignments) * 3 // 4]):
        result = find(body[position], ast.Name)[0]
        changes: dict[ast.AST, list[ast.AST]] = {each: [] for each in body[position + 1 :]}
        changes[body[-1]] = [ast.Return(result)]
        yield Edit(program.label(f"return {text_of(result)} after", body[position]), changes)
