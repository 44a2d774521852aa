"""What a call leaves behind: its outputs, the memory of its inputs, and its gradients."""

from __future__ import annotations

import time
from collections.abc import Container
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Callable

import torch
from torch import Tensor

from ..capture.plain import run_plainly
from ..common import memory
from ..common.errors import RaisedAt, cause_of
from ..common.tensor_files import fingerprint, is_bulky, same_bytes, whole_storage
from ..internals.core import storage_key
from ..judging.floats import widen
from ..judging.references import NO_MODE, Change, with_memory_changed
from ..judging.results import aspects_of
from ..judging.rounding import LARGE_INPUT, Exact
from .check_request import CheckRequest
from .draws import MOST_BYTES, RememberedDraws

MOST_KEPT_RUNS = 4
TIMED_CALLS = 5


@dataclass
class Run:
    outputs: list[Tensor]
    aspects: list[dict[str, Any]]  # Of each output.
    changed_inputs: dict[int, Tensor]
    gradients: list[Tensor]
    count: int = 1

    def tensors(self) -> list[Tensor]:
        return [*self.outputs, *self.changed_inputs.values(), *self.gradients]

    def equals(self, other: Run) -> bool:
        ours, theirs = self.tensors(), other.tensors()
        return len(ours) == len(theirs) and all(map(same_bytes, ours, theirs))

    def distance(self, other: Run) -> float:
        gaps = [
            (a.to(torch.cdouble) - b.to(torch.cdouble)).abs().nan_to_num().max().item()
            for a, b in zip(self.tensors(), other.tensors())
            if a.shape == b.shape and a.numel()
        ]
        return max(gaps, default=0.0)


class Runs:
    """The distinct results among many runs: the first few, and the furthest from the first."""

    def __init__(self) -> None:
        self.kept: list[Run] = []

    def add(self, run: Run) -> None:
        same = next((kept for kept in self.kept if kept.equals(run)), None)
        if same is not None:
            same.count += 1
            return
        self.kept.append(run)
        if len(self.kept) > MOST_KEPT_RUNS:
            self.kept[-2:] = sorted(self.kept[-2:], key=self.kept[0].distance, reverse=True)
            dropped = self.kept.pop()
            min(self.kept, key=dropped.distance).count += dropped.count


class Runner:
    def __init__(self, candidate: ModuleType, request: CheckRequest) -> None:
        self.seed = request["seed"]
        self.wants_gradients = request["target"]["gradients"]
        self.device = request["device"]
        self.reference_device = request["target"]["reference_device"]
        self.define_inputs: Callable[..., list[Tensor]] = candidate.make_inputs
        self.steps = candidate.steps if request["has_steps"] else None
        self.accumulates = request["accumulates"]
        self.has_kept_calls = request["has_kept_calls"]
        self.stage: RaisedAt = "run"
        self.draws = RememberedDraws()
        self.weights: list[Tensor] = []  # Of the roots, in a backward pass.
        self.state_after_weights = torch.get_rng_state()
        inputs = self.make_inputs(is_reference=False)
        storages = [whole_storage(x) for x in inputs]
        self.elements = [x.numel() for x in storages]
        self.fingerprints = {i: fingerprint(x) for i, x in enumerate(storages) if is_bulky(x)}
        self.copies = {i: x for i, x in enumerate(storages) if i not in self.fingerprints}
        self.leaves = [i for i, x in enumerate(inputs) if x.requires_grad]
        # The reference's outputs that require grad, by position, with their shapes and dtypes.
        self.roots: dict[int, tuple[torch.Size, torch.dtype]] | None = None

    def make_inputs(self, *, is_reference: bool) -> list[Tensor]:
        with self.draws.repeating():
            if not self.reference_device:
                return self.define_inputs()
            return self.define_inputs(self.reference_device if is_reference else self.device)

    def pristine(self, i: int) -> Tensor:
        """The memory of an input before any call."""
        if i not in self.copies:
            self.copies[i] = whole_storage(self.make_inputs(is_reference=False)[i]).clone()
        return self.copies[i]

    def is_pristine(self, i: int, storage: Tensor) -> bool:
        if i in self.fingerprints:
            return fingerprint(storage) == self.fingerprints[i]
        return same_bytes(self.copies[i], storage)

    def without_activations(self) -> Any:
        """For a plain run that no backward follows."""
        if not self.leaves or self.wants_gradients or self.steps or self.has_kept_calls:
            return NO_MODE
        return torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: torch.empty(0))

    def run(self, function: Callable[..., Any], number: int, *, is_reference: bool) -> Run:
        inputs = self.make_inputs(is_reference=is_reference)
        memory.dirty(self.device, number)
        try:
            with self.without_activations() if is_reference else NO_MODE:
                return self.call(function, inputs)
        finally:
            memory.stop_dirtying()

    def seconds_of(self, function: Callable[..., Any], *, is_reference: bool) -> float:
        """The quickest of a few calls, without a backward pass."""
        inputs, times = self.make_inputs(is_reference=is_reference), []
        for _ in range(TIMED_CALLS):
            start = time.perf_counter()
            function(*inputs)
            if self.device.startswith("cuda"):
                torch.cuda.synchronize(self.device)
            times.append(time.perf_counter() - start)
        return min(times)

    def run_under(
        self,
        function: Callable[..., Any],
        mode: Any,
        change: Change | None = None,
        written: Container[int] = (),
    ) -> Run | None:
        """None if the program does not run that way."""
        large = {i for i, count in enumerate(self.elements) if count > LARGE_INPUT}
        kept = {i for i in large if i not in written and i not in self.leaves}
        kept = kept if change and change.spares_large else set()
        try:
            inputs = self.make_inputs(is_reference=True)
            inputs = with_memory_changed(inputs, change, kept) if change else inputs
            with run_plainly() if self.has_kept_calls else self.without_activations():
                return self.call(function, inputs, mode)
        except Exception as error:
            # Without this run, rounding would pass for a fault.
            if cause_of(error) and (change is None or change.function is not widen):
                raise
            return None

    def run_wide(self, function: Callable[..., Any], written: Container[int] = ()) -> Run | None:
        """None if an op has no kernel for fp64."""
        return self.run_under(function, Exact(), Change(widen, spares_large=True), written)

    def call(self, function: Callable[..., Any], inputs: list[Tensor], mode: Any = NO_MODE) -> Run:
        self.stage = "run"
        memory.seed(self.device, self.seed)
        with mode:
            result = self.steps(function, *inputs) if self.steps else function(*inputs)
        outputs = [result] if isinstance(result, Tensor) else list(result or ())
        sharers = {storage_key(x): f"input {i}" for i, x in reversed(list(enumerate(inputs)))}
        aspects = [aspects_of(output, sharers) for output in outputs]
        # Copies, since CUDA graphs use the same memory for the next run.
        results = [output.detach().clone() for output in outputs]
        leaves = [inputs[i] for i in self.leaves if self.wants_gradients]
        gradients = self.gradients(outputs, leaves, mode)
        storages = [whole_storage(x) for x in inputs]
        changed = {i: x for i, x in enumerate(storages) if not self.is_pristine(i, x)}
        if self.device.startswith("cuda"):
            torch.cuda.synchronize(self.device)
        return Run(results, aspects, changed, gradients)

    def gradients(self, outputs: list[Tensor], leaves: list[Tensor], mode: Any) -> list[Tensor]:
        forms = {i: (y.shape, y.dtype) for i, y in enumerate(outputs) if y.requires_grad}
        self.roots = forms if self.roots is None else self.roots
        # An output that has lost its gradient or its shape is a fault of its own.
        is_alike = all(i in forms and forms[i][0] == shape for i, (shape, _) in self.roots.items())
        if not self.roots or not leaves or not is_alike:
            return []
        self.stage = "backward"
        roots = [outputs[i] for i in self.roots]
        weights = self.weights_for(roots, list(self.roots.values()))
        with mode:
            if self.accumulates:
                torch.autograd.backward(roots, weights)
                found = [torch.zeros_like(x) if x.grad is None else x.grad for x in leaves]
            else:
                found = [*torch.autograd.grad(roots, leaves, weights, materialize_grads=True)]
        return [gradient.clone() for gradient in found]

    def weights_for(
        self, roots: list[Tensor], forms: list[tuple[torch.Size, torch.dtype]]
    ) -> list[Tensor]:
        """The stream is left as the reproducer's draw leaves it."""
        memory.seed(self.device, self.seed)
        if weights := self.weights:
            torch.set_rng_state(self.state_after_weights)
        else:
            # Through the reference's dtype, so that a run in fp64 gets the same numbers.
            weights = [
                torch.randn(shape).to(dtype).to(root.device)
                for root, (shape, dtype) in zip(roots, forms)
            ]
            self.state_after_weights = torch.get_rng_state()
            self.weights = weights if sum(x.nbytes for x in weights) <= MOST_BYTES else []
        return [x.to(root, copy=bool(self.weights)) for x, root in zip(weights, roots)]
