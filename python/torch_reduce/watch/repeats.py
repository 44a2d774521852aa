"""A race can miss the few calls of a short program, so its graphs run more once it has ended."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any

import torch

from ..capture.recorder import tensors_in
from ..common import memory
from ..judging.judge import Judge, Judgement
from ..judging.results import is_dense
from .event_log import Place
from .graph_check import GraphCheck
from .graphs import Graph

ENOUGH_RUNS = 30
MOST_BYTES = 64 << 20
SECONDS = 1


class Repeats:
    def __init__(self) -> None:
        self.first_runs: dict[Graph, GraphCheck] = {}

    def note(self, check: GraphCheck, args: Sequence[Any], place: Place) -> None:
        """Before each real run."""
        graph = check.graph
        if graph.runs == ENOUGH_RUNS:
            self.first_runs.pop(graph, None)
        if graph.runs or not graph.is_inductors or graph.uses_cuda_graphs or graph.held():
            return
        snapshots = [each.snapshot for each in (check, *self.first_runs.values())]
        size = sum(memory.bytes for snapshot in snapshots for memory in snapshot.memories)
        if size <= MOST_BYTES and all(map(is_dense, tensors_in(args))):
            own = self.first_runs[graph] = GraphCheck(
                graph, args, place, check.tolerance, stands_alone=True
            )
            own.arguments.tensors = []
            own.snapshot.let_go()

    def due(self) -> list[GraphCheck]:
        # Other ranks may be gone, and a graph may talk to them.
        if torch.distributed.is_available() and "RANK" in os.environ:
            return []
        return [check for graph, check in self.first_runs.items() if graph.runs and not graph.draws]

    def judge(self, check: GraphCheck) -> Judgement:
        replay, compiled = check.replay, check.function(check.graph.compiled)
        deadline = time.monotonic() + SECONDS / len(self.first_runs)
        runs: list[Any] = []
        for number in range(ENOUGH_RUNS):
            memory.dirty(check.device, number)
            try:
                runs[1:] = []
                runs.append(replay.results(compiled))
            finally:
                memory.stop_dirtying()
            if not Judge(runs[0], runs[-1:], before=replay.before).agree:
                expected = replay.results_of(check.reference())
                expected = {key: value for key, value in expected.items() if not key.aspect}
                judge = Judge(expected, runs, counts=(number, 1), before=replay.before)
                return check.judged(judge)
            if time.monotonic() > deadline:
                break
        return Judgement()
