"""What a pass sees and gives, and how an edit becomes a candidate."""

from __future__ import annotations

import ast
import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Callable

from . import dead_code
from .compiling import OBSERVE, compiler_parts, kernel_expressions, observations
from .gathering.ranks import start_of_ranks
from .imports import with_imports
from .layout import lay_out
from .recording import Recording, Seen
from .scopes import Scopes
from .syntax import Changes, Node, rewritten, statements, text_of


@dataclass
class Edit:
    # Names the change by its text, so that it is known again after other edits.
    label: str
    changes: Changes
    imports: Sequence[str] = ()
    # Also removes the statements that use what it removes.
    takes_users: bool = False
    # Also removes what had no use before.
    sweeps: bool = False
    # It removes, as a whole, what no other edit may touch.
    may_change_frozen: bool = False


@dataclass
class PassContext:
    text: str
    # What an uncompiled run shows. It is made only for the passes that ask.
    record: Callable[[], Recording] = Recording
    # The lines that were running at the first difference, the outermost first.
    fault_lines: Sequence[int] = ()
    is_gradient: bool = False
    scopes: Scopes = field(init=False)

    def __post_init__(self) -> None:
        self.tree = ast.parse(self.text)
        self.scopes = Scopes(self.tree)
        self.parent = self.scopes.parent
        self.index = {node: index for index, node in enumerate(self.scopes.nodes)}
        self.frozen = compiler_parts(self.scopes) | kernel_expressions(self.scopes)
        self.frozen |= {node for each in start_of_ranks(self.tree) for node in ast.walk(each)}

    @functools.cached_property
    def recording(self) -> Recording:
        return self.record()

    @functools.cached_property
    def unused(self) -> set[dead_code.Key]:
        return set(dead_code.unused(self.scopes))

    def all(self, kind: type[Node]) -> list[Node]:
        """Those that may be edited, in the order of the text."""
        return [n for n in self.scopes.nodes if isinstance(n, kind) and n not in self.frozen]

    def seen(self, node: ast.AST) -> list[Seen]:
        """The first few different values of an expression or a parameter."""
        if isinstance(node, ast.Constant):
            return [Seen("constant", text_of(node))]
        return self.recording.values.get(self.index[node], [])

    def kind_of(self, node: ast.AST) -> str:
        return next((value.kind for value in self.seen(node)), "")

    def ran(self, node: ast.AST) -> bool:
        return self.index[node] in self.recording.ran

    def label(self, verb: str, *nodes: ast.AST) -> str:
        place = getattr(self.scopes.scope_of.get(nodes[0]), "name", "")
        return f"{verb} in {place}: " + " | ".join(text_of(n).strip().split("\n")[0] for n in nodes)

    def apply(self, edit: Edit) -> str | None:
        """The edited program without its dead code; None if it cannot be valid."""
        if not edit.may_change_frozen and not self.frozen.isdisjoint(edit.changes):
            return None
        known = {OBSERVE, *(variable.name for variable in self.scopes.undefined())}
        imports = statements("\n".join(edit.imports))
        try:
            tree = with_imports(rewritten(self.tree, edit.changes), imports)
            scopes = Scopes(ast.parse(text_of(tree)))
            if edit.takes_users:
                scopes = dead_code.without_orphans(scopes, known)
            scopes = dead_code.without_dead_code(scopes, () if edit.sweeps else self.unused)
            text = lay_out(scopes.tree)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                compile(text, "candidate", "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError):
            return None
        if any(variable.name not in known for variable in scopes.undefined()):
            return None
        marks = observations(scopes.tree)
        if observations(self.tree) and not (marks and all(len(m.args) == 1 for m in marks)):
            return None
        return text


Pass = Callable[[PassContext], Iterator[Edit]]


def together(label: str, edits: Sequence[Edit]) -> Iterator[Edit]:
    """For edits that seldom lose a fault: all at once, then by halves, then each."""
    if len(edits) > 1:
        changes = {node: new for edit in edits for node, new in edit.changes.items()}
        imports = [line for edit in edits for line in edit.imports]
        yield Edit(f"{label}: {' & '.join(edit.label for edit in edits)}", changes, imports)
    if len(edits) <= 4:
        yield from edits
    else:
        yield from together(label, edits[: len(edits) // 2])
        yield from together(label, edits[len(edits) // 2 :])
