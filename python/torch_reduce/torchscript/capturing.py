"""The ATen calls that a TorchScript module makes, and the proof that they give its results."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..capture.recorder import tensors_in
from ..capture.respelling import RespellingRecorder
from ..common.errors import Unusable, cause_of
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


def capture_module(request: dict[str, Any]) -> dict[str, Any]:
    source = request["source"]
    model = Model(source)
    recorder = RespellingRecorder(Path(request["store"]))
    walker = Walker(model, recorder, source)
    weights = list(model.weights())
    for path, _, _, tensor in weights:
        recorder.label(tensor, "weight", path)
    items = [Item(model.module)]
    for parameter, argument in zip(model.parameters, model.arguments):
        for tensor in tensors_in(argument):
            recorder.label(tensor, "argument", parameter.name)
            recorder.value_of(tensor)
        box = Box.of(argument, parameter.type)
        items.append(
            plain(content_of(box)) if walker.runner.is_plain(parameter.type) else Item(box)
        )
    with running(source["seed"]), recorder.listening():
        try:
            [result] = walker.call_method("forward", None, items)
        except RuntimeError as error:
            raise recorder.problem or error from None
    captured = recorder.finish(content_of(result.value))
    outputs = captured["graph"]["outputs"]
    outputs += [value for value in dict.fromkeys(walker.exposed) if value not in outputs]
    return captured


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
