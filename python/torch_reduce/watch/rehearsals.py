"""Runs a kept call again: as plain Python in several ways, or through its compiled graphs."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Container, Iterator
from typing import Any, Callable

import torch
from torch import Tensor

from ..capture.plain import run_plainly
from ..judging.floats import widen
from ..judging.jitter import Jitter
from ..judging.rounding import LARGE_INPUT, Exact, Jittered, moved_input
from .ambient import same_streams
from .call import Call, Run
from .differences import Variant
from .effects import Changes, Effects, Key, Section
from .graphs import Graph, Mode
from .isolation import other_clocks, replaced
from .state import CannotCompare, spelled
from .tensors import Change, Memory


class Switch:
    """Tells the compiled callables and graphs inside a watched call what to do."""

    def __init__(self, around_plain: Callable[[], Any] = contextlib.nullcontext) -> None:
        self.around_plain = around_plain
        self.mode: Mode | None = None  # None between watched calls.
        self.graphs: list[Graph] = []  # Those that have run since the mode was set.
        self.record: Callable[[Graph, Any], None] = lambda _graph, _args: None

    @contextlib.contextmanager
    def set_to(self, mode: Mode) -> Iterator[list[Graph]]:
        outside = self.mode, self.graphs
        self.mode, self.graphs = mode, []
        try:
            with self.around_plain() if mode is Mode.PLAIN else contextlib.nullcontext():
                yield self.graphs
        finally:
            self.mode, self.graphs = outside


def without_new_compiles(compiled: Any) -> Any:
    return torch._dynamo.run(getattr(compiled, "_torchdynamo_orig_callable", compiled))


def collectives_so_far() -> dict[Any, int]:
    if not torch.distributed.is_available() or not torch.distributed.is_initialized():
        return {}
    counts = {}
    groups: list[Any] = list(torch.distributed.distributed_c10d._world.pg_map)
    for group in groups:
        with contextlib.suppress(RuntimeError):  # Not every backend counts.
            counts[group] = group._get_sequence_number_for_group()
    return counts


@contextlib.contextmanager
def as_if_compiling() -> Iterator[None]:
    before_2_16 = functools.partial(replaced, torch.compiler, "_is_compiling_flag", True)
    flag = getattr(torch.compiler, "_compile_session_context", before_2_16)
    with flag(), replaced(torch.compiler, "is_dynamo_compiling", lambda: True):
        yield


@contextlib.contextmanager
def modelled(mode: Any) -> Iterator[None]:
    with run_plainly(), mode:
        yield


def widen_inputs(spared: Container[Memory] = ()) -> Change:
    return lambda memory: memory.before if memory in spared else widen(memory.before)


def jitter_inputs(number: int, autocast: tuple[str, torch.dtype] | None) -> Change:
    jitter = Jitter(number)
    return lambda memory: moved_input(jitter, memory.before, autocast[1] if autocast else None)


class Rehearsals:
    """With `cotangents`, the effects of a run are the gradients that those give its inputs."""

    def __init__(self, call: Call, switch: Switch) -> None:
        self.call, self.switch = call, switch
        self.changes: Changes | None = None
        self.cotangents: dict[Key, Tensor] = {}
        self.retained: list[Key] = []  # The results whose own gradient the program keeps.
        self.graphs: list[Graph] = []  # That the last run went through.
        self.groups: list[Any] = []  # In which the call communicates.
        self.draws = False
        self.only_moves: dict[Any, bool] = {}
        self.left_out: Container[Key] = ()  # Gradients that the present run need not give.

    def first(self) -> Run:
        before = collectives_so_far()
        activations = self.call.site.history.activations
        dropped = activations.can_be_dropped
        run, _ = self.rehearse(Mode.PLAIN, keeps_hooks=True)
        # torch.func refuses the hooks that drop them.
        activations.are_needed |= dropped and run.error is not None
        if dropped and activations.are_needed:
            run, _ = self.rehearse(Mode.PLAIN, keeps_hooks=True)
        if run.is_void:
            run, _ = self.rehearse(Mode.PLAIN, keeps_hooks=True)
        self.groups = [
            group for group, count in collectives_so_far().items() if count != before.get(group)
        ]
        assert run.streams is not None
        self.draws = not same_streams(self.call.ambient.streams.torch, run.streams.torch)
        self.call.note_writes(run)
        tensors = self.call.state.tensors
        if any(run.anchors[key].grad is not None for key in tensors if not tensors[key].is_leaf):
            raise CannotCompare("it runs backward through code outside itself")
        return run

    def rehearse(
        self,
        mode: Mode,
        change: Change | None = None,
        context: Callable[[], Any] = contextlib.nullcontext,
        *,
        keeps_hooks: bool = False,
    ) -> tuple[Run, Effects]:
        """With the gradients, if there are cotangents."""
        call, site = self.call, self.call.site
        function = {Mode.PLAIN: site.plain, Mode.REAL: site.compiled}.get(mode)
        function = function or without_new_compiles(site.compiled)
        gradients: Effects = {}
        is_plain = mode is Mode.PLAIN
        # A compiler may trace the backward at any time.
        for_backward = bool(self.cotangents) or not is_plain
        with call.on_twins(change) as (run, args, kwargs), self.switch.set_to(mode) as self.graphs:
            if keeps_hooks:
                copy_hooks(call, run)
            with context():
                call.run_into(
                    run,
                    lambda: function(*args, **kwargs),
                    is_plain=is_plain,
                    for_backward=for_backward,
                )
                if self.cotangents and run.error is None:
                    run.changes.update(call.state.changes(run.start))
                    try:
                        gradients = self.gradients(run)
                    except Exception as error:
                        run.error = error
        if isinstance(run.error, (torch.cuda.OutOfMemoryError, MemoryError)):
            raise run.error
        return run, gradients

    def effects_of(self, run: Run) -> Effects:
        assert self.changes is not None
        with torch._C.DisableTorchFunction():
            return self.changes.effects_of(run)

    def wanted_gradients(self) -> dict[int, Key]:
        keys = gradient_keys(self.call) if self.cotangents else {}
        return {real: key for real, key in keys.items() if key not in self.left_out}

    def gradients(self, run: Run) -> Effects:
        effects = self.effects_of(run)
        pairs = [(effects[key], cotangent) for key, cotangent in self.cotangents.items()]
        pairs = [(output, x.to(output.dtype)) for output, x in pairs if output.requires_grad]
        keys = self.wanted_gradients()
        if not pairs or not keys:
            return {}
        outputs, cotangents = zip(*pairs)
        wanted = {key: run.anchors[real] for real, key in keys.items()}
        retained = [key for key in self.retained if effects[key].requires_grad]
        wanted.update({retained_key(key): effects[key] for key in retained})
        found = torch.autograd.grad(outputs, [*wanted.values()], cotangents, materialize_grads=True)
        return dict(zip(wanted, found))

    def effects(self, mode: Mode, *how: Any) -> Effects:
        """Empty if the run fails."""
        run, gradients = self.rehearse(mode, *how)
        if run.error is not None:
            return {}
        return gradients if self.cotangents else self.effects_of(run)

    def only_read_and_large(self) -> set[Memory]:
        state = self.call.state
        trained = {state.tensors[real].memory for real in self.wanted_gradients()}
        unwritten = {memory for memory in state.memories.values() if not memory.is_written}
        return {memory for memory in unwritten - trained if memory.before.numel() > LARGE_INPUT}

    def run_exactly(self, needed: Container[Key]) -> Effects:
        # Small gradients stay, so that the whole backward runs and shows which ops only move.
        tensors = self.call.state.tensors
        self.left_out = {
            key
            for real, key in self.wanted_gradients().items()
            if key not in needed and tensors[real].tensor.numel() > LARGE_INPUT and not self.groups
        }
        try:
            return self.widened_effects()
        except torch.cuda.OutOfMemoryError:
            if self.groups:  # The other ranks are waiting inside the call.
                raise
        finally:
            self.left_out = ()
        gc.collect()  # The error and its run hold each other.
        return {}  # The jittered runs, which are no wider than the program, then decide.

    def widened_effects(self) -> Effects:
        exact = Exact()
        self.only_moves = exact.only_moves
        large = self.only_read_and_large()
        effects = self.effects(Mode.PLAIN, widen_inputs(large), lambda: modelled(exact))
        if large and not effects:
            effects = self.effects(Mode.PLAIN, widen_inputs(), lambda: modelled(exact))
        # Each dtype draws other numbers.
        return {} if self.draws else effects or self.effects(Mode.PLAIN, widen_inputs())

    def run(self, variant: Variant, number: int = 0) -> tuple[Effects, bool]:
        if variant in (Variant.REPEAT, Variant.AS_IF_COMPILING):
            context = other_clocks if variant is Variant.REPEAT else as_if_compiling
            return self.effects(Mode.PLAIN, None, context), False
        redraws = variant is Variant.OTHER_DRAWS

        def after_seeding(context: Any) -> Any:
            if redraws:
                self.call.ambient.streams.reseed(number)
            return context

        jittered = Jittered(number, self.only_moves)
        if effects := self.effects(Mode.PLAIN, None, lambda: after_seeding(modelled(jittered))):
            return effects, redraws
        # Some code does not run under a dispatch mode.
        change = jitter_inputs(number, self.call.ambient.autocast)
        return self.effects(
            Mode.PLAIN, change, lambda: after_seeding(contextlib.nullcontext())
        ), True

    def together(self, wish: bool) -> bool:
        for group in self.groups:
            device = "cuda" if torch.distributed.get_backend(group) == "nccl" else "cpu"
            votes = torch.tensor([float(wish)], device=device)
            torch.distributed.all_reduce(votes, group=group)
            wish = bool(votes.item())
        return wish


def gradient_keys(call: Call) -> dict[int, Key]:
    return {
        real: Key(Section.GRADIENT, f"{spelled(kept.path)}.grad", "", number)
        for number, (real, kept) in enumerate(call.state.tensors.items())
        if kept.requires_grad
    }


def retained_key(result: Key) -> Key:
    return Key(Section.GRADIENT, f"{result.name}.grad", "", result.number)


def copy_hooks(call: Call, run: Run) -> None:
    """For a call that runs backward itself."""
    for key, kept in call.state.tensors.items():
        if kept.requires_grad and kept.is_leaf:
            for hook in (kept.tensor._backward_hooks or {}).values():
                run.tensors[key].register_hook(hook)
            for hook in (kept.tensor._post_accumulate_grad_hooks or {}).values():
                run.tensors[key].register_post_accumulate_grad_hook(hook)
