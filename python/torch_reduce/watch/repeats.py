"""A race can miss the few calls of a short program, so its graphs run more once it has ended."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ..capture.copies import copied
from ..capture.recorder import tensors_in
from ..common import memory
from ..common.errors import Unusable
from ..common.tensor_files import same_bytes
from .ambient import Ambient
from .call import Call
from .graphs import Graph, Mode
from .journal import Place
from .sites import Site
from .trial import Trial

if TYPE_CHECKING:
    from .watcher import Watcher

ENOUGH_RUNS = 30
MOST_BYTES = 64 << 20
SECONDS = 1


class FirstRun(NamedTuple):
    args: list[Any]
    bytes: int
    ambient: Ambient
    place: Place


class Repeats:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.kept: dict[Graph, FirstRun] = {}
        os.register_at_fork(after_in_child=self.kept.clear)

    def note(self, graph: Graph, args: Sequence[Any]) -> None:
        """Before each real run."""
        if graph.runs == ENOUGH_RUNS:
            self.kept.pop(graph, None)
        has_own_tensors = graph.runs == 0 and bool(graph.module.state_dict())
        if graph.runs or not graph.is_inductors or graph.uses_cuda_graphs or has_own_tensors:
            return
        with contextlib.suppress(Unusable, RuntimeError), torch._C.DisableTorchFunction():
            size = sum(x.untyped_storage().nbytes() for x in tensors_in(args))
            is_plain = all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in tensors_in(args))
            if is_plain and size + sum(run.bytes for run in self.kept.values()) <= MOST_BYTES:
                self.kept[graph] = FirstRun(copied(list(args)), size, Ambient(), self.watcher.place)

    def run(self) -> None:
        # Other ranks may be gone, and a graph may talk to them.
        if torch.distributed.is_available() and "RANK" in os.environ:
            return
        graphs = {
            graph: first for graph, first in self.kept.items() if graph.runs and not graph.draws
        }
        for graph, first in graphs.items():
            assert graph.compiled is not None
            site = Site(graph.module, graph.compiled, graph.compilation)
            site.has_graphs = False
            judging = self.watcher.judging(site, first.place)
            with self.watcher.taking_turn(), judging, first.ambient.modes():
                self.repeat(graph, site, first, time.monotonic() + SECONDS / len(graphs))

    def repeat(self, graph: Graph, site: Site, first: FirstRun, deadline: float) -> None:
        device = next((str(x.device) for x in tensors_in(first.args) if not x.is_cpu), "cpu")
        earlier: list[torch.Tensor] = []
        for number in range(ENOUGH_RUNS):
            if time.monotonic() > deadline:
                return
            args = tuple(copied(first.args))
            trial = Trial(
                Call(site, args, {}), first.place, self.watcher.switch, self.watcher.tolerance
            )
            trial.graphs = [graph]
            self.watcher.journal.set_status("running", first.place)
            memory.dirty(device, number)
            with self.watcher.switch.set_to(Mode.AGAIN):
                result = site.compiled(*args)
            memory.stop_dirtying()
            now = tensors_in([result, args])
            if earlier and not all(map(same_bytes, earlier, now)):
                self.watcher.journal.set_status("judging", first.place)
                judgement, _ = trial.forward(trial.call.real_run(result, None), wants_figures=False)
                if judgement.fault is not None:
                    judgement.fault.kind = "nondeterministic"
                    judgement.fault.message += f", in run {number + 2} on the same inputs"
                self.watcher.conclude(trial, first.place, judgement)
            earlier = earlier or now
