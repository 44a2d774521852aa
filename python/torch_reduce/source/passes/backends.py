"""Stops the compiler at an earlier stage. That names the culprit, and makes later checks quick."""

from __future__ import annotations

from collections.abc import Iterator

from ..compiling import STAGES, at_stage, backend_of
from ..editing import Edit, PassContext


def use_earlier_stage(program: PassContext) -> Iterator[Edit]:
    backend = backend_of(program.tree)
    for stage in STAGES[: STAGES.index(backend)] if backend in STAGES else ():
        # Decompositions are seldom to blame, and their stage is not worth a compile.
        if "decomp" not in stage:
            yield Edit(f"compile with {stage}", {program.tree: at_stage(program.tree, stage)})
