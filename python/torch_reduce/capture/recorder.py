"""Writes down the outermost ATen calls that Python code makes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from ..common.errors import Unusable
from ..common.tensor_files import dtype_name
from .encoding import Inspector, describe_op, encode
from .regions import call_inlined

MOST_OPS = 200_000  # As in graph/limits.h.
OWN_DTYPE = ("aten::randint", "aten::full", "aten::tril_indices", "aten::triu_indices")
Origin = Callable[[], "tuple[str, str, int]"]  # The module, file and line of the present call.


def tensors_in(value: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def present_autocast() -> tuple[str, torch.dtype] | None:
    if torch.is_autocast_enabled():
        return "cuda", torch.get_autocast_gpu_dtype()
    if torch.is_autocast_cpu_enabled():
        return "cpu", torch.get_autocast_cpu_dtype()
    return None


class AutocastMode(TorchFunctionMode):
    """Holds autocast back until a call is recorded, so that its casts are not."""

    def __init__(self) -> None:
        super().__init__()
        self.held: tuple[str, torch.dtype] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if isinstance(func, torch._ops.HigherOrderOperator):
            with self:
                return call_inlined(func, args, kwargs or {})
        if "autocast" in name:
            return func(*args, **(kwargs or {}))
        self.held = present_autocast()
        try:
            with torch._C._DisableAutocast():
                return func(*args, **(kwargs or {}))
        finally:
            self.held = None


class Recorder(TorchDispatchMode):
    """A tensor that no recorded call made becomes an input."""

    def __init__(self, store: Path) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.origin: Origin = lambda: ("", "", 0)
        # Numbers that the present call may get, with the size expressions that they came from.
        self.symbols: list[tuple[float, Any]] = []
        self.inspector = Inspector(store)
        self.autocast = AutocastMode()
        self.values: dict[int, tuple[int, Tensor]] = {}
        self.by_layout: dict[str, int] = {}
        self.labels: dict[int, tuple[str, str]] = {}
        self.ops: dict[Any, tuple[int, dict[str, Any]]] = {}
        self.calls: list[dict[str, Any]] = []
        self.inputs: list[dict[str, Any]] = []
        self.written: set[int] = set()
        self.count = 0

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        # Above the mode, autograd would take composite ops such as `linear` apart.
        with torch._C._AutoDispatchBelowADInplaceOrView(), self.autocast, self:
            yield

    def label(self, tensor: Tensor, role: str, name: str) -> None:
        self.labels[tensor._cdata] = (role, name)

    def label_weights(self, module: torch.nn.Module) -> None:
        for name, weight in (*module.named_parameters(), *module.named_buffers()):
            self.label(weight, "weight", name)

    def layout_of(self, tensor: Tensor) -> str:
        described = {**self.inspector.type_of(tensor), "requires_grad": None}
        return str((described, tensor.is_conj(), tensor.is_neg()))

    def define(self, tensor: Tensor) -> int:
        self.count += 1
        self.values[tensor._cdata] = (self.count, tensor)
        self.by_layout[self.layout_of(tensor)] = self.count
        return self.count

    def value_of(self, tensor: Tensor) -> int:
        if tensor._cdata in self.values:
            return self.values[tensor._cdata][0]
        # `.data` and autograd.Function make twins of a tensor without any call.
        if tensor._cdata not in self.labels and self.layout_of(tensor) in self.by_layout:
            return self.by_layout[self.layout_of(tensor)]
        role, name = self.labels.get(tensor._cdata, ("weight", "constant"))
        with _disable_current_modes():
            self.inputs.append(self.inspector.record(self.define(tensor), tensor, role, name))
        return self.count

    def with_symbols(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self.with_symbols(item) for item in argument]
        for number, expression in self.symbols:
            if type(argument) in (int, float) and argument == number:
                return expression
        return argument

    def arguments_of(self, op: dict[str, Any], args: Any, kwargs: dict[str, Any]) -> list[Any]:
        given = {**dict(zip((parameter["name"] for parameter in op["parameters"]), args)), **kwargs}
        # The program runs under the usual default dtype.
        if not tensors_in(given) and any(isinstance(a, (list, float)) for a in args):
            wants_float = op["name"] not in OWN_DTYPE
            if wants_float and torch.get_default_dtype() != torch.float32:
                given.setdefault("dtype", torch.get_default_dtype())
        arguments = []
        for parameter in op["parameters"]:
            name = parameter["name"]
            if name not in given or (name in ("layout", "pin_memory") and "default" in parameter):
                arguments.append(parameter.get("default"))
                continue
            argument = encode(given[name], self.value_of)
            arguments.append(argument if "dim" in name else self.with_symbols(argument))
            if parameter["written"] and torch.is_grad_enabled():
                written = tensors_in(given[name])
                self.written.update(self.inspector.type_of(x)["storage"] for x in written)
        return arguments

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        schema = func._schema
        # What is left out, such as `item`, only steers the model; its effect is in later calls.
        if func is torch.ops.aten.lift_fresh.default or not (
            schema.is_mutable or any("Tensor" in str(result.type) for result in schema.returns)
        ):
            return func(*args, **kwargs)
        if len(self.calls) >= MOST_OPS:
            raise Unusable(f"the model makes more than {MOST_OPS} op calls, which is the limit")
        if func not in self.ops:
            self.ops[func] = (len(self.ops), describe_op(func))
        number, op = self.ops[func]
        arguments = self.arguments_of(op, args, kwargs)
        held = self.autocast.held
        with torch.autocast(*held) if held else contextlib.nullcontext():
            result = func(*args, **kwargs)
        results = list(result) if len(schema.returns) > 1 else [result][: len(schema.returns)]
        self.calls.append(
            {
                "op": number,
                "arguments": arguments,
                "results": [encode(r, self.define) if tensors_in(r) else None for r in results],
                "context": {
                    "grad_enabled": torch.is_grad_enabled(),
                    "autocast": dtype_name(held[1]) if held else "",
                },
                "origin": dict(zip(("module", "file", "line"), self.origin())),
                "makes_input": False,
                "readable": False,
            }
        )
        return result

    def finish(self, result: object) -> dict[str, Any]:
        outputs = [self.value_of(output) for output in tensors_in(result)]
        is_inference = not any(call["context"]["grad_enabled"] for call in self.calls)
        for call in self.calls:
            call["context"]["grad_enabled"] |= is_inference
        for recorded in self.inputs:
            # Autograd forbids writing to a leaf.
            if is_inference or recorded["type"]["storage"] in self.written:
                recorded["type"]["requires_grad"] = False
        program = {
            "bases": [],
            "ops": [op for _, op in self.ops.values()],
            "calls": self.calls,
            "outputs": outputs,
            "differentiable": [],
            "settings": [],
            "seed": 0,
        }
        return {"program": program, "inputs": self.inputs}
