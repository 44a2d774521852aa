"""Captures a model that lives in the caller's process."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from .copies import copied, undone
from .exported import flat_arguments, record_exported
from .ownership import is_users_file
from .recorder import Recorder, tensors_in
from .recording import recording
from .size_tracking import SizeTracking


def present_origin(paths: dict[int, str]) -> tuple[str, str, int]:
    module, file, line = None, "", 0
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code is not record_call.__code__:
        if not file and is_users_file(frame.f_code.co_filename):
            file, line = frame.f_code.co_filename, frame.f_lineno
        if module is None and frame.f_code.co_name == "forward":
            module = paths.get(id(frame.f_locals.get("self")))
        frame = frame.f_back
    return module or "", file, line


def record_call(
    model: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    recorder: Recorder,
    *,
    dynamic: bool,
    symbolic: Collection[int],
) -> dict[str, Any]:
    paths = {}
    if isinstance(model, torch.nn.Module):
        recorder.label_weights(model)
        paths = {id(module): path for path, module in model.named_modules()}
    names: list[str] = []
    with contextlib.suppress(ValueError):  # Built-in functions have no signature.
        names = list(inspect.signature(getattr(model, "forward", model)).parameters)
    for name, argument in (*zip(names + [""] * len(args), args), *kwargs.items()):
        for tensor in tensors_in(argument):
            recorder.label(tensor, "argument", name)
            recorder.value_of(tensor)
    recorder.origin = lambda: present_origin(paths)
    with (
        recording(recorder),
        SizeTracking(recorder) if dynamic or symbolic else contextlib.nullcontext(),
    ):
        result = model(*args, **kwargs)
    marks = {
        known.number: [dim for dim, size in enumerate(known.shape) if size in symbolic]
        for known in recorder.function.values.values()
        if symbolic
    }
    return {**recorder.finish(result), "dynamic": marks}


def capture(
    model: Any,
    args: Sequence[Any],
    recorder: Recorder,
    *,
    dynamic: bool,
    symbolic: Collection[int] = (),
    kwargs: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Leaves the model's buffers, the arguments and the random streams as they are.

    Without `dynamic`, the dims whose sizes are among `symbolic` are the dynamic ones.
    """
    args, keywords = copied((tuple(args), dict(kwargs or {})))
    if isinstance(model, torch.export.ExportedProgram):
        with undone(model.module()):
            return record_exported(model, flat_arguments(model, args, keywords), recorder)
    with undone(model):
        return record_call(model, args, keywords, recorder, dynamic=dynamic, symbolic=symbolic)
