"""What might avoid the fault, apart from any program; and the change that it makes to one."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Callable, Literal

from ..source.syntax import find
from .files import File, Splice
from .programs import Program, Spot

CandidateKind = Literal["setting", "option", "edit", "uncompiled"]
Text = Callable[[ast.AST], str]
# Takes a node, and what gives the text of its parts.
Respell = Callable[[Any, Text], str]


@dataclass
class Change:
    summary: str
    splices: list[Splice] = field(default_factory=list)
    header: str = ""  # Lines for the top of the spot's file, or else of the main one.
    shown: str = ""  # What a person would write at the place itself.
    spot: Spot | None = None

    @property
    def helper(self) -> str:
        """The function that the header defines, which each file that calls it needs."""
        return "".join(re.findall(r"^def (\w+)", self.header, re.MULTILINE))

    @property
    def lines(self) -> str:
        return "\n\n".join(filter(None, (self.header, self.shown)))

    def edited(self, program: Program, reason: str) -> dict[File, bytes]:
        """Empty if the program has no file for it, or if the result would be no Python."""
        comment = "# " + reason.replace("\n", "\n# ")
        home = self.spot.file if self.spot else program.main
        edited = {}
        for file in filter(None, dict.fromkeys([home, *(splice.file for splice in self.splices)])):
            splices = [splice for splice in self.splices if splice.file is file]
            is_needed = file is home or any(
                self.helper in each.text for each in splices if self.helper
            )
            header = self.header if is_needed else ""
            uses_torch = any("torch." in text for text in (header, *(s.text for s in splices)))
            if uses_torch and not file.names_torch and not header.startswith("import torch"):
                header = f"import torch\n\n\n{header}".strip()
            if self.spot and file is home and splices[0].start == splices[0].end:
                splices[0] = commented(splices[0], comment)
            elif self.spot and file is home:
                splices.insert(0, file.above(file.statement_of(self.spot.node), comment))
            elif file is home:
                header = f"{comment}\n{header}"
            edited[file] = file.edited([file.at_top(header), *splices] if header else splices)
            try:
                ast.parse(edited[file])
            except SyntaxError:
                return {}
        return edited


def commented(new_line: Splice, comment: str) -> Splice:
    def before(gap: re.Match[str]) -> str:
        lines = (gap[0] + line + new_line.file.newline for line in comment.split("\n"))
        return "".join(lines) + gap[0]

    text = re.sub(r"[ \t]*(?=\S)", before, new_line.text, count=1)
    return new_line._replace(text=text)


@dataclass
class Candidate:
    kind: CandidateKind
    # The changes that it may mean for a program, the smallest first.
    changes: Callable[[Program], Iterable[Change]]
    # Candidates of one family cost about the same at run time, so one proof speaks for them.
    family: str = ""
    # It does all that these do at once. If the fault outlasts it, they need no check.
    members: Sequence[Candidate] = ()


def respelled(spots: Sequence[Spot], respell: Respell) -> list[Splice]:
    """Spots may lie inside each other."""
    files: Mapping[ast.AST, File] = {spot.node: spot.file for spot in spots}

    def outermost(root: ast.AST, file: File) -> list[ast.AST]:
        inside = [node for node in find(root, ast.AST) if node in files]
        return [node for node in inside if not set(file.around(node)[1:]) & set(inside)]

    def text(node: ast.AST, file: File) -> str:
        if node in files:
            return respell(node, lambda part: text(part, file))
        start, end = file.span(node)
        parts = []
        for inner in sorted(outermost(node, file), key=file.span):
            parts += [file.text[start : file.span(inner)[0]], text(inner, file)]
            start = file.span(inner)[1]
        return "".join([*parts, file.text[start:end]])

    return [
        file.replacing(node, text(node, file))
        for file in dict.fromkeys(files.values())
        for node in outermost(file.tree, file)
    ]


def change_at(spots: Sequence[Spot], summary: str, respell: Respell, header: str = "") -> Change:
    splices = respelled(spots, respell)
    if len(spots) > 1:
        summary += f", in {len(spots)} places"
    return Change(summary, splices, header, splices[0].text, spots[0])
