"""Runs a function again on clones of a snapshot, and lays out what each run has left behind."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Callable, NoReturn

import torch
from torch import Tensor

from ..capture.plain import run_plainly
from ..common.errors import cause_of
from ..internals.core import storage_key, tree_leaves
from ..judging.floats import floats_of, widen
from ..judging.references import NO_MODE, Change, Replays, Sample
from ..judging.results import (
    Key,
    Results,
    Section,
    aspects_of,
    comparable,
    gradient_key,
    is_dense,
    output_key,
    with_aspects,
)
from ..judging.rounding import LARGE_INPUT
from .global_state import GlobalState, present_modes, same_streams, torch_streams
from .snapshot import Clones, Memories, Snapshot, Usage, layout_of, version_of, was_overwritten

Function = Callable[[list[Tensor]], Any]
# Lays out a function's result. It is told the names of the inputs, by their storages.
Layout = Callable[[Any, Mapping[int, str]], Results]


def graph_outputs(result: Any, sharers: Mapping[int, str]) -> Results:
    outputs = tree_leaves(result)
    results: Results = {Key(Section.RESULT, "the outputs", 0, "count"): len(outputs)}
    for position, output in enumerate(outputs):
        key = output_key(position, len(outputs))
        if isinstance(output, Tensor):
            results |= with_aspects(key, output, aspects_of(output, sharers))
        else:
            results[key] = comparable(output) if isinstance(output, (int, float)) else None
    return results


def random_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """A subclass that wraps floats takes a gradient of its own type."""
    if is_dense(tensor) and tensor.is_cuda:  # A draw on the CPU would outlast the rest of a check.
        seed = int(torch.randint(1 << 62, (), generator=generator, device="cpu"))
        generator = torch.Generator(tensor.device).manual_seed(seed)
    if is_dense(tensor) or not floats_of(tensor):
        return torch.randn(tensor.shape, generator=generator, device=generator.device).to(tensor)
    copy = tensor.detach().clone()
    for floats in floats_of(copy):
        floats.copy_(random_like(floats, generator))
    return copy


def collectives_so_far() -> dict[Any, int]:
    if not torch.distributed.is_available() or not torch.distributed.is_initialized():
        return {}
    counts = {}
    groups: list[Any] = list(torch.distributed.distributed_c10d._world.pg_map)
    for group in groups:
        with contextlib.suppress(RuntimeError):  # Not every backend counts.
            counts[group] = group._get_sequence_number_for_group() if group.size() > 1 else 0
    return counts


@dataclass
class Run:
    """The real one, or one on clones."""

    result: Any
    inputs: list[Tensor]
    memories: Memories
    modes: dict[str, Any]  # Afterwards.
    streams: list[Tensor]  # Afterwards.
    anchors: list[Tensor] | None = None
    is_copy: bool = False  # Its outputs have lost their layouts.


class Replay(Replays):
    """With `cotangents`, the results of a run are the gradients that those give its inputs."""

    def __init__(
        self, snapshot: Snapshot, usage: Usage, eager: Function, layout: Layout = graph_outputs
    ) -> None:
        super().__init__()
        self.snapshot, self.usage, self.eager, self.layout = snapshot, usage, eager, layout
        self.global_state = GlobalState()
        self.autocast = self.global_state.autocast[1] if self.global_state.autocast else None
        self.only_moves = usage.only_moves
        self.rebound: set[int] = set()  # Inputs that some run gave another layout or other memory.
        self.cotangents: dict[Key, Tensor] = {}
        self.second_cotangents: dict[Key, Tensor] = {}  # For the gradients, in a double backward.
        self.left_out: set[Key] = set()  # Gradients that are not wanted.
        self.groups: list[Any] = []  # In which the function communicates.
        self.seed: int | None = None  # In the place of the streams as the call found them.
        self.redraws = False  # Each sample has another seed.
        self.retains_graphs = False

    def first(self, function: Function) -> Run:
        """A function's first run here, which shows what it does. It raises what that raises."""
        collectives = collectives_so_far()
        while True:
            clones = self.snapshot.clones()
            versions = list(map(version_of, clones.tensors))
            dropped = not self.usage.needs_activations
            try:
                run = self.call(function, clones, drops_activations=dropped)
            except Exception as error:
                self.snapshot.note_first_replay(clones, versions)
                if not dropped or cause_of(error):
                    raise
                self.usage.needs_activations = True  # torch.func refuses the hooks that drop them.
                continue
            stands = self.snapshot.note_first_replay(clones, versions)
            if stands and dropped != self.usage.needs_activations:
                break
        self.groups = [
            g for g, count in collectives_so_far().items() if count != collectives.get(g)
        ]
        self.draws |= not same_streams(self.global_state.streams.torch, run.streams)
        self.note_rebinding(run)
        return run

    def note_rebinding(self, run: Run) -> None:
        for position, (each, tensor) in enumerate(zip(self.snapshot.inputs, run.inputs)):
            if each.layout is not None:
                memory = storage_key(run.memories[each.memories[0]])
                if layout_of(tensor) != (memory, *each.layout[1:]):
                    self.rebound.add(position)

    def miss_activation(self, _packed: object) -> NoReturn:
        self.usage.needs_activations = True
        raise RuntimeError("a saved tensor was dropped")

    def call(
        self, function: Function, clones: Clones, mode: Any = NO_MODE, *, drops_activations: bool
    ) -> Run:
        """The real call holds its own activations while its forward is judged."""
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda _: None, self.miss_activation)
        drops = drops_activations and self.global_state.grad_enabled
        with self.global_state.same_streams(self.seed), self.global_state.modes():
            with hooks if drops else NO_MODE, mode:
                result = function(list(clones.tensors))
            after = present_modes(), torch_streams()
        return Run(result, clones.tensors, clones.memories, *after, clones.anchors)

    def results_of(self, run: Run) -> Results:
        inputs = self.snapshot.inputs
        sharers = {
            storage_key(run.memories[memory]): f"that of {inputs[memory.key.position].name}"
            for memory in self.snapshot.memories
            if memory.bytes
        }
        results = self.layout(run.result, sharers)
        for memory, flat in run.memories.items():
            is_rebound = not self.rebound.isdisjoint(memory.positions)
            if not memory.is_borrowed and not is_rebound and not was_overwritten(flat):
                results[memory.key] = flat
        for position in self.rebound:
            key, tensor = Key(Section.RESULT, inputs[position].name, position), run.inputs[position]
            results |= with_aspects(key, tensor, aspects_of(tensor, None))
        return results | {Key(Section.STATE, name): x for name, x in run.modes.items()}

    def before(self, key: Key) -> Tensor | None:
        return self.snapshot.by_key[key].before if key in self.snapshot.by_key else None

    def roots_of(self, run: Run) -> dict[Key, Tensor]:
        """Where a backward pass can enter: the outputs, and the inputs that were written."""
        named = [Key(Section.MEMORY, x.name, i) for i, x in enumerate(self.snapshot.inputs)]
        roots = {**self.layout(run.result, {}), **dict(zip(named, run.inputs))}
        return {key: x for key, x in roots.items() if isinstance(x, Tensor) and x.requires_grad}

    def gradient_keys(self) -> dict[int, Key]:
        inputs = enumerate(self.snapshot.inputs)
        keys = {i: gradient_key(i, each.name) for i, each in inputs if each.requires_grad}
        return {i: key for i, key in keys.items() if key not in self.left_out}

    def gradients_of(self, run: Run, mode: Any = NO_MODE) -> Results:
        assert run.anchors is not None
        wanted = {key: run.anchors[i] for i, key in self.gradient_keys().items()}

        def backward(pairs: list[tuple[Tensor, Tensor]], *, goes_on: bool) -> Results:
            pairs = [(root, x.to(root.dtype)) for root, x in pairs if root.requires_grad]
            if not pairs or not wanted:
                return {key: torch.zeros_like(leaf) for key, leaf in wanted.items()}
            roots, weights = zip(*pairs)
            with self.global_state.same_streams(later=run.streams) if self.draws else NO_MODE, mode:
                found = torch.autograd.grad(
                    roots,
                    [*wanted.values()],
                    weights,
                    retain_graph=goes_on or self.retains_graphs,
                    create_graph=goes_on,
                    materialize_grads=True,
                )
            return dict(zip(wanted, found))

        roots = self.roots_of(run)
        pairs = [(roots[key], x) for key, x in self.cotangents.items() if key in roots]
        gradients = backward(pairs, goes_on=bool(self.second_cotangents))
        if not self.second_cotangents:
            return gradients
        more = [(gradients[key], x) for key, x in self.second_cotangents.items() if key in wanted]
        return backward(pairs + more, goes_on=False)

    def results(
        self, function: Function, mode: Any = NO_MODE, change: Change | None = None
    ) -> Results:
        """It raises what the function raises."""
        trained = self.gradient_keys() if self.cotangents else {}
        # A compiler may save tensors for a backward that it traces at any time.
        drops = function is self.eager and not self.cotangents and not self.usage.needs_activations
        run = self.call(
            function, self.snapshot.clones(change, trained), mode, drops_activations=drops
        )
        if not self.cotangents:
            return self.results_of(run)
        return self.gradients_of(run, mode)

    def attempt(self, mode: Any = NO_MODE, change: Change | None = None) -> Results:
        try:
            with NO_MODE if mode is NO_MODE else run_plainly():
                return self.results(self.eager, mode, change)
        except Exception as error:
            # Without the jittered runs, rounding would pass for a fault. The other ranks wait.
            is_optional = change is not None and change.function is widen and not self.groups
            if cause_of(error) == "out_of_memory" and not is_optional:
                raise
        gc.collect()  # The error and its run hold each other.
        return {}

    @contextlib.contextmanager
    def forward_only(self) -> Iterator[None]:
        cotangents, self.cotangents = self.cotangents, {}
        try:
            yield
        finally:
            self.cotangents = cotangents

    @contextlib.contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        self.seed = seed
        try:
            yield
        finally:
            self.seed = None

    def exact(self, needed: Container[Key]) -> Results:
        # Small gradients stay, so that the whole backward runs and shows which ops only move.
        inputs, left_out = self.snapshot.inputs, self.left_out
        large = {key for i, key in self.gradient_keys().items() if inputs[i].elements > LARGE_INPUT}
        may_leave_out = not self.groups and not self.second_cotangents
        self.left_out = left_out | {key for key in large if key not in needed and may_leave_out}
        try:
            return super().exact(needed)
        finally:
            self.left_out = left_out
            self.usage.only_moves = self.only_moves

    def sample(self, number: int) -> Sample:
        if not self.redraws:
            return super().sample(number)
        with self.seeded(number):
            return Sample(super().sample(number).results, is_rough=True)

    def together(self, wish: bool) -> bool:
        for group in self.groups:
            device = "cuda" if torch.distributed.get_backend(group) == "nccl" else "cpu"
            votes = torch.tensor([float(wish)], device=device)
            torch.distributed.all_reduce(votes, group=group)
            wish = bool(votes.item())
        return wish
