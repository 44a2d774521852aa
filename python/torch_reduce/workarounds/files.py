"""Edits of a Python file that leave every other byte alone, and the patch that they make."""

from __future__ import annotations

import ast
import difflib
import functools
import io
import itertools
import os
import re
import tokenize
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..source.syntax import IMPORTS, dotted, find, last_name, words_in

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Splice(NamedTuple):
    file: File
    start: int
    end: int
    text: str


class File:
    def __init__(self, path: str, content: bytes) -> None:
        """Raises SyntaxError or ValueError."""
        self.path, self.content = path, content
        self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        self.text = content.decode(self.encoding)
        self.tree = ast.parse(self.text)
        self.lines: list[str] = LINE.findall(self.text)
        self.starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.newline = (re.findall(r"\r\n|\r|\n", self.text) or ["\n"])[0]

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @functools.cached_property
    def names(self) -> set[str]:
        defined = {getattr(node, "name", "") for node in self.parents}
        return words_in(self.tree) | defined

    def around(self, node: ast.AST) -> list[ast.AST]:
        """The node, and those that hold it, from the inside out."""
        return [node, *self.around(self.parents[node])] if node in self.parents else [node]

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in self.around(node) if isinstance(each, ast.stmt))

    def offset(self, line: int, column: int) -> int:
        """The parser counts columns in bytes of UTF-8."""
        return self.starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

    def span(self, node: Any) -> tuple[int, int]:
        start = self.offset(node.lineno, node.col_offset)
        return start, self.offset(node.end_lineno, node.end_col_offset)

    def segment(self, node: ast.AST) -> str:
        return self.text[slice(*self.span(node))]

    def replacing(self, node: ast.AST, text: str) -> Splice:
        return Splice(self, *self.span(node), text)

    def indentation(self, line: int) -> str:
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip(" \t"))]

    def inserting(self, lines: str, after_line: int, indentation: str = "") -> Splice:
        start = self.starts[after_line]
        parts = [line and indentation + line for line in lines.split("\n")]
        text = self.newline.join([*parts, ""])
        is_open = start > 0 and self.text[start - 1] not in "\r\n"
        return Splice(self, start, start, self.newline * is_open + text)

    def above(self, statement: ast.stmt, lines: str) -> Splice:
        line = first_line_of(statement)
        return self.inserting(lines, line - 1, self.indentation(line))

    def below(self, statement: ast.stmt, lines: str) -> Splice:
        return self.inserting(lines, statement.end_lineno or 0, self.indentation(statement.lineno))

    def has_own_lines(self, statement: ast.stmt) -> bool:
        start, end = self.span(statement)
        before = self.text[self.starts[statement.lineno - 1] : start]
        after = self.text[end : self.starts[statement.end_lineno or 0]]
        return not before.strip() and after.strip()[:1] in ("", "#")

    def at_top(self, lines: str) -> Splice:
        """After PyTorch's import, since variables that it reads may be set before that."""
        body = self.tree.body
        if any(line.startswith("\t") for line in self.lines):
            lines = lines.replace("\n    ", "\n\t")
        ready = [i for i, each in enumerate(body) if imports_torch(each)][:1]
        ready += [i for i, each in enumerate(body) if runs_file(each)]
        count = max(ready) + 1 if ready else int(ast.get_docstring(self.tree) is not None)
        while count < len(body) and isinstance(body[count], IMPORTS):
            count += 1
        if count == 0:
            return self.above(body[0], lines + "\n")
        gap = "\n\n" if lines.startswith("@") else "\n"
        return self.inserting(gap + lines, body[count - 1].end_lineno or 0)

    @property
    def names_torch(self) -> bool:
        aliases = [a for each in self.tree.body if isinstance(each, ast.Import) for a in each.names]
        return any(a.name.partition(".")[0] == "torch" and not a.asname for a in aliases)

    def edited(self, splices: Iterable[Splice]) -> bytes:
        text = self.text
        ordered = sorted(splices, key=lambda splice: (splice.start, splice.end))
        for _, start, end, new in reversed(ordered):
            text = text[:start] + new + text[end:]
        return text.encode(self.encoding, errors="backslashreplace")


def first_line_of(node: Any) -> int:
    return int(min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))))


def imports_torch(statement: ast.stmt) -> bool:
    if not isinstance(statement, IMPORTS):
        return False
    names = [getattr(statement, "module", None) or alias.name for alias in statement.names]
    return any(name.partition(".")[0] == "torch" for name in names)


def runs_file(statement: ast.stmt) -> bool:
    """As a reproducer runs its setup file, whose settings a workaround must come after."""
    calls = find(statement, ast.Call) if isinstance(statement, ast.Expr) else []
    return any(last_name(call.func) == "run_path" and dotted(call.func) for call in calls)


def unified_diff(edited: dict[File, bytes], root: Path) -> bytes:
    patch = []
    for file, content in edited.items():
        name = os.fsencode(Path(file.path).relative_to(root))
        # The tab ends a name that has spaces.
        before, after = [side + name + b"\t" * (b" " in name) for side in (b"a/", b"b/")]
        old, new = (io.BytesIO(each).readlines() for each in (file.content, content))
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, before, after):
            is_open = not line.endswith(b"\n")
            patch.append(line + b"\n\\ No newline at end of file\n" * is_open)
    return b"".join(patch)
