"""Writes down the outermost ATen calls that Python code makes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..common.errors import Unusable
from ..common.tensor_files import dtype_name
from ..internals.core import (
    HigherOrderOperator,
    TorchDispatchMode,
    below_views,
    current_dispatch_mode,
    no_autocast,
    storage_key,
    tree_leaves,
)
from ..judging.rounding import ALLOCATORS, aten_name
from .builder import FunctionBuilder, GraphBuilder, Json
from .definitions import Definitions
from .encoding import describe_op, encode

MOST_OPS = 200_000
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
        # That one is how vmap calls an autograd.Function, and its ops are seen.
        if isinstance(func, HigherOrderOperator) and name != "custom_function_call":
            raise Unusable(f"the operator {name} cannot be captured")
        if "autocast" in name:
            return func(*args, **(kwargs or {}))
        self.held = present_autocast()
        try:
            with no_autocast():
                return func(*args, **(kwargs or {}))
        finally:
            self.held = None


class Recorder(TorchDispatchMode):
    def __init__(self, store: Path, *, has_setup: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.store, self.has_setup = store, has_setup
        self.origin: Origin = lambda: ("", "", 0)
        # Numbers that the present call may get, with the size expressions that they came from.
        self.symbols: list[tuple[float, Any]] = []
        # Gets each op that is not ATen's first; NotImplemented leaves it to the recorder.
        self.keep_op: Callable[..., Any] = lambda *_: NotImplemented
        self.autocast = AutocastMode()
        self.function = FunctionBuilder(store)
        self.builder: GraphBuilder = self.function
        self.depth = 0  # Of the body that is being written.
        self.definitions = Definitions()
        self.varieties: dict[str, int] = {}
        self.losses: list[str] = []  # What the capture lacks of the model.
        self.was_grad_enabled = torch.is_grad_enabled()  # At the latest call.
        # Storages: each write in turn, those written under autograd, and those never written.
        self.writes: list[int] = []
        self.no_leaves: set[int] = set()
        self.blank: set[int] = set()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self.was_grad_enabled = torch.is_grad_enabled()
        # Above the mode, autograd would take composite ops such as `linear` apart.
        with below_views(), self.autocast, self:
            yield

    def is_listening(self) -> bool:
        """Not in another thread, nor inside an op."""
        return current_dispatch_mode() is self

    @contextlib.contextmanager
    def writing_on(self, body: GraphBuilder) -> Iterator[None]:
        outside = self.builder, self.depth, self.origin, self.symbols, self.was_grad_enabled
        self.builder, self.depth, self.symbols = body, self.depth + 1, []
        try:
            yield
        finally:
            self.builder, self.depth, self.origin, self.symbols, self.was_grad_enabled = outside

    def label(self, tensor: Tensor, role: str, name: str) -> None:
        self.function.labels[tensor._cdata] = (role, name)

    def label_weights(self, module: torch.nn.Module) -> None:
        for name, weight in (*module.named_parameters(), *module.named_buffers()):
            self.label(weight, "weight", name)

    def value_of(self, tensor: Tensor) -> int:
        return self.builder.value_of(tensor)

    def note_writes(self, tensors: list[Tensor]) -> None:
        self.writes += map(storage_key, tensors)
        if torch.is_grad_enabled():
            self.no_leaves.update(map(storage_key, tensors))

    def context(self) -> Json:
        # Inside an op that no Python function called, autocast has done its work already.
        autocast = present_autocast() if self.is_listening() else None
        autocast = self.autocast.held or autocast
        return {
            "grad_enabled": torch.is_grad_enabled(),
            "autocast": dtype_name(autocast[1]) if autocast else "",
        }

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
            if parameter["written"]:
                self.note_writes(tensors_in(given[name]))
        return arguments

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.record(func, args, kwargs or {})

    def record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        schema = func._schema
        # What is left out, such as `item`, only steers the model; its effect is in later calls.
        if func is torch.ops.aten.lift_fresh.default or not (
            schema.is_mutable or any("Tensor" in str(result.type) for result in schema.returns)
        ):
            return func(*args, **kwargs)
        if func.namespace != "aten":
            result = self.keep_op(func, args, kwargs)
            if result is not NotImplemented:
                return result
        op = self.builder.ops[func][1] if func in self.builder.ops else describe_op(func)
        arguments = self.arguments_of(op, args, kwargs)
        held = self.autocast.held
        with torch.autocast(*held) if held else contextlib.nullcontext():
            result = func(*args, **kwargs)
        if aten_name(func) in ALLOCATORS:
            self.blank.add(storage_key(result))
        results = list(result) if len(schema.returns) > 1 else [result][: len(schema.returns)]
        self.append(func, op, arguments, results, readable=False)
        return result

    def append(self, key: Any, op: Json, arguments: Any, results: list[Any], **rest: Any) -> None:
        builder = self.builder
        if len(builder.calls) >= MOST_OPS:
            raise Unusable(
                f"the model makes more than {MOST_OPS} op calls, which is the limit; "
                "it may loop without end"
            )
        self.was_grad_enabled = torch.is_grad_enabled()
        builder.calls.append(
            {
                "op": builder.ops.setdefault(key, (len(builder.ops), op))[0],
                "arguments": arguments,
                "results": [encode(r, builder.define) if tensors_in(r) else None for r in results],
                "context": self.context(),
                "origin": dict(zip(("module", "file", "line"), self.origin())),
                "makes_input": False,
                **rest,
            }
        )

    def finish(self, result: object) -> Json:
        builder = self.function
        outputs = [builder.value_of(output) for output in tensors_in(result)]
        is_inference = not any(call["context"]["grad_enabled"] for call in builder.calls)
        for call in builder.calls:
            call["context"]["grad_enabled"] |= is_inference
        storages = builder.inspector.storages
        # Autograd forbids writing to a leaf.
        written = {storages[storage][0] for storage in self.no_leaves & storages.keys()}
        for recorded in builder.inputs:
            if is_inference or recorded["type"]["storage"] in written:
                recorded["type"]["requires_grad"] = False
        program = builder.program(outputs, [])
        statements = self.definitions.statements.items()
        program["definitions"] = [{"name": name, "python": text} for name, text in statements]
        return {"graph": program, "inputs": builder.inputs, "losses": self.losses}
