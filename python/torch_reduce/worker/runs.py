"""What a call leaves behind: its outputs, the memory of its inputs, and its gradients."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor

from . import memory
from .tensor_files import same_bytes, whole_storage, write_tensor

MOST_KEPT_RUNS = 4


@dataclass
class Run:
    outputs: list[Tensor]
    layouts: list[dict[str, list[int]]]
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
        twin = next((kept for kept in self.kept if kept.equals(run)), None)
        if twin is not None:
            twin.count += 1
            return
        self.kept.append(run)
        if len(self.kept) > MOST_KEPT_RUNS:
            self.kept[-2:] = sorted(self.kept[-2:], key=self.kept[0].distance, reverse=True)
            dropped = self.kept.pop()
            min(self.kept, key=dropped.distance).count += dropped.count


def shares_memory(first: Tensor, second: Tensor) -> bool:
    return first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()


class Runner:
    def __init__(self, make_inputs: Callable[..., list[Tensor]], request: dict[str, Any]) -> None:
        self.seed = request["seed"]
        self.wants_gradients = request["target"]["gradients"]
        self.device = request["device"]
        self.reference_device = request["target"]["reference_device"]
        self.define_inputs = make_inputs
        self.stage = "run"
        self.pristine = [whole_storage(x) for x in self.make_inputs(is_reference=False)]

    def make_inputs(self, *, is_reference: bool) -> list[Tensor]:
        if not self.reference_device:
            return self.define_inputs()
        return self.define_inputs(self.reference_device if is_reference else self.device)

    def run(self, function: Callable[..., Any], number: int, *, is_reference: bool) -> Run:
        inputs = self.make_inputs(is_reference=is_reference)
        memory.dirty(self.device, number)
        try:
            return self.call(function, inputs)
        finally:
            memory.stop_dirtying()

    def run_in_fp64(self, function: Callable[..., Any]) -> Run:
        inputs = [
            x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x
            for x in self.make_inputs(is_reference=True)
        ]
        return self.call(function, inputs)

    def call(self, function: Callable[..., Any], inputs: list[Tensor]) -> Run:
        self.stage = "run"
        leaves = [x for x in inputs if x.requires_grad]
        memory.seed(self.device, self.seed)
        result = function(*inputs)
        outputs = [result] if isinstance(result, Tensor) else list(result or ())
        layouts = [
            {
                "strides": list(output.stride()),
                "aliased_inputs": [i for i, x in enumerate(inputs) if shares_memory(output, x)],
            }
            for output in outputs
        ]
        # Copies, since CUDA graphs use the same memory for the next run.
        results = [output.detach().clone() for output in outputs]
        gradients = self.gradients(outputs, leaves) if self.wants_gradients else []
        storages = [whole_storage(x) for x in inputs]
        changed = {
            i: after
            for i, (before, after) in enumerate(zip(self.pristine, storages))
            if not same_bytes(before, after)
        }
        if self.device.startswith("cuda"):
            torch.cuda.synchronize(self.device)
        return Run(results, layouts, changed, gradients)

    def gradients(self, outputs: list[Tensor], leaves: list[Tensor]) -> list[Tensor]:
        roots = [output for output in outputs if output.requires_grad]
        if not roots or not leaves:
            return []
        self.stage = "backward"
        memory.seed(self.device, self.seed)
        weights = [torch.randn(root.shape).to(root) for root in roots]
        found = torch.autograd.grad(roots, leaves, weights, materialize_grads=True)
        return [gradient.clone() for gradient in found]

    def write(
        self, reference: Runs, subject: Runs, exact: list[Run], folder: Path
    ) -> dict[str, Any]:
        """Writes the tensors as files, and returns their description."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        changed = {i for run in reference.kept + subject.kept for i in run.changed_inputs}

        def describe(run: Run) -> dict[str, Any]:
            return {
                "count": run.count,
                "layouts": run.layouts,
                "outputs": [write_tensor(output, folder) for output in run.outputs],
                "gradients": [write_tensor(gradient, folder) for gradient in run.gradients],
                "inputs": [
                    write_tensor(run.changed_inputs.get(i, before), folder)
                    if i in changed
                    else None
                    for i, before in enumerate(self.pristine)
                ],
            }

        return {
            "reference": [describe(run) for run in reference.kept],
            "subject": [describe(run) for run in subject.kept],
            "exact": [describe(run) for run in exact],
        }
