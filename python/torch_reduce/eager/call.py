"""One call of an op, on copies of its inputs."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from ..internals.core import storage_key, tree_flatten, tree_leaves, tree_unflatten
from ..judging.judge import Circumstances, Judge, Judgement
from ..judging.references import NO_MODE, Change, Outside, Replays, with_memory_changed
from ..judging.results import Key, Results, Section, output_key
from ..judging.rounding import aten_name, tf32_ops, written_parameters
from .ops import defined_results, named_arguments

TF32_ERROR = 4e-3  # Four of its units, of an element's size plus the typical one.
SOFTMAX_BACKWARDS = ("_softmax_backward_data", "_log_softmax_backward_data")


def error_of_softmax_backward(name: str, grad: Tensor, output: Tensor) -> Tensor:
    """Where one probability is 1, a sum cancels exactly, however its operands are jittered."""
    probabilities = output.exp() if name == "_log_softmax_backward_data" else output
    return torch.finfo(torch.promote_types(grad.dtype, torch.float32)).eps * grad * probabilities


def end_of(x: Tensor) -> int:
    return int(x.storage_offset()) + sum((n - 1) * s for n, s in zip(x.shape, x.stride())) + 1


def copies_on(device: str, tensors: list[Tensor]) -> list[Tensor]:
    """With their strides, and sharing memory as they do. Of a storage, only what they span.

    Without a device, each stays on its own.
    """
    groups: dict[Any, list[Tensor]] = {}
    for x in tensors:
        groups.setdefault((storage_key(x), x.dtype) if x.numel() else id(x), []).append(x)
    copies = {}
    for group in groups.values():
        first = group[0].detach()
        start = min(int(x.storage_offset()) for x in group)
        size = max(map(end_of, group)) - start if first.numel() else 0
        flat = first.new_empty(0).set_(first.untyped_storage(), start, (size,), (1,))
        flat = flat.to(device or flat.device, copy=True)
        for x in group:
            view = flat.as_strided(x.shape, x.stride(), int(x.storage_offset()) - start)
            copies[id(x)] = view.conj() if x.is_conj() else view
    return [copies[id(x)] for x in tensors]


def are_within_tf32(reference: Results, real: Results) -> bool:
    """That spares the perturbed runs, which each such call would need."""

    def is_within(expected: Tensor, actual: Tensor) -> bool:
        if actual.dtype != torch.float32 or actual.shape != expected.shape:
            return False
        allowed = TF32_ERROR * (expected.abs() + expected.square().mean().sqrt())
        return bool((((actual - expected).abs() <= allowed) & allowed.isfinite()).all())

    return reference.keys() == real.keys() and all(is_within(reference[k], real[k]) for k in real)


class Code(str):
    __repr__ = str.__str__


class OpCall(Replays):
    """Made before the real call. Its further runs are on `device`, or else where the call is."""

    def __init__(
        self, op: Any, args: Any, kwargs: dict[str, Any], device: str, outside: Outside
    ) -> None:
        super().__init__()
        self.op, self.outside = op, outside
        self.named = named_arguments(op, args, kwargs)
        self.leaves, self.structure = tree_flatten((args, kwargs))
        self.holes = [i for i, leaf in enumerate(self.leaves) if isinstance(leaf, Tensor)]
        self.real = [self.leaves[i] for i in self.holes]
        self.subject_is_cuda = any(x.is_cuda for x in self.real)
        self.is_half = any(x.is_floating_point() and x.element_size() == 2 for x in self.real)
        # A GPU's kernels round between the steps of a formula, too.
        self.moves_inputs = self.is_half and self.subject_is_cuda
        self.gpu = next((x.device for x in self.real if x.is_cuda), None)  # It judges far quicker.
        self.device, self.inputs = device, copies_on(device, self.real)
        if device:
            place = torch.device(device)
            self.leaves = [place if isinstance(x, torch.device) else x for x in self.leaves]
        self.written = {
            position: name
            for name in self.named.keys() & written_parameters(op)
            for position, x in enumerate(self.real)
            if any(x is each for each in tree_leaves(self.named[name]))
        }

    def arguments(self, tensors: Any) -> Any:
        leaves = list(self.leaves)
        for i, x in zip(self.holes, tensors):
            leaves[i] = x
        return tree_unflatten(leaves, self.structure)

    def run(self, *tensors: Tensor) -> Any:
        args, kwargs = self.arguments(tensors)
        return self.op(*args, **kwargs)

    def source(self) -> str:
        """Of a function `f` that is `run`. Not every constant of PyTorch's can be pickled."""
        args, kwargs = self.arguments(Code(f"tensors[{i}]") for i in range(len(self.holes)))
        return (
            "from math import inf, nan\nfrom torch import device\n"
            f"def f(*tensors): return torch.ops.{self.op}(*{args!r}, **{kwargs!r})"
        )

    def results_of(self, result: Any, inputs: list[Tensor]) -> Results:
        outputs = defined_results(self.op, self.named, result)
        # A GPU rounds the partial sums for a norm's float32 weights to the dtype of its input.
        if self.is_half and self.subject_is_cuda and "norm_backward" in aten_name(self.op):
            outputs = [x.bfloat16() if x.dtype == torch.float32 else x for x in outputs]
        results = {output_key(i, len(outputs)): x for i, x in enumerate(outputs)}
        if not outputs or not self.op._schema.is_mutable:
            for position, name in self.written.items():
                results[Key(Section.RESULT, name, len(results))] = inputs[position]
        place = self.gpu or self.device
        return {key: x.detach().resolve_conj().to(place or x.device) for key, x in results.items()}

    def results(self, function: Callable[..., Any]) -> Results:
        inputs = copies_on("", self.inputs)
        return self.results_of(function(*inputs), inputs)

    def attempt(self, mode: Any = NO_MODE, change: Change | None = None) -> Results:
        inputs = copies_on("", self.inputs)
        inputs = with_memory_changed(inputs, change, ()) if change else inputs
        try:
            with mode:
                result = self.run(*inputs)
        except (RuntimeError, TypeError, ValueError, IndexError):
            return {}
        if mode is not NO_MODE and aten_name(self.op) in SOFTMAX_BACKWARDS:
            result = result + error_of_softmax_backward(aten_name(self.op), *inputs[:2]).to(result)
        return self.results_of(result, inputs)

    def judged(self, reference: Results, result: Any, tolerance: Any) -> Judgement:
        """Right after the real call."""
        real = self.results_of(result, self.real)
        may_use_tf32 = self.subject_is_cuda and aten_name(self.op) in tf32_ops()
        if may_use_tf32 and not tolerance and are_within_tf32(reference, real):
            return Judgement()
        return Judge.between(reference, [real], self.outside, tolerance=tolerance).judge(
            self, Circumstances([aten_name(self.op)], self.is_half)
        )
