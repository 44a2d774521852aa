"""Replaces expressions by constants and new tensors like the values that they had."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from ..compiling import COMPILERS, OBSERVE, words_leading_to
from ..dead_code import has_effect
from ..editing import Edit, PassContext, together
from ..scopes import fresh_name
from ..syntax import assignment, dotted, expression, find, parameters_of, text_of, words_in

TORCH = ["import torch"]
LONGEST_CONSTANT = 24
MOST_CUTS = 6


def replaceable(program: PassContext) -> list[ast.expr]:
    """Expressions with one known value, that neither run compiled code nor change anything."""
    compiled = words_leading_to({*COMPILERS, OBSERVE}, program.scopes)
    return [
        node
        for node in program.all(ast.expr)
        if isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        and len(program.seen(node)) == 1
        and program.seen(node)[0].literal
        and not isinstance(program.parent[node], ast.Expr)
        and (not has_effect(node, compiled) or is_gradient(node))
        and words_in(node).isdisjoint(COMPILERS)
        and not is_observed(node, program)
    ]


def is_gradient(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and dotted(node.func).endswith("autograd.grad")


def is_observed(node: ast.AST, program: PassContext) -> bool:
    return any(dotted(getattr(n, "func", n)) == OBSERVE for n in program.scopes.ancestors(node)[:1])


def fold_constants(program: PassContext) -> Iterator[Edit]:
    """Settings, such as `config.width`, which keep whole objects alive."""
    edits: dict[str, Edit] = {}
    folded: set[ast.AST] = set()
    for node in replaceable(program):
        kind, literal = program.seen(node)[0][:2]
        if kind != "constant" or len(literal) > LONGEST_CONSTANT or node in folded:
            continue
        # What is read from a tensor or a mutable object is often what a compiler gets wrong.
        inner = {program.kind_of(part) for part in find(node, ast.expr)}
        if not inner.isdisjoint({"tensor", "container"}) or find(node, ast.Call):
            continue
        if isinstance(node, (ast.Name, ast.Attribute, ast.BinOp)) and literal != text_of(node):
            folded.update(find(node, ast.expr))
            label = f"fold {text_of(node)} to {literal}"
            earlier = edits[label].changes if label in edits else {}
            edits[label] = Edit(label, {**earlier, node: expression(literal)}, TORCH)
    yield from together("fold", list(edits.values()))


def cut_inputs(program: PassContext) -> Iterator[Edit]:
    """Gives a function what it would have computed from its input, so that the layers before go."""
    tensors = [node for node in replaceable(program) if program.kind_of(node) == "tensor"]
    for function in program.all(ast.FunctionDef):
        inside = [
            node
            for node in tensors
            if isinstance(node, (ast.Call, ast.BinOp))
            and program.scopes.function_of(node) is function
        ]
        for parameter in parameters_of(function.args):
            uses = program.scopes.variable_of[parameter].uses
            origins = origins_of(parameter, tensors, program)
            if not origins or not uses:
                continue
            # A later value saves more, but those that follow the fault lose it.
            readers = [node for node in inside if depends_on(node, uses[0], program)]
            readers.sort(key=lambda node: (node.end_lineno, node.end_col_offset))
            for node in bisecting(readers)[:MOST_CUTS]:
                literal = expression(program.seen(node)[0].literal)
                changes: dict[ast.AST, ast.AST] = dict.fromkeys(origins, literal)
                changes[node] = expression(parameter.arg)
                yield Edit(program.label(f"{parameter.arg} is", node), changes, TORCH)


def bisecting(nodes: Sequence[ast.expr]) -> list[ast.expr]:
    """The middle one, then the middle of those before it, and so on."""
    return [nodes[len(nodes) // 2], *bisecting(nodes[: len(nodes) // 2])] if nodes else []


def depends_on(node: ast.AST, use: ast.Name, program: PassContext) -> bool:
    source = program.scopes.variable_of[use]
    reached = {source}
    for statement in find(source.scope, ast.Assign):
        names = find(statement.value, ast.Name)
        if any(program.scopes.variable_of[name] in reached for name in names):
            reached |= {program.scopes.variable_of[n] for n in find(statement.targets, ast.Name)}
    return any(program.scopes.variable_of[name] in reached for name in find(node, ast.Name))


def origins_of(parameter: ast.arg, tensors: list[ast.expr], program: PassContext) -> list[ast.expr]:
    """The expressions, outside all functions, that made the parameter's tensor."""
    identities = {value.identity for value in program.seen(parameter) if value.kind == "tensor"}
    return [
        node
        for node in tensors
        if program.seen(node)[0].identity in identities
        and not isinstance(node, ast.Name)
        and program.scopes.function_of(node) is None
    ][:1]


def replace_by_values(program: PassContext) -> Iterator[Edit]:
    for node in replaceable(program):
        kind, literal = program.seen(node)[0][:2]
        new = expression(literal)
        label = program.label("use the value of", node)
        if literal == text_of(node) or (isinstance(node, ast.Name) and kind != "constant"):
            continue
        if "torch.rand" not in literal or is_outside_compiled_code(node, program):
            yield Edit(label, {node: new}, TORCH)
        else:
            # Compiled code draws other random numbers, so the tensor is made beforehand.
            name = fresh_name("t", program.scopes.names())
            top = program.scopes.top_statement_of(node)
            yield Edit(label, {node: expression(name), top: [assignment(name, new), top]}, TORCH)
    for node in program.all(ast.Call):
        if program.kind_of(node) == "module" and not dotted(node.func).startswith(
            ("nn.", "torch.")
        ):
            identity = expression("torch.nn.Identity()")
            if words_in(node).isdisjoint(COMPILERS):
                yield Edit(program.label("do nothing for", node), {node: identity}, TORCH)


def is_outside_compiled_code(node: ast.AST, program: PassContext) -> bool:
    function = program.scopes.function_of(node)
    return function is None or getattr(function, "name", "") == "__init__"
