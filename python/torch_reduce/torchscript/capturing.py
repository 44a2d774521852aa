"""The ATen calls that a TorchScript module makes, and the proof that they give its results."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.jit import _state

from ..capture.ownership import is_users_file
from ..capture.recorder import tensors_in
from ..capture.respelling import RespellingRecorder
from ..common.errors import Unusable, cause_of
from .interpreter import Interpreter, State
from .loading import Model, plain_message
from .nodes import Box, content_of
from .numbers import Item, plain
from .walking import Walker


@contextlib.contextmanager
def running(seed: int) -> Iterator[None]:
    torch.manual_seed(seed)
    try:
        with torch.jit.optimized_execution(False), torch.enable_grad():
            yield
    except (RuntimeError, IndexError, ValueError, torch.jit.Error) as error:
        message = plain_message(error)
        if cause := cause_of(RuntimeError(message)):
            raise Unusable(message, cause) from None
        problem = "the inputs do not fit the model, which fails on them without any compiler"
        raise Unusable(f"{problem}: {message}") from None


def walk(walker: Walker, body: Any, items: list[Item]) -> dict[str, Any]:
    recorder = walker.recorder
    with recorder.listening():
        try:
            [result] = walker.run_block(body, items, {})
        except RuntimeError as error:
            raise recorder.problem or error from None
    captured = recorder.finish(content_of(result.value))
    outputs = captured["graph"]["outputs"]
    outputs += [value for value in dict.fromkeys(walker.exposed) if value not in outputs]
    return captured


def items_of(walker: Walker, parameters: Sequence[Any], arguments: Sequence[Any]) -> list[Item]:
    items = []
    for parameter, argument in zip(parameters, arguments):
        for tensor in tensors_in(argument):
            walker.recorder.label(tensor, "argument", parameter.name)
            walker.recorder.value_of(tensor)
        box = Box.of(argument, parameter.type)
        is_plain = walker.runner.is_plain(parameter.type)
        items.append(plain(content_of(box)) if is_plain else Item(box))
    return items


def capture_module(request: dict[str, Any]) -> dict[str, Any]:
    source = request["source"]
    model = Model(source)
    recorder = RespellingRecorder(Path(request["store"]))
    walker = Walker(model.modules, model.graphs, recorder, source)
    weights = list(model.weights())
    for path, _, _, tensor in weights:
        recorder.label(tensor, "weight", path)
    items = [Item(model.module), *items_of(walker, model.parameters, model.arguments)]
    with running(source["seed"]):
        return walk(walker, model.forward.graph, items)


def capture_call(
    interpreter: Interpreter, arguments: Sequence[Any], state: State, store: Path
) -> dict[str, Any]:
    """Of a live function or method."""
    recorder = RespellingRecorder(store)
    for path, value in state.items():
        for tensor in tensors_in(value):
            recorder.label(tensor, "weight", path)
    inputs = interpreter.inputs(arguments, state)
    owner = inputs[: bool(interpreter.modules)]
    # The methods of classes, such as `no_grad`, are not inlined.
    unit: Any = _state._python_cu
    graphs = {each.qualified_name: each.graph for each in unit.get_functions()}
    how = {"restore_numbers": True, "keep_size_expressions": False, "exposes_what_is_read": True}
    walker = Walker(interpreter.modules, graphs, recorder, how)
    origin = recorder.origin
    # For an op of a library, the user's own call tells more.
    recorder.origin = lambda: origin() if is_users_file(origin()[1]) else (origin()[0], "", 0)
    items = [*map(Item, owner), *items_of(walker, interpreter.parameters, arguments)]
    items += map(plain, inputs[len(items) :])
    return {**walk(walker, interpreter.body, items), "dynamic": {}}


def own_results(source: dict[str, Any]) -> list[Tensor]:
    model = Model(source)
    with running(source["seed"]):
        return [result.detach() for result in tensors_in(model.forward(*model.arguments))]


def same_result(ours: Tensor, theirs: Tensor) -> bool:
    """Nearly always bit for bit. Atomics, and numbers that a trace widened, leave rounding."""
    if ours.shape != theirs.shape:
        return False
    if not (ours.is_floating_point() or ours.is_complex()) or not ours.numel():
        return torch.equal(ours, theirs)
    wide = torch.complex128 if ours.is_complex() else torch.float64
    expected = theirs.to(wide)
    tolerance = 1e-2 if ours.element_size() < 4 else 1e-4
    scale = expected.abs().nan_to_num(0, 0, 0).mean().item()
    return torch.allclose(ours.detach().to(wide), expected, tolerance, tolerance * scale, True)
