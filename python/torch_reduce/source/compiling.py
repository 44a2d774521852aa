"""Finds in a program's text where it compiles, and what it marks as the thing that differs."""

from __future__ import annotations

import ast
import re

from .scopes import Scopes
from .syntax import DEFINITIONS, but, dotted, find, last_name, rewritten, walk, words_in

# During the search, `observe__(x)` gives x and notes its value. The reproducer checks it instead.
OBSERVE = "observe__"
SURVEY = "survey__"
TORCHSCRIPT = {"jit", "script", "freeze", "optimize_for_inference"}
COMPILERS = {"compile", "aoti_compile_and_package", "aoti_load_package", "optimize", *TORCHSCRIPT}
STAGES = ("eager", "aot_eager", "aot_eager_decomp_partition", "inductor")
RESET = "torch.compiler.reset()"
CHANGING_CALLS = ("register_", "setattr", "delattr", "remove", "add_module", "update")
MOST_CHANGES = 3
ASKS = re.compile(r"_?is_\w*(compiling|exporting)")


def is_compile(node: ast.AST) -> bool:
    return dotted(node) == "torch.compile"


def compile_calls(root: ast.AST) -> list[ast.Call]:
    return [call for call in find(root, ast.Call) if is_compile(call.func)]


def is_observation(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and dotted(node.func) == OBSERVE


def observations(root: ast.AST) -> list[ast.Call]:
    return [call for call in find(root, ast.Call) if is_observation(call)]


def words_leading_to(seeds: set[str], scopes: Scopes) -> set[str]:
    """The seeds, and the names and attributes whose definitions mention any of these."""
    definitions: list[tuple[set[str], set[str]]] = []
    for node in scopes.nodes:
        if isinstance(node, DEFINITIONS):
            definitions.append(({node.name}, words_in(node)))
        elif isinstance(node, ast.Assign):
            parts = [p for t in node.targets for p in getattr(t, "elts", [t])]
            definitions.append(({last_name(part) for part in parts} - {""}, words_in(node.value)))
    found = set(seeds)
    while more := {n for names, words in definitions if words & found for n in names} - found:
        found |= more
    return found


def compiler_parts(scopes: Scopes) -> set[ast.AST]:
    """The program's own backends. An edit there would make another fault."""
    named = [each.value for each in find(scopes.tree, ast.keyword) if each.arg == "backend"]
    roots = [scopes.value_of(name) for name in find(named, ast.Name)]
    inside = {node for root in roots if root for node in walk(root) if node is not root}
    return inside | {node for value in named for node in walk(scopes.parent[value])}


def kernel_expressions(scopes: Scopes) -> set[ast.AST]:
    """An edit of a Triton kernel's indices or masks would make it race or overrun by itself."""
    kernels = [
        function
        for function in find(scopes.tree, ast.FunctionDef)
        if any(dotted(each) == "triton.jit" for each in function.decorator_list)
    ]
    return {node for node in find(kernels, ast.AST) if not isinstance(node, ast.stmt)}


def changes_an_object(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Name):
        return "config" not in words_in(statement.targets[0])
    value = getattr(statement, "value", None)
    return isinstance(value, ast.Call) and any(
        word.startswith(CHANGING_CALLS) for word in words_in(value.func)
    )


def with_option(tree: ast.Module, name: str, value: ast.expr | None) -> ast.Module:
    """Sets an option of each torch.compile, or removes it."""
    given = [ast.keyword(name, value)] if value else []
    changes: dict[ast.AST, ast.AST] = {}
    for call in compile_calls(tree):
        changes[call] = but(call, keywords=[k for k in call.keywords if k.arg != name] + given)
    for function in find(tree, ast.FunctionDef):
        for decorator in filter(is_compile, function.decorator_list if given else []):
            changes[decorator] = ast.Call(decorator, [], given)
    return rewritten(tree, changes)


def backend_of(tree: ast.Module) -> str:
    """Empty if that is not a name which torch.compile is given."""
    given = [k.value for call in compile_calls(tree) for k in call.keywords if k.arg == "backend"]
    if given:
        return str(given[0].value) if isinstance(given[0], ast.Constant) else ""
    return "inductor" if any(map(is_compile, find(tree, ast.Attribute))) else ""


def at_stage(tree: ast.Module, backend: str) -> ast.Module:
    tree = with_option(tree, "backend", ast.Constant(backend))
    for inductors_own in ("mode", "options") if backend != "inductor" else ():
        tree = with_option(tree, inductors_own, None)
    return tree


def with_compiling_known(tree: ast.Module, answer: bool) -> ast.Module:
    """A program that asks whether it is being compiled may differ by design, so none does."""
    questions = [call for call in find(tree, ast.Call) if ASKS.fullmatch(last_name(call.func))]
    return rewritten(tree, dict.fromkeys(questions, ast.Constant(answer)))
