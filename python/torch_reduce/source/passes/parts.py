"""Compiles one module or function by itself, on inputs like those that it got."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..compiling import OBSERVE, compile_calls, observations
from ..editing import Edit, PassContext
from ..imports import library_aliases
from ..recording import Part
from ..scopes import fresh_name
from ..syntax import DEFINITIONS, IMPORTS, but, dotted, find, statements, text_of

MOST_PARTS = 8
# A shorter program loses less by the other passes than these edits cost.
FEWEST_NODES = 400


def compile_a_part(program: PassContext) -> Iterator[Edit]:
    if len(program.scopes.nodes) < FEWEST_NODES and not library_aliases(program.scopes):
        return
    # Nothing of the old run stays but definitions and settings, of which the unused then go.
    setting = [each for each in program.tree.body if is_setting(each)]
    for part in program.recording.parts[:MOST_PARTS]:
        body = [*setting, *statements(call_of(part, program))]
        changes = {program.tree: but(program.tree, body=body)}
        imports = ["import torch", *part.imports]
        label = f"compile only {part.callee.partition('(')[0]}"
        yield Edit(label, changes, imports, takes_users=True, sweeps=True)


def is_setting(statement: ast.stmt) -> bool:
    if isinstance(statement, (*IMPORTS, *DEFINITIONS)):
        return True
    if compile_calls(statement) or observations(statement):
        return False
    if isinstance(statement, ast.Assign):
        target = statement.targets[0]
        return isinstance(target, (ast.Name, ast.Tuple)) or dotted(target).startswith("torch.")
    calls = find(statement, ast.Call)
    return isinstance(statement, ast.Expr) and any(
        dotted(call.func).startswith(("torch.set_", "torch.manual_seed")) for call in calls
    )


def call_of(part: Part, program: PassContext) -> str:
    taken = program.scopes.names()
    lines: list[str] = []

    def named(wanted: str, value: str) -> str:
        name = fresh_name(wanted, taken)
        taken.add(name)
        lines.append(f"{name} = {value}")
        return name

    def passed(value: str) -> str:
        return named("x", value) if "torch." in value else value

    callee = part.callee if part.callee.isidentifier() else named("module", part.callee)
    arguments = [passed(value) for value in part.arguments]
    arguments += [f"{name}={passed(value)}" for name, value in part.keywords.items()]
    options = [text_of(k) for call in compile_calls(program.tree)[:1] for k in call.keywords]
    call = f"torch.compile({', '.join([callee, *options])})({', '.join(arguments)})"
    is_marked = bool(observations(program.tree))
    if program.is_gradient:
        leaves = [line.partition(" ")[0] for line in lines if "requires_grad=True)" in line]
        gradients = f"{leaves[0]}.grad" if leaves else f"[p.grad for p in {callee}.parameters()]"
        lines.append(f"{call}.square().sum().backward()")
        return "\n".join([*lines, f"{OBSERVE}({gradients})" * is_marked])
    call = f"{OBSERVE}({call})" if is_marked else call
    return "\n".join([*lines, call if part.has_gradients else f"with torch.no_grad():\n    {call}"])
