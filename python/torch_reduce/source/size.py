"""The order of programs: every accepted edit lowers it."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from .compiling import STAGES, backend_of
from .devices import gpu_spellings
from .imports import library_aliases
from .scopes import Scopes
from .syntax import last_name

READS_OUTSIDE = {"load", "open", "read_text", "read_bytes", "loadtxt", "parse_args", "load_file"}


@dataclass(frozen=True, order=True)
class Size:
    needs: int  # Uses of libraries, files, arguments and a GPU, which a report's reader may lack.
    stage: int  # How much of the compiler it takes.
    lines: int
    nodes: int
    numbers: int


def count_lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.split("\n"))


def size_of(text: str, scopes: Scopes) -> Size:
    variables = {scopes.variable_of[alias] for alias in library_aliases(scopes)}
    calls = [node for node in scopes.nodes if isinstance(node, ast.Call)]
    reads = sum(last_name(call.func) in READS_OUTSIDE for call in calls)
    values = [node.value for node in scopes.nodes if isinstance(node, ast.Constant)]
    numbers = sum(min(abs(value), 2**40) for value in values if isinstance(value, int))
    needs = reads + sum(1 + len(variable.uses) for variable in variables)
    needs += any(gpu_spellings(scopes.tree))
    backend = backend_of(scopes.tree)
    stage = STAGES.index(backend) if backend in STAGES else len(STAGES)
    return Size(needs, stage, count_lines(text), len(scopes.nodes), numbers)
