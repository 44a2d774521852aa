"""Which variable each name means."""

from __future__ import annotations

import ast
import builtins
import keyword
from collections.abc import Container
from dataclasses import dataclass, field

from .syntax import DEFINITIONS, FUNCTIONS, bound_by, but, parameters_of, walk

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
PROVIDED = {*dir(builtins), "__file__", "__class__", "__builtins__"}


@dataclass(eq=False)
class Variable:
    name: str
    scope: ast.AST
    # Names, parameters, aliases, definitions and handlers.
    bindings: list[ast.AST] = field(default_factory=list)
    uses: list[ast.Name] = field(default_factory=list)
    declarations: list[ast.Global | ast.Nonlocal] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str]:
        """Finds it again in an edited program."""
        return getattr(self.scope, "name", ""), self.name

    def renamed(self, name: str) -> dict[ast.AST, ast.AST]:
        changes: dict[ast.AST, ast.AST] = {}
        for node in (*self.bindings, *self.uses):
            if isinstance(node, ast.Name):
                changes[node] = but(node, id=name)
            elif isinstance(node, ast.alias):
                changes[node] = but(node, asname=name)
            else:
                changes[node] = but(node, **{"arg" if isinstance(node, ast.arg) else "name": name})
        for node in self.declarations:
            changes[node] = but(node, names=[name if n == self.name else n for n in node.names])
        return changes


def name_bound(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return bound_by(node)
    if isinstance(node, ast.arg):
        return node.arg
    # Definitions, handlers, and the patterns and type parameters of newer Pythons.
    name = getattr(node, "name", None) or getattr(node, "rest", None)
    return name if isinstance(name, str) else None


def inner_parts(node: ast.AST) -> list[ast.AST]:
    """The parts that belong to the scope which the node opens."""
    if isinstance(node, FUNCTIONS):
        return [*parameters_of(node.args), *node.body]
    if isinstance(node, ast.Lambda):
        return [*parameters_of(node.args), node.body]
    if isinstance(node, ast.ClassDef):
        return [*node.body]
    return list(ast.iter_child_nodes(node)) if isinstance(node, COMPREHENSIONS) else []


class Scopes:
    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.nodes = list(walk(tree))
        self.parent: dict[ast.AST, ast.AST] = {}
        self.scope_of: dict[ast.AST, ast.AST] = {tree: tree}
        for node in self.nodes:
            for part in inner_parts(node):
                self.scope_of[part] = node
            if isinstance(node, COMPREHENSIONS):
                self.scope_of[node.generators[0].iter] = self.scope_of[node]
            for part in ast.iter_child_nodes(node):
                self.parent[part] = node
                self.scope_of.setdefault(part, self.scope_of[node])
        self.variables: dict[tuple[ast.AST, str], Variable] = {}
        self.variable_of: dict[ast.AST, Variable] = {}
        self._resolve()

    def _resolve(self) -> None:
        declared = {
            (self.scope_of[node], name): node
            for node in self.nodes
            if isinstance(node, (ast.Global, ast.Nonlocal))
            for name in node.names
        }
        bindings = [(node, name) for node in self.nodes if (name := name_bound(node))]
        local = {(self._binding_scope(node), name) for node, name in bindings} - set(declared)

        def variable(start: ast.AST, name: str) -> Variable:
            scope = start
            while scope is not self.tree:
                if isinstance(declared.get((scope, name)), ast.Global):
                    scope = self.tree
                elif (scope, name) in local and (
                    scope is start or not isinstance(scope, ast.ClassDef)
                ):
                    break
                else:
                    scope = self.scope_of[scope]
            return self.variables.setdefault((scope, name), Variable(name, scope))

        for node, name in bindings:
            self.variable_of[node] = variable(self._binding_scope(node), name)
            self.variable_of[node].bindings.append(node)
        for node in self.nodes:
            if isinstance(node, ast.Name) and (
                not isinstance(node.ctx, ast.Store) or self._is_updated(node)
            ):
                self.variable_of[node] = variable(self.scope_of[node], node.id)
                self.variable_of[node].uses.append(node)
        for (scope, name), declaration in declared.items():
            variable(scope, name).declarations.append(declaration)

    def _is_updated(self, name: ast.Name) -> bool:
        return isinstance(self.parent[name], ast.AugAssign)

    def _binding_scope(self, node: ast.AST) -> ast.AST:
        scope = self.scope_of[node]
        while isinstance(self.parent[node], ast.NamedExpr) and isinstance(scope, COMPREHENSIONS):
            scope = self.scope_of[scope]
        return scope

    def undefined(self) -> list[Variable]:
        return [
            variable
            for variable in self.variables.values()
            if variable.name not in PROVIDED
            and all(binding in variable.uses for binding in variable.bindings)
        ]

    def ancestors(self, node: ast.AST) -> list[ast.AST]:
        """The innermost first."""
        found = []
        while node in self.parent:
            node = self.parent[node]
            found.append(node)
        return found

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def top_statement_of(self, node: ast.AST) -> ast.AST:
        return [node, *self.ancestors(node)][-2]

    def function_of(self, node: ast.AST) -> ast.AST | None:
        scope = self.scope_of[node]
        while isinstance(scope, (*COMPREHENSIONS, ast.ClassDef)):
            scope = self.scope_of[scope]
        return None if scope is self.tree else scope

    def value_of(self, name: ast.AST) -> ast.AST | None:
        """The definition or the assigned expression, if the variable has only one."""
        variable = self.variable_of.get(name)
        if variable is None or len(variable.bindings) != 1:
            return None
        binding = variable.bindings[0]
        if isinstance(binding, DEFINITIONS):
            return binding
        statement = self.parent[binding]
        return statement.value if isinstance(statement, ast.Assign) else None

    def names(self) -> set[str]:
        return {name for _, name in self.variables}


def fresh_name(wanted: str, taken: Container[str]) -> str:
    name, number = wanted, 1
    while name in taken or keyword.iskeyword(name):
        number += 1
        name = f"{wanted}{number}"
    return name
