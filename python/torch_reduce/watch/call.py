"""One call of compiled code, kept so that it can be run again on twins of all that it reached."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

import torch
from torch import Tensor

from ..common.tensor_files import is_bulky
from .ambient import Ambient, Streams, present_modes
from .holders import Content
from .isolation import StandIn, isolated
from .sites import Site
from .state import CannotCompare, State
from .tensors import Change, is_dense, was_overwritten
from .timeline import Past

# Below this, copying everything before each call costs too little to think about.
LEAST_BYTES_TO_BORROW = 32 << 20
LEAST_BYTES_TO_PARK = 1 << 30


@dataclass
class Run:
    """The real run, or one on twins. Tensors and memories go by the real ones' keys."""

    start: dict[int, Content]  # The entries in which twins stood.
    tensors: dict[int, Tensor]
    memories: dict[int, Tensor]
    real_ids: dict[int, int] = field(default_factory=dict)  # Of twins and other replacements.
    anchors: dict[int, Tensor] = field(default_factory=dict)
    changes: dict[int, Content] = field(default_factory=dict)
    result: Any = None
    error: Exception | None = None
    streams: Streams | None = None  # Afterwards.
    modes: dict[str, Any] = field(default_factory=dict)  # Afterwards, unless it raised.
    is_void: bool = False  # Its writes were undone. Another run gets twins to write to.


def state_of(site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> State:
    names = [*site.parameters, *(f"args[{i}]" for i in range(len(args)))]
    named = {**dict(zip(names, args)), **kwargs}
    return State({**named, site.name: site.module, f"{site.name}()": site.plain})


class Call:
    def __init__(self, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Before the real call."""
        self.site, self.args, self.kwargs = site, args, kwargs
        self.past: Past | None = None
        self.ambient = Ambient()
        with torch._C.DisableTorchFunction():
            self.state = state_of(site, args, kwargs)
            memories = self.state.memories
            self.bytes = sum(
                memory.real.nbytes for memory in memories.values() if is_dense(memory.real)
            )
            may_borrow = self.bytes >= LEAST_BYTES_TO_BORROW
            may_park = self.bytes >= LEAST_BYTES_TO_PARK
            for place, (key, memory) in enumerate(memories.items()):
                if may_borrow and (place, key) in site.history.only_read:
                    self.bytes -= memory.real.nbytes
                elif may_park and not memory.is_written and is_bulky(memory.real):
                    memory.park()
                else:
                    memory.before = memory.real.clone()
        site.history.only_read = set()
        # Code that is new may write to what earlier calls only read.
        self.may_write_anywhere = False

    def real_run(self, result: Any, error: Exception | None) -> Run:
        """After the real call."""
        state = self.state
        tensors = {key: kept.tensor for key, kept in state.tensors.items()}
        # It is a fault only if the program touches them again, which then raises.
        gone = {kept.memory for kept in state.tensors.values() if was_overwritten(kept.tensor)}
        for kept in state.tensors.values():
            if kept.memory in gone or kept.present_version() != kept.version:
                kept.memory.unpark()
        for memory in state.memories.values():
            memory.unpark_if_written()
        if any(memory.is_borrowed for memory in gone):
            raise CannotCompare("a CUDA graph has overwritten a large tensor that it could reach")
        for memory in gone:
            memory.real = memory.before.clone()
        for key, kept in state.tensors.items():
            if kept.memory in gone:
                tensors[key] = kept.alias(kept.memory.real)
        for memory in state.memories.values():
            memory.is_written |= memory.differs_from(memory.before)
        for kept in state.tensors.values():
            if kept.memory.is_borrowed and kept.present_version() != kept.version:
                raise CannotCompare("it wrote to a large tensor that earlier calls only read")
        return Run(
            {},
            tensors,
            {key: memory.real for key, memory in state.memories.items()},
            changes=state.changes({}),
            result=result,
            error=error,
            streams=Streams(),
            modes={} if error else present_modes(),
        )

    def note_writes(self, run: Run) -> None:
        """Finds memory that this run wrote and the real one did not."""
        for key, memory in self.state.memories.items():
            if not memory.is_written and memory.differs_from(run.memories[key]):
                if memory.is_borrowed:
                    raise CannotCompare("it wrote to a large tensor that earlier calls only read")
                memory.is_written, memory.before = True, memory.real.clone()
        memories = enumerate(self.state.memories.items())
        self.site.history.only_read = {
            (i, key) for i, (key, memory) in memories if not memory.is_written
        }

    def twins(self, change: Change | None) -> Run:
        run = Run({}, {}, {})
        by_memory = {}
        for key, memory in self.state.memories.items():
            memory.is_written |= memory.unpark_if_written()  # By the program, since its call.
            twin = change(memory) if change else memory.before
            is_unguarded = memory.is_borrowed and memory.parked is None
            is_shared = memory.is_written or (is_unguarded and self.may_write_anywhere)
            twin = twin.clone() if twin is memory.before and is_shared else twin
            run.memories[key] = by_memory[memory] = twin
        for key, kept in self.state.tensors.items():
            run.tensors[key], run.anchors[key] = kept.twin(by_memory[kept.memory])
            run.real_ids[id(run.tensors[key])] = key
        for key, kept in self.state.tensors.items():
            if kept.grad is not None and id(kept.grad) in run.tensors:
                run.tensors[key].grad = run.tensors[id(kept.grad)]
        return run

    @contextlib.contextmanager
    def on_twins(self, change: Change | None = None) -> Iterator[tuple[Run, Any, dict[str, Any]]]:
        """Inside, the program's objects are as before the call, but hold twins."""
        replacements: dict[int, Any] = {}

        def replace(value: Any) -> Any:
            key = id(value)
            if key in run.tensors:
                return run.tensors[key]
            if key not in replacements:
                replacements[key] = replacement(value)
                run.real_ids[id(replacements[key])] = key
            return replacements[key]

        def replacement(value: Any) -> Any:
            if id(value) in self.state.streams:
                copy = self.state.streams[id(value)]
                return StandIn(value) if copy is None else rewound(*copy)
            if not isinstance(value, tuple):
                return value
            items = list(map(replace, value))
            if all(new is old for new, old in zip(items, value)):
                return value
            is_struct = hasattr(type(value), "n_sequence_fields")
            return type(value)(items) if is_struct else tuple.__new__(type(value), items)

        with torch._C.DisableTorchFunction(), torch.inference_mode(False), torch.enable_grad():
            run = self.twins(change)
        for index in self.state.with_tensors:
            keys, values = self.state.entries[index].before
            run.start[index] = (list(map(replace, keys)), list(map(replace, values)))
        args = tuple(map(replace, self.args))
        kwargs = {name: replace(value) for name, value in self.kwargs.items()}
        holding = self.state.holding(run.start)
        with self.restoring(run), holding as run.changes, self.ambient.same_streams(), isolated():
            yield run, args, kwargs
            run.streams = Streams()

    @contextlib.contextmanager
    def restoring(self, run: Run) -> Iterator[None]:
        """Undoes a run's writes to parked memory, which is the program's own."""
        try:
            yield
        finally:
            with torch._C.DisableTorchFunction():
                for memory in self.state.memories.values():
                    if memory.unpark_if_written():
                        memory.real.copy_(memory.before)
                        memory.is_written = run.is_void = True

    def unwritten_bulk(self, run: Run) -> set[int]:
        """The storages of a run's large twins that no run has written to."""
        twins = [run.memories[key] for key, m in self.state.memories.items() if not m.is_written]
        return {twin.untyped_storage()._cdata for twin in twins if is_bulky(twin)}

    def run_into(
        self, run: Run, function: Callable[[], Any], *, is_plain: bool, for_backward: bool
    ) -> None:
        saving = contextlib.nullcontext if for_backward else self.site.history.activations.dropped
        try:
            with self.ambient.modes(is_plain=is_plain), saving():
                run.result = function()
                run.modes = present_modes()
        except Exception as error:
            run.error = error


def rewound(make: Callable[..., Any], args: tuple[Any, ...], position: Any = None) -> Any:
    iterator = make(*args)
    if position is not None:
        iterator.__setstate__(position)
    return iterator
