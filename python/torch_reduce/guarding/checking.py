"""One check by the guard: both sides run on clones, before the job's own call.

So the job's tensors and its autograd graph are never touched, and a wrong result is known before
the job gets it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ..capture.collectives import LocalCollectives
from ..capture.plain import run_plainly
from ..common.errors import cause_of
from ..judging.fault import Fault
from ..watch.graph_check import GraphCheck, eager_backward
from ..watch.graphs import DynamoGraph
from ..watch.places import exception_fault
from ..watch.profile import has_other_ranks
from ..watch.snapshot import CannotCompare


@contextlib.contextmanager
def alone(graph: DynamoGraph) -> Iterator[LocalCollectives | None]:
    """No check communicates, so no rank ever waits for another's, or for one that has failed."""
    if not has_other_ranks():
        yield None
        return
    is_cxx = graph.options().get("cpp_wrapper", torch._inductor.config.cpp_wrapper)
    if graph.may_write_unseen or (graph.is_inductors and is_cxx):
        raise CannotCompare("its own kernels may communicate with other ranks")
    with run_plainly(), LocalCollectives() as mode:
        try:
            yield mode
        finally:
            graph.communicates |= mode.has_met_collective


def fault_in_forward(check: GraphCheck) -> Fault | None:
    replay = check.replay
    eager = check.reference()
    compiled = check.copy(is_aligned=False)
    if compiled is None:
        raise CannotCompare("its compiled code cannot run on clones")
    try:
        real = replay.call(compiled, check.snapshot.clones(), drops_activations=False)
    except Exception as error:
        if cause_of(error):
            raise
        return exception_fault(error, "run")
    replay.note_rebinding(real)
    return check.forward(real, eager).fault


def fault_in_backward(check: GraphCheck) -> Fault | None:
    # A backward is compiled at its first run. Without this, the job could then retain no graph.
    check.replay.retains_graphs = check.graph.is_first("backward")
    with eager_backward():
        fault = check.backward_on_clones().fault
        if fault and fault.raised and check.replay.retains_graphs:  # It was compiled already.
            check.replay.retains_graphs = False
            fault = check.backward_on_clones().fault
    if fault and fault.raised:
        raise CannotCompare(f"its backward raises on clones: {fault.message}")
    return fault


def fault_in_real_run(graph: DynamoGraph, check: GraphCheck, result: Any) -> Fault | None:
    """Right after it. Raises CannotCompare."""
    real = check.real_run(result)
    with alone(graph) as mode:
        eager = check.reference()
        if mode is not None and mode.has_met_collective:
            raise CannotCompare("it holds its own tensors, and communicates with other ranks")
        return check.forward(real, eager).fault


def find_fault(graph: DynamoGraph, check: GraphCheck) -> tuple[Fault | None, bool]:
    """With whether it lies in the backward. Raises CannotCompare."""
    if graph.prints:
        raise CannotCompare("it prints")
    trains = torch.is_grad_enabled() and any(x.requires_grad for x in check.snapshot.inputs)
    with alone(graph):
        if fault := fault_in_forward(check):
            return fault, False
        return fault_in_backward(check) if trains else None, True
