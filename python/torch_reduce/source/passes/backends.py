"""Takes less of the compiler and the machine. That names the culprit, and makes checks quick."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..compiling import STAGES, at_stage, backend_of
from ..devices import on_cpu
from ..editing import Edit, PassContext


def use_earlier_stage(program: PassContext) -> Iterator[Edit]:
    backend = backend_of(program.tree)
    for stage in STAGES[: STAGES.index(backend)] if backend in STAGES else ():
        # Decompositions are seldom to blame, and their stage is not worth a compile.
        if "decomp" not in stage:
            yield Edit(f"compile with {stage}", {program.tree: at_stage(program.tree, stage)})


def move_to_cpu(program: PassContext) -> Iterator[Edit]:
    """Inductor has other code for the CPU, whose faults are not the GPU's."""
    if backend_of(program.tree) in STAGES[:-1] and (moved := on_cpu(program.text)):
        yield Edit("run on the CPU", {program.tree: ast.parse(moved)})
