"""Puts a variable's value in the place of its use."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..compiling import is_observation
from ..editing import Edit, PassContext, together
from ..layout import WIDTH
from ..syntax import blocks_of, dotted, find, text_of

# A line that says too much is no help to a reader.
LONGEST_LINE = WIDTH - 12


def inline_variables(program: PassContext) -> Iterator[Edit]:
    edits = []
    lengths: dict[ast.AST, int] = {}
    for statement in program.all(ast.Assign):
        uses = uses_of(statement, program)
        is_alias = bool(dotted(statement.value)) or isinstance(statement.value, ast.Constant)
        if not uses or not (is_alias or (len(uses) == 1 and can_move(statement, uses[0], program))):
            continue
        reader = program.scopes.statement_of(uses[0])
        growth = lengths.get(statement, 0) + len(text_of(statement.value)) - len(uses[0].id)
        line = program.text.split("\n")[uses[0].lineno - 1]
        if len(line) + lengths.get(reader, 0) + growth <= LONGEST_LINE:
            lengths[reader] = lengths.get(reader, 0) + growth
            changes: dict[ast.AST, list[ast.AST]] = {use: [statement.value] for use in uses}
            edits.append(Edit(program.label("inline", statement), {**changes, statement: []}))
    yield from together("inline", edits)


def uses_of(statement: ast.Assign, program: PassContext) -> list[ast.Name]:
    """Those that read this value, where that is plain to see."""
    target = statement.targets[0]
    variable = program.scopes.variable_of.get(target)
    if not variable or len(statement.targets) > 1 or isinstance(variable.scope, ast.ClassDef):
        return []
    if len(variable.bindings) == 1:
        return variable.uses
    block = next(each for each in blocks_of(program.parent[statement]) if statement in each)
    following = block[block.index(statement) + 1 :][:1]
    names = [n for n in find(following, ast.Name) if program.scopes.variable_of[n] is variable]
    is_last = any(isinstance(each, ast.Return) for each in following)
    is_replaced = all(isinstance(each, ast.Assign) for each in following) and any(
        isinstance(name.ctx, ast.Store) for name in names
    )
    return [name for name in names if isinstance(name.ctx, ast.Load)] * (is_last or is_replaced)


def can_move(statement: ast.Assign, use: ast.Name, program: PassContext) -> bool:
    """It must run as often as before, and on the same side of the compiler."""
    scopes = program.scopes
    around = set(scopes.ancestors(use)) - set(scopes.ancestors(statement))
    repeats = any(isinstance(node, (ast.For, ast.While)) for node in around)
    # The check that takes an observation's place gives its inputs to both sides.
    is_input = any(map(is_observation, around)) and "compile" not in text_of(statement.value)
    return scopes.scope_of[use] is scopes.scope_of[statement] and not repeats and not is_input
