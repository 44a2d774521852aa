"""Runs a program's text eagerly, statement by statement."""

from __future__ import annotations

import contextlib
import functools
import linecache
import math
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..capture.encoding import Inspector
from ..capture.plain import run_plainly
from ..capture.respelling import RespellingRecorder
from ..common import memory
from ..common.errors import cause_of, first_line, spoils_device
from ..common.tensor_files import SavedTensors
from ..internals.launches import seeing_launches
from ..torchscript.capturing import own_results, same_result
from .bounds import launch_in_bounds


@functools.lru_cache(maxsize=1)
def defined_by(text: str) -> dict[str, Any]:
    """Triton reads a kernel's source, and compiles it again for each new definition."""
    module = sys.modules["definitions"] = types.ModuleType("definitions")
    file = f"<definitions {hash(text)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    vars(module).update(torch=torch, F=torch.nn.functional, math=math)
    exec(compile(text, file, "exec", dont_inherit=True), vars(module))
    return vars(module)


@functools.lru_cache(maxsize=1 << 15)
def compiled(code: str) -> types.CodeType:
    """One candidate has most of the statements of the next."""
    return compile(code, "<statement>", "exec", dont_inherit=True)


@contextlib.contextmanager
def scope_for(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    scope = {
        **defined_by(request["definitions"]),
        "saved": SavedTensors(request["saved"]),
        "seed": functools.partial(memory.seed, request["device"]),
    }
    try:
        with run_plainly(), seeing_launches(launch_in_bounds):
            yield scope
    finally:
        scope.clear()  # Its functions refer to it, so its tensors would wait for a collection.


def evaluate(request: dict[str, Any]) -> dict[str, Any]:
    inspector = Inspector(Path(request["store"]))
    reply: dict[str, Any] = {"failure": None, "types": [], "recorded": []}
    statement = request["statements"][0]
    try:
        with (
            scope_for(request) as scope,
            memory.limited(request["device"], request.get("most_bytes")),
        ):
            for statement in request["statements"]:
                for value in statement.get("probes", ()):
                    tensor = scope[f"v{value}"]
                    reply["recorded"].append(inspector.record(value, tensor, "intermediate", ""))
                exec(compiled(statement["code"]), scope)
                reply["types"] += [
                    (v, inspector.type_of(scope[f"v{v}"])) for v in statement["defines"]
                ]
                for value in statement.get("frees", ()):
                    del scope[f"v{value}"]
        if request["device"].startswith("cuda"):
            torch.cuda.synchronize(request["device"])  # It reports its errors only now.
    except Exception as error:
        if cause_of(error) == "cannot_write":
            raise
        is_unknown = isinstance(error, AttributeError)
        advice = ". Import or define the op in a file given with --setup" if is_unknown else ""
        reply["failure"] = {"call": statement["call"], "message": first_line(error) + advice}
        reply["failure"]["is_out_of_memory"] = cause_of(error) == "out_of_memory"
        reply["spoiled"] = spoils_device(error)
    return reply


def run(request: dict[str, Any], kept: list[int]) -> list[Tensor]:
    """The values with those numbers, as the program leaves them."""
    found = {}
    with scope_for(request) as scope:
        for statement in request["statements"]:
            exec(compiled(statement["code"]), scope)
            found.update({v: scope[f"v{v}"] for v in statement["defines"] if v in kept})
            for value in statement.get("frees", ()):
                del scope[f"v{value}"]
    return [found[value] for value in kept]


def compare_with_module(request: dict[str, Any]) -> dict[str, Any]:
    expected = own_results(request["source"])
    # Any further outputs are tensors that the model turns into numbers.
    ours = run(request, request["outputs"])
    return {"same": len(ours) >= len(expected) and all(map(same_result, ours, expected))}


def capture_backward(request: dict[str, Any]) -> dict[str, Any]:
    """The calls that autograd makes for the program's gradients."""
    count = len(request["leaves"])
    values = run(request, request["leaves"] + request["outputs"])
    leaves, outputs = values[:count], [value for value in values[count:] if value.requires_grad]
    torch.manual_seed(request["seed"])
    seeds = [torch.randn(output.shape).to(output) for output in outputs]
    recorder = RespellingRecorder(Path(request["store"]))
    for seed in seeds:
        recorder.label(seed, "intermediate", "grad")
    gradients: list[Tensor] = []
    if leaves and outputs:
        # Otherwise the calls for a GPU would be made on another thread.
        with torch.autograd.set_multithreading_enabled(False), recorder.listening():
            found = torch.autograd.grad(outputs, leaves, seeds, allow_unused=True)
            with torch.no_grad():
                gradients = [torch.zeros_like(x) if g is None else g for x, g in zip(leaves, found)]
    captured = recorder.finish(gradients)
    for recorded in captured["inputs"]:
        recorded["role"] = "intermediate"
    return captured
