"""A program that a candidate is applied to, and the places that compiled code runs through."""

from __future__ import annotations

import ast
import contextlib
import difflib
import functools
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..capture.ownership import is_users_file
from ..source.compiling import is_compile
from ..source.running.job import SCRIPT
from ..source.syntax import FUNCTIONS, dotted, find, last_name
from .files import File, first_line_of
from .profile import Op, Profile

OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"},
    **{ast.MatMult: "matmul", ast.FloorDiv: "floor_divide", ast.Mod: "remainder"},
    **{ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor"},
    **{ast.LShift: "lshift", ast.RShift: "rshift"},
}
ALIASES = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "setitem": "copy"}
MARKS_OF_A_PROJECT = ("pyproject.toml", "setup.py", "*.dist-info", "*.egg-info")
# They look at the frame that calls them.
TIED_TO_FRAME = ("super", "vars", "locals", "globals")


def plain_name(name: str) -> str:
    """One name for `torch.ops.aten.add_.Tensor`, `x.add` and `+`."""
    name = re.sub(r"^torch\.ops\.\w+\.(\w+).*", r"\1", name).rpartition(".")[2].strip("_")
    return ALIASES.get(name, name)


def op_name(node: ast.AST) -> str:
    """Empty for what is no call, operator or write to a subscript."""
    if isinstance(node, ast.Call):
        name = plain_name(dotted(node.func) or last_name(node.func))
        return "" if name in TIED_TO_FRAME else name
    if isinstance(node, (ast.BinOp, ast.AugAssign)):
        return OPERATORS[type(node.op)]
    is_write = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript)
    return "copy" if is_write else ""


class Spot(NamedTuple):
    file: File
    node: Any

    @property
    def name(self) -> str:
        """Of a function or a class."""
        return getattr(self.node, "name", "")

    @property
    def function(self) -> Any:
        around = self.file.around(self.node)
        return next((each for each in around if isinstance(each, (*FUNCTIONS, ast.Lambda))), None)

    @property
    def scope(self) -> list[str]:
        return [name for each in self.file.around(self.node) if (name := getattr(each, "name", ""))]

    def holds(self, file: str, line: int) -> bool:
        is_inside = self.node.lineno <= line <= self.node.end_lineno
        return bool(is_inside and self.file.path == key_of(file))

    def likeness(self, other: Spot) -> float:
        """A reduction keeps the names of what it leaves, and much of its text."""
        texts = difflib.SequenceMatcher(None, ast.unparse(self.node), ast.unparse(other.node))
        shared = len(set(self.scope) & set(other.scope))
        return texts.ratio() + shared / 2


def key_of(file: str) -> str:
    return file if file == SCRIPT else os.path.realpath(file)


def is_of_other_project(file: Path, homes: list[str]) -> bool:
    """As a library is that was installed with -e or --target, or whose checkout is on the path."""
    for folder in file.parents:
        if any(Path(home).resolve().is_relative_to(folder) for home in homes):
            return False
        if any(next(folder.glob(mark), None) for mark in MARKS_OF_A_PROJECT):
            return True
    return False


class Program:
    def __init__(self, profile: Profile, files: list[File], function: str = "") -> None:
        """Lines for the whole process go into the first file. `function` is the one at fault."""
        self.profile, self.function = profile, function
        self.files = {file.path: file for file in files}
        self.main = files[0] if files else None
        self.suspects: list[Op] = []  # Where the ops that the reduction has left came from.
        self.is_generated = False  # Its text says nothing of where an op came from.

    @classmethod
    def of_text(cls, text: str, profile: Profile) -> Program:
        return cls(profile, [File(SCRIPT, text.encode())])

    @classmethod
    def of_user(cls, profile: Profile, place: dict[str, Any], homes: list[str]) -> Program:
        calls = sorted(
            profile.all("compile call"), key=lambda c: c["function"] != place["function"]
        )
        named = [each["file"] for each in (*calls[:1], place, *calls, *profile.all("traced"))]
        named += [home for home in homes if home.endswith(".py")]
        files = []
        for path in filter(is_users_file, dict.fromkeys(map(key_of, named))):
            if is_of_other_project(Path(path), homes):
                continue
            with contextlib.suppress(OSError, SyntaxError, ValueError):  # Such as `python -c`.
                files.append(File(path, Path(path).read_bytes()))
        return cls(profile, files, place["function"])

    @functools.cached_property
    def functions(self) -> list[Spot]:
        """Those that Dynamo has read. Without Dynamo, a graph's `f` and each `forward`."""
        traced = {(key_of(each["file"]), each["line"]) for each in self.profile.all("traced")}
        spots = [
            Spot(file, node)
            for file in self.files.values()
            for node in find(file.tree, ast.AST)
            if isinstance(node, (*FUNCTIONS, ast.Lambda))
        ]
        if not traced:
            return [spot for spot in spots if spot.name in ("f", "forward")]
        return [spot for spot in spots if (spot.file.path, first_line_of(spot.node)) in traced]

    @functools.cached_property
    def spots(self) -> list[Spot]:
        """Their ops. Before Python 3.12, what is inside an f-string has no true position."""
        return [
            spot
            for function in self.functions
            for node in find(function.node.body, ast.AST)
            if op_name(node) and (spot := Spot(function.file, node)).function is function.node
            if not any(isinstance(each, ast.JoinedStr) for each in spot.file.around(node))
        ]

    def lines_of(self, name: str) -> list[tuple[str, int]]:
        """Those of the user's that lead to the op, however it is spelled there."""
        for ops in (self.suspects, self.profile.ops):
            if lines := [
                (op.file, op.line) for op in ops if plain_name(op.name) == name and op.file
            ]:
                return list(dict.fromkeys(lines))
        return []

    def like(self, spot: Spot) -> list[list[Spot]]:
        """Where a spot of the reproducer may come from: the likeliest places, then all."""
        same = [each for each in self.spots if op_name(each.node) == op_name(spot.node)]
        if self.suspects:
            likeliest = [s for s in same if any(s.holds(op.file, op.line) for op in self.suspects)]
            if not likeliest and self.lines_of(op_name(spot.node)):
                return []
        else:
            likeliest = [] if self.is_generated else closest(same, spot)
        return [each for each in (likeliest, same if same != likeliest else []) if each]

    def statements_of(self, name: str) -> list[Spot]:
        """The simple ones in compiled code, on the lines that lead to the op."""
        simple = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr)
        lines = self.lines_of(name)
        spots = [Spot(f.file, n) for f in self.functions for n in find(f.node.body, ast.stmt)]
        return [
            spot
            for spot in dict.fromkeys(spots)
            if isinstance(spot.node, simple) and any(spot.holds(*line) for line in lines)
        ]

    @functools.cached_property
    def compile_calls(self) -> list[Spot]:
        """Calls, or bare decorators. Only those of the function at fault, if they are known."""
        told = self.profile.all("compile call")
        told = [each for each in told if each["function"] == self.function] or told
        return [
            Spot(file, node)
            for file in self.files.values()
            for node in find(file.tree, ast.expr)
            for lines in [lines_of_compile(file, node)]
            if any(key_of(each["file"]) == file.path and each["line"] in lines for each in told)
        ]


def lines_of_compile(file: File, node: ast.expr) -> range:
    """Where a frame can be while that node compiles something; empty for any other node."""
    parent: Any = file.parents[node]
    is_call = isinstance(node, ast.Call) and last_name(node.func) == "compile"
    if node in getattr(parent, "decorator_list", ()) and (is_call or is_compile(node)):
        return range(node.lineno, parent.lineno + 1)
    return range(node.lineno, (node.end_lineno or 0) + 1) if is_call else range(0)


def closest(spots: list[Spot], wanted: Spot) -> list[Spot]:
    scores = [spot.likeness(wanted) for spot in spots]
    return [spot for spot, score in zip(spots, scores) if score == max(scores)]
