"""Reading and rewriting syntax trees. A tree is never changed in place."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, Union

Node = TypeVar("Node", bound=ast.AST)
# What takes each node's place. An empty list removes it.
Changes = Mapping[Any, Union[ast.AST, Sequence[ast.AST]]]

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def statements(text: str) -> list[ast.stmt]:
    return ast.parse(text).body


def text_of(node: ast.AST) -> str:
    return ast.unparse(ast.fix_missing_locations(node))


def assignment(target: str | ast.expr, value: ast.expr) -> ast.Assign:
    return ast.Assign([expression(target) if isinstance(target, str) else target], value)


def walk(root: ast.AST) -> Iterator[ast.AST]:
    """Each node before its parts, in the order of the text."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        parts = [part for part in ast.iter_child_nodes(node) if part._fields or is_code(part)]
        stack.extend(reversed(parts))


def is_code(node: ast.AST) -> bool:
    return isinstance(node, (ast.stmt, ast.expr))


def find(root: ast.AST | Iterable[ast.AST], kind: type[Node]) -> list[Node]:
    roots = [root] if isinstance(root, ast.AST) else root
    return [node for each in roots for node in walk(each) if isinstance(node, kind)]


def weight(node: ast.AST) -> int:
    return sum(1 for _ in walk(node))


def blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    fields = (getattr(node, name, None) for name in ("body", "orelse", "finalbody"))
    return [block for block in fields if isinstance(block, list) and block]


def dotted(node: ast.AST) -> str:
    """As "torch.nn.Linear"; empty for anything but a name and its attributes."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    """The name or attribute that the expression ends in, if any."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def words_in(root: ast.AST) -> set[str]:
    return {last_name(node) for node in walk(root)} - {""}


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def parameters_of(arguments: ast.arguments) -> list[ast.arg]:
    starred = [each for each in (arguments.vararg, arguments.kwarg) if each]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


def defaults_of(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(reversed(positional), reversed(arguments.defaults)),
        *zip(arguments.kwonlyargs, arguments.kw_defaults),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


def but(node: Node, **fields: Any) -> Node:
    """A shallow copy with other fields."""
    return type(node)(**{**dict(ast.iter_fields(node)), **fields})


def rewritten(root: Node, changes: Changes) -> Node:
    """A copy with the changes made. A replacement may hold the node that it replaces."""

    def copies(node: Any, replacing: tuple[ast.AST, ...]) -> list[Any]:
        if not isinstance(node, ast.AST):
            return [node]
        if node in changes and node not in replacing:
            new = changes[node]
            parts = [new] if isinstance(new, ast.AST) else new
            return [copy for part in parts for copy in copies(part, (*replacing, node))]
        fields: dict[str, Any] = {}
        for name, field in ast.iter_fields(node):
            if isinstance(field, list):
                fields[name] = [copy for part in field for copy in copies(part, replacing)]
            else:
                fields[name] = next(iter(copies(field, replacing)), None)
        return mended(type(node)(**fields))

    result: Node = copies(root, ())[0]
    return result


def mended(node: Any) -> list[ast.AST]:
    """What stands for a new node that may have lost parts which the grammar asks for."""
    if isinstance(node, IMPORTS) and not node.names:
        return []
    if isinstance(getattr(node, "body", None), list):
        node.body = [each for each in node.body if not isinstance(each, ast.Pass)]
        if isinstance(node, ast.Try) and not node.handlers and not node.finalbody:
            return [*node.body, *node.orelse]
        if isinstance(node, ast.With) and not node.items:
            return [*node.body]
        if not node.body and not isinstance(node, ast.Module):
            node.body = [ast.Pass()]
    return [node]
