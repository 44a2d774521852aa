"""Follows one run of a generated module line by line, which leaves its code as it is."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor

from ..common.tensor_files import whole_storage
from ..internals.core import storage_key, tree_leaves
from ..internals.lowered import Lowered
from ..internals.triton_builds import configs_of
from .generated import Generated, Statement

GARBAGE = 0x7B


class View(NamedTuple):
    storage: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, x: Tensor) -> View:
        return cls(storage_key(x), x.dtype, (*x.shape,), x.stride(), int(x.storage_offset()))

    def on(self, memory: Tensor) -> Tensor:
        last = self.offset + sum((n - 1) * step for n, step in zip(self.shape, self.stride))
        # Generated code does not check that a view stays within its buffer.
        if (beyond := (last + 1) * self.dtype.itemsize - memory.numel()) > 0:
            memory = torch.cat([memory, memory.new_full((beyond,), GARBAGE)])
        return memory.view(self.dtype).as_strided(self.shape, self.stride, self.offset)


class Version(NamedTuple):
    """What a storage held."""

    memory: Tensor
    writer: int | None  # The launch. None for an input, and for what nothing has written yet.


@dataclass
class Launched:
    statement: Statement
    variables: dict[str, Any]  # A View for each tensor.
    # For each storage, all its versions up to the launch.
    before: dict[int, list[Version]]
    unwritten: set[int]  # The storages of its new buffers.
    # Each tensor that can be named after the launch, by the expression for it.
    holders: dict[str, View] = field(default_factory=dict)
    config: str = ""  # The one that its autotuner took, if it had a choice.


class Observation(NamedTuple):
    name: str
    source: Any  # What it should equal: a node of the graph, or the memory of an input.
    view: View
    version: Version

    @property
    def value(self) -> Tensor:
        return self.view.on(self.version.memory)


class MemoryOf(NamedTuple):
    position: int


def is_plain(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and not value.is_meta


def bytes_of(tensor: Tensor) -> Tensor:
    return whole_storage(tensor).view(torch.uint8)


class Recording:
    def __init__(self, lowered: Lowered, on_launch: Callable[[Recording, bool], None]) -> None:
        """`on_launch` is called before each with True, and after it with False."""
        self.lowered, self.on_launch = lowered, on_launch
        self.generated = Generated(lowered.code)
        self.launches: list[Launched] = []
        self.observations: dict[str, list[Observation]] = {}
        self.results: list[Observation] = []
        self.versions: dict[int, list[Version]] = {}
        self.live: dict[int, Tensor] = {}  # Held, so that no key is used twice.
        self.given: set[int] = set()
        self.inputs: list[Any] = []
        self.configs: dict[str, list[str]] = {}  # By kernel, before its autotuner chose.
        self.line = 0
        self.running: Statement | None = None

    def run(self, call: Callable[[list[Any]], Sequence[Any]], args: list[Any]) -> Sequence[Any]:
        self.inputs = [self.see(x) for x in args]
        self.given = set(self.versions)
        tracer = sys.gettrace()
        sys.settrace(self.trace)
        try:
            outputs = call(args)
        finally:
            sys.settrace(tracer)
        for position, (output, node) in enumerate(zip(outputs, self.lowered.outputs)):
            if is_plain(output) and node is not None:
                self.results.append(self.observed(f"output {position}", node, self.see(output)))
        for position, view in enumerate(self.inputs):
            if isinstance(view, View):
                self.results.append(self.observed(f"input {position}", MemoryOf(position), view))
        return outputs

    def see(self, value: Any) -> Any:
        if not is_plain(value):
            return value
        view = View.of(value)
        if view.storage not in self.versions:
            self.live[view.storage] = bytes_of(value)
            self.versions[view.storage] = [Version(bytes_of(value).clone(), None)]
        return view

    def observed(self, name: str, source: Any, view: View) -> Observation:
        return Observation(name, source, view, self.versions[view.storage][-1])

    def trace(self, frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_globals is not vars(self.lowered.module):
            return None
        line = self.generated.starts.get(frame.f_lineno, 0)
        if event == "exception":
            self.running = None
        elif event == "return" or (event == "line" and line != self.line):
            if self.running:
                self.end(self.running, frame)
            self.line = line
            self.running = self.generated.launches.get(line) if event == "line" else None
            if self.running:
                self.begin(self.running, frame)
        return self.trace

    def is_new(self, name: str) -> bool:
        """Whether it is a buffer that the next launch to name it has to write."""
        buffer = self.lowered.buffers.get(name)
        return name not in self.observations and buffer is not None and buffer.is_computed

    def begin(self, statement: Statement, frame: FrameType) -> None:
        constants = {name: x for name, x in frame.f_globals.items() if isinstance(x, Tensor)}
        scope = {**constants, **frame.f_locals}
        variables = {name: self.see(scope[name]) for name in statement.reads if name in scope}
        views = {name: view for name, view in variables.items() if isinstance(view, View)}
        self.given |= {view.storage for name, view in views.items() if name in constants}
        unwritten = set()
        for name, view in views.items():
            versions, memory = self.versions[view.storage], self.live[view.storage]
            if not torch.equal(memory, versions[-1].memory):  # As a workspace is zeroed.
                versions.append(Version(memory.clone(), versions[-1].writer))
            if self.is_new(name) and len(versions) == 1 and view.storage not in self.given:
                unwritten.add(view.storage)
        before = {view.storage: [*self.versions[view.storage]] for view in views.values()}
        self.configs.setdefault(statement.kernel, configs_of(frame.f_globals.get(statement.kernel)))
        self.launches.append(Launched(statement, variables, before, unwritten, views))
        self.on_launch(self, True)

    def end(self, statement: Statement, frame: FrameType) -> None:
        number, launch = len(self.launches) - 1, self.launches[-1]
        choices = self.configs[statement.kernel]
        for config in configs_of(frame.f_globals.get(statement.kernel)):
            launch.config = config if len(choices) > 1 and config in choices else ""
        for name in statement.defines:
            value = frame.f_locals[name]
            for index, leaf in enumerate(tree_leaves(value)):
                if is_plain(leaf):
                    launch.holders[name if leaf is value else f"{name}[{index}]"] = self.see(leaf)
        buffers = self.lowered.buffers
        for name, view in launch.holders.items():
            versions, memory = self.versions[view.storage], self.live[view.storage]
            is_made = view.storage not in launch.before
            if versions[-1].writer != number and (
                self.is_new(name) or is_made or not torch.equal(memory, versions[-1].memory)
            ):
                versions.append(Version(memory.clone(), number))
        for name, view in launch.holders.items():
            seen = self.observations.setdefault(name, [])
            node = buffers[name].node if name in buffers else None
            if node is not None and (not seen or self.versions[view.storage][-1].writer == number):
                seen.append(self.observed(name, node, view))
        self.on_launch(self, False)

    def is_in_place(self, number: int) -> bool:
        """Whether it writes to the memory of an input, which it may then read as well."""
        launch = self.launches[number]
        views = [view for view in launch.variables.values() if isinstance(view, View)]
        shared = {x.storage for x in views if sum(y.storage == x.storage for y in views) > 1}
        # A buffer that is merely reused has one name in the launch, and was never given.
        suspects = shared | (self.given & launch.before.keys())
        return any(x.writer == number for storage in suspects for x in self.versions[storage])

    def memory_at_start(self) -> dict[int, Tensor]:
        return {storage: self.versions[storage][0].memory for storage in self.given}
