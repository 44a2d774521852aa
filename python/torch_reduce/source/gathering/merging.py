"""Joins a program and the user's modules that it imports, in the order in which they run."""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.util
import os
import sys
import tokenize
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Union

from ...common.notebook import cells_of
from ..imports import PYTORCH
from ..scopes import Scopes, Variable, fresh_name
from ..size import count_lines
from ..syntax import but, expression, find, rewritten, statements

# Beyond that, the rest are libraries, of which only what the fault needs is inlined.
MOST_LINES = 20_000


@dataclass(eq=False)
class Module:
    name: str
    package: str
    file: Path | None
    scopes: Scopes
    stars: list[Module] = field(default_factory=list)


Meaning = Union[Module, Variable, None]


def spec_of(name: str) -> importlib.machinery.ModuleSpec | None:
    """Without importing anything."""
    parent, _, _ = name.rpartition(".")
    if not parent:
        try:
            return importlib.util.find_spec(name)
        except (ImportError, ValueError):
            return None
    places = getattr(spec_of(parent), "submodule_search_locations", None)
    if not places:
        return None
    # A namespace package's path would look for its parent among the imported modules.
    return importlib.machinery.PathFinder.find_spec(name.rpartition(".")[2], list(places))


def argument_at(place: int) -> str:
    """An expression for that word of the user's command; oracles/source_oracle.h sets these."""
    return f"os.environ['REPRO_ARG_{place}']"


class Merger:
    def __init__(self) -> None:
        self.folders = [Path.cwd()]
        self.script_place: int | None = None  # In the command.
        self.modules: dict[str, Module | None] = {}
        self.order: list[Module] = []
        self.lines = 0

    def parse(self, file: Path) -> ast.Module:
        with tokenize.open(file) as opened:
            text = opened.read()
        self.lines += count_lines(text)
        return ast.parse(text, str(file))

    def of_script(self, file: Path, place: int) -> ast.Module:
        self.script_place = place
        sys.path.insert(0, str(file.absolute().parent))
        self.folders.append(file.absolute().parent)
        return self.of_main(self.parse(file), file)

    def of_notebook(self, file: Path) -> ast.Module:
        sys.path.insert(0, str(file.parent))
        cells = cells_of(file)
        self.lines += sum(count_lines(cell.text) for cell in cells)
        body = [statement for cell in cells for statement in cell.tree.body]
        return self.of_main(ast.Module([*statements("display = print"), *body], []))

    def of_module(self, name: str) -> ast.Module | None:
        spec = spec_of(name)
        if spec and spec.submodule_search_locations is not None:
            return self.of_module(f"{name}.__main__")
        if not spec or not spec.origin or not spec.origin.endswith(".py"):
            return None
        package = name.rpartition(".")[0]
        self.load(package)
        return self.of_main(self.parse(Path(spec.origin)), Path(spec.origin), package)

    def of_main(self, tree: ast.Module, file: Path | None = None, package: str = "") -> ast.Module:
        main = Module("__main__", package, file and file.absolute(), Scopes(tree))
        self.load_imports(main)
        return Joiner(self, [*self.order, main]).joined()

    def load(self, name: str) -> Module | None:
        """None if it is not the user's."""
        if not name or name in self.modules:
            return self.modules.get(name)
        parent = name.rpartition(".")[0]
        spec = spec_of(name) if not parent or self.load(parent) else None
        if name in self.modules:  # Its package has imported it.
            return self.modules[name]
        places = [spec.origin, *(spec.submodule_search_locations or [])] if spec else []
        place = Path(next(filter(None, places), "/"))
        is_own = any(map(place.is_relative_to, self.folders)) and "-packages/" not in str(place)
        is_source = place.suffix == ".py" or place.is_dir()
        if not spec or not is_own or not is_source or name in PYTORCH or self.lines > MOST_LINES:
            return self.modules.setdefault(name, None)
        is_package = spec.submodule_search_locations is not None
        return self.add(name, name if is_package else parent, place)

    def add(self, name: str, package: str, file: Path) -> Module:
        tree = self.parse(file) if file.is_file() else ast.Module([], [])
        module = self.modules[name] = Module(name, package, file, Scopes(tree))
        self.load_imports(module)
        self.order.append(module)
        return module

    def load_imports(self, module: Module) -> None:
        for alias in find(module.scopes.tree, ast.alias):
            statement = module.scopes.parent[alias]
            if not isinstance(statement, ast.ImportFrom):
                self.load(alias.name)
            elif home := self.load(home_of(statement, module)):
                if alias.name == "*":
                    module.stars.append(home)
                elif home.package == home.name:
                    self.load(f"{home.name}.{alias.name}")


def home_of(statement: ast.ImportFrom, module: Module) -> str:
    if not statement.level:
        return statement.module or ""
    package = module.package.rsplit(".", statement.level - 1)[0]
    return ".".join(filter(None, [package, statement.module]))


class Joiner:
    """Gives each global a name of its own, and puts that wherever an import led to it."""

    def __init__(self, merger: Merger, modules: list[Module]) -> None:
        self.merger, self.modules = merger, modules
        self.owner = {v: m for m in modules for v in m.scopes.variables.values()}
        self.names: dict[Variable, str] = {}
        self.needs_os = False

    def member(self, module: Module, name: str, visited: tuple[Any, ...] = ()) -> Meaning:
        if (module, name) in visited:
            return None
        visited = (*visited, (module, name))
        variable = module.scopes.variables.get((module.scopes.tree, name))
        found = self.meaning(variable, visited) if variable and variable.bindings else None
        for star in reversed(module.stars):
            found = found or self.member(star, name, visited)
        return found or self.merger.modules.get(f"{module.name}.{name}")

    def meaning(self, variable: Variable, visited: tuple[Any, ...] = ()) -> Meaning:
        module = self.owner[variable]
        if not variable.bindings:
            found = (self.member(star, variable.name, visited) for star in reversed(module.stars))
            return next(filter(None, found), variable)
        alias = variable.bindings[0]
        statement = module.scopes.parent[alias]
        if isinstance(alias, ast.alias) and isinstance(statement, ast.ImportFrom):
            home = self.merger.modules.get(home_of(statement, module))
            return self.member(home, alias.name, visited) if home else variable
        if isinstance(alias, ast.alias):
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            return self.merger.modules.get(name) or variable
        return variable

    def choose_names(self) -> None:
        holders: dict[str, object] = {}
        everywhere = {variable.name for variable in self.owner}
        for module in reversed(self.modules):
            for variable in module.scopes.variables.values():
                is_global = variable.scope is module.scopes.tree and variable.name != "*"
                if not is_global or not variable.bindings or self.meaning(variable) is not variable:
                    continue
                identity = identity_of(variable, module)
                name = variable.name
                if holders.setdefault(name, identity) != identity:
                    name = fresh_name(name, everywhere)
                    everywhere.add(name)
                self.names[variable] = name

    def joined(self) -> ast.Module:
        self.choose_names()
        trees = [rewritten(module.scopes.tree, self.changes(module)) for module in self.modules]
        body = [statement for tree in trees for statement in tree.body]
        return ast.Module([*statements("import os" * self.needs_os), *body], [])

    def changes(self, module: Module) -> dict[ast.AST, Any]:
        scopes = module.scopes
        changes: dict[ast.AST, Any] = {
            statement: but(statement, module=home_of(statement, module), level=0)
            for statement in find(scopes.tree, ast.ImportFrom)
        }
        for variable in scopes.variables.values():
            meaning = self.meaning(variable)
            if meaning is variable:
                if self.names.get(variable, variable.name) != variable.name:
                    changes |= variable.renamed(self.names[variable])
                elif value := self.special(variable, module):
                    changes |= dict.fromkeys(variable.uses, expression(value))
                continue
            targets = [self.followed(use, meaning, scopes) for use in variable.uses]
            named = {node: self.names[v] for node, v in targets if v in self.names}
            changes |= {node: expression(name) for node, name in named.items()}
            # A module that is used as a value stays imported, like a library.
            if len(named) == len(targets):
                changes |= {each: [] for each in variable.bindings if isinstance(each, ast.alias)}
        for alias in find(scopes.tree, ast.alias):
            statement = scopes.parent[alias]
            home = home_of(statement, module) if isinstance(statement, ast.ImportFrom) else ""
            if alias.name == "*" and self.merger.modules.get(home):
                changes[alias] = []
        return changes

    def followed(self, node: ast.AST, meaning: Meaning, scopes: Scopes) -> tuple[ast.AST, Any]:
        while isinstance(meaning, Module) and isinstance(
            owner := scopes.parent[node], ast.Attribute
        ):
            node, meaning = owner, self.member(meaning, owner.attr)
        return node, meaning

    def special(self, variable: Variable, module: Module) -> str:
        """An expression for a name that would mean something else in the one file."""
        if variable.name == "__file__" and module.file:
            return self.path_of(module.file)
        is_name = variable.name == "__name__" and module.name != "__main__"
        return repr(module.name) if is_name else ""

    def path_of(self, file: Path) -> str:
        folders, place = self.merger.folders, self.merger.script_place
        if file.is_relative_to(folders[0]) or place is None:
            path = os.path.relpath(file)
            return repr(path) if os.sep in path else ""  # The one file lies in that folder itself.
        # An absolute path tells who the user is.
        self.needs_os = True
        path = os.path.relpath(file, folders[-1])
        return f"os.path.join(os.path.dirname({argument_at(place)}), {path!r})"


def identity_of(variable: Variable, module: Module) -> object:
    """Equal imports may share a name."""
    alias = variable.bindings[0]
    if not isinstance(alias, ast.alias):
        return variable
    statement = module.scopes.parent[alias]
    if isinstance(statement, ast.ImportFrom):
        return f"{statement.module}.{alias.name}"
    return alias.name if alias.asname else alias.name.partition(".")[0]
