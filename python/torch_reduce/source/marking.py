"""Marks an expression that differs between the two runs, so that the search keeps it in reach."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Callable

from .compiling import COMPILERS, OBSERVE, SURVEY, words_leading_to
from .editing import Edit, PassContext
from .syntax import DEFINITIONS, but, expression, find, last_name, rewritten, statements, text_of

MOST_MARKS = 4


def running_statements(program: PassContext) -> list[ast.stmt]:
    """Those that were running at the first difference, the innermost first."""
    found = []
    for line in reversed(program.fault_lines):
        around = [s for s in program.all(ast.stmt) if s.lineno <= line <= (s.end_lineno or 0)]
        found += [each for each in around[-1:] if not isinstance(each, DEFINITIONS)]
    return found


def marked(
    program: PassContext, kind: str, differences: Callable[[str], dict[str, bool]]
) -> Iterator[str]:
    """The likeliest first."""
    running = running_statements(program)
    # The result of torch.autograd.grad need be in no variable.
    compiled = {*words_leading_to(COMPILERS, program.scopes), *["grad"] * (kind == "gradient")}
    calls = [
        call
        for statement in running
        for call in reversed(find(getattr(statement, "value", None) or statement, ast.Call))
        if call.lineno in range(statement.lineno, statement.lineno + 9)
        and (last_name(call.func) in compiled or isinstance(call.func, ast.Call))
    ]
    places = [each for each in running if not isinstance(each, ast.Return)]
    places = list(dict.fromkeys([*places, program.tree.body[-1]]))
    changes: dict[ast.AST, list[ast.AST]] = {
        call: [ast.Call(expression(OBSERVE), [call, ast.Constant(str(program.index[call]))], [])]
        for call in calls
    }
    for place in places:
        changes[place] = [place, *statements(f"{SURVEY}('{program.index[place]}', locals())")]
    found = differences(text_of(rewritten(program.tree, changes)))

    def rank(key: str) -> tuple[bool, ...]:
        index, _, rest = key.partition("\t")
        node = program.scopes.nodes[int(index)]
        fits = {
            "gradient": rest.endswith(".grad") or last_name(getattr(node, "func", node)) == "grad",
            "metadata": rest.endswith((".stride()", ".requires_grad")) or node in calls,
            "value": node in calls and not rest,
        }.get(kind, node not in calls and "\t" not in rest)
        # The last state needs no list of values; a leaf outlives the edits that a sum does not.
        is_last = node is places[-1] and program.parent[node] is program.tree
        return not fits, not found[key], not is_last and node not in calls[:1]

    for key in sorted(found, key=rank)[:MOST_MARKS]:
        if text := program.apply(mark(key, program)):
            yield text


def mark(key: str, program: PassContext) -> Edit:
    index, _, rest = key.partition("\t")
    node = program.scopes.nodes[int(index)]
    rest = rest.replace("\t", "")
    if isinstance(node, ast.stmt):
        return Edit("mark", {node: [node, *statements(f"{OBSERVE}({rest})")]})
    template = expression(f"{OBSERVE}(_{rest})")
    hole = find(template, ast.Name)[1]
    return Edit("mark", {node: rewritten(template, {hole: but(node)})})
