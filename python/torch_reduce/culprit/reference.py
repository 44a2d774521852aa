"""The eager value of each buffer, from the graph as it was before Inductor's passes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_arg

from ..common import memory
from ..internals.lowered import Steps, outputs_of
from ..judging.fault import Fault
from ..judging.judge import Judge
from ..judging.references import NO_MODE, Change, Replays, with_memory_changed
from ..judging.results import Key, Results, Section
from .recording import MemoryOf, Observation, Recording, View


class Reference(Replays):
    def __init__(self, recording: Recording, seed: int) -> None:
        super().__init__()
        self.recording, self.seed = recording, seed
        self.draws = recording.lowered.draws
        self.sources: list[Any] = []
        self.expected = self.values(recording.lowered.before_passes)

    def values(self, steps: Steps, mode: Any = NO_MODE, change: Change | None = None) -> Any:
        """By node, as each was made; and by MemoryOf, as the inputs are at the end."""
        copies = {key: x.clone() for key, x in self.recording.memory_at_start().items()}
        inputs = [
            x.on(copies[x.storage]) if isinstance(x, View) else x for x in self.recording.inputs
        ]
        places = [i for i, x in enumerate(inputs) if isinstance(x, Tensor)]
        if change:
            for i, x in zip(places, with_memory_changed([inputs[i] for i in places], change, ())):
                inputs[i] = x
        memory.seed(str(inputs[places[0]].device) if places else "cpu", self.seed)
        live: dict[Any, Any] = {}
        given, made = iter(inputs), {}
        with torch.no_grad():
            for node, (op, target, args, kwargs) in steps.items():
                if op == "call_function":
                    with mode:
                        live[node] = target(*map_arg(args, live.get), **map_arg(kwargs, live.get))
                else:
                    live[node] = next(given) if op == "placeholder" else target
                if isinstance(live[node], Tensor):
                    made[node] = live[node].clone()
        return {**made, **{MemoryOf(i): inputs[i] for i in places}}

    def results_in(self, values: dict[Any, Tensor]) -> Results:
        return {Key(Section.RESULT, "", i): values[each] for i, each in enumerate(self.sources)}

    def attempt(self, mode: Any = NO_MODE, change: Change | None = None) -> Results:
        with contextlib.suppress(Exception):
            return self.results_in(self.values(self.recording.lowered.before_passes, mode, change))
        return {}

    def source_of(self, seen: Observation) -> Any:
        return self.recording.lowered.counterparts.get(seen.source, seen.source)

    def knows(self, seen: Observation) -> bool:
        expected = self.expected.get(self.source_of(seen))
        form = seen.view.shape, seen.view.dtype
        return expected is not None and (expected.shape, expected.dtype) == form

    def fault_in(self, seen: Sequence[Observation], actual: Sequence[Tensor]) -> Fault | None:
        """Its `wrong_positions` are indices of `seen`."""
        self.sources = list(map(self.source_of, seen))
        results = {Key(Section.RESULT, "", i): value for i, value in enumerate(actual)}
        return Judge(self.results_in(self.expected), [results]).judge(self).fault

    def wrong_among(self, seen: Sequence[Observation]) -> list[Observation]:
        fault = self.fault_in(seen, [each.value for each in seen])
        return [seen[position] for position in fault.wrong_positions] if fault else []

    def is_right_after_passes(self, seen: Observation) -> bool | None:
        try:
            value = self.values(self.recording.lowered.after_passes)[seen.source]
        except Exception:  # Some patterns leave nodes that only Inductor can run.
            return None
        return self.fault_in([seen], [value]) is None

    def wrong_pass(self) -> str:
        """The first that is given a graph with the right results, and leaves one without."""
        results = list(filter(self.knows, self.recording.results))

        def is_right(steps: Steps) -> bool:
            values = self.values(steps)
            outputs = dict(zip(self.recording.lowered.outputs, outputs_of(steps)))
            actual = [values[outputs.get(each.source, each.source)] for each in results]
            return self.fault_in(results, actual) is None

        for name, before, after in self.recording.lowered.passes:
            with contextlib.suppress(Exception):
                if list(before) != list(after) and not is_right(after) and is_right(before):
                    return name
        return ""
