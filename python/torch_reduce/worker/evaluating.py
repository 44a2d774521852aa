"""Runs a program's text step by step, where the reducer's own LibTorch lacks one of its ops."""

from __future__ import annotations

import functools
import linecache
import math
import sys
import types
from pathlib import Path
from typing import Any

import torch

from ..capture.encoding import Inspector
from ..capture.launches import seeing_launches
from ..capture.plain import run_plainly
from ..common.errors import cause_of, first_line, spoils_device
from ..common.tensor_files import SavedTensors
from .bounds import launch_in_bounds


@functools.lru_cache(maxsize=1)
def defined_by(text: str) -> dict[str, Any]:
    """Triton reads a kernel's source, and compiles it again for each new definition."""
    module = sys.modules["definitions"] = types.ModuleType("definitions")
    file = f"<definitions {hash(text)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    vars(module).update(torch=torch, F=torch.nn.functional)
    exec(compile(text, file, "exec", dont_inherit=True), vars(module))
    return vars(module)


def evaluate(request: dict[str, Any]) -> dict[str, Any]:
    inspector = Inspector(Path(request["store"]))
    scope: dict[str, Any] = {"torch": torch, "math": math, "saved": SavedTensors(request["saved"])}
    reply: dict[str, Any] = {"failure": None, "types": [], "recorded": []}
    step = request["steps"][0]
    try:
        scope.update(defined_by(request["definitions"]))
        with run_plainly(), seeing_launches(launch_in_bounds):
            for step in request["steps"]:
                for value in step["probes"]:
                    tensor = scope[f"v{value}"]
                    reply["recorded"].append(inspector.record(value, tensor, "intermediate", ""))
                exec(step["code"], scope)
                reply["types"] += [(v, inspector.type_of(scope[f"v{v}"])) for v in step["defines"]]
    except Exception as error:
        if cause_of(error) == "cannot_write":
            raise
        is_unknown = isinstance(error, AttributeError)
        advice = ". Import or define the op in a file given with --setup" if is_unknown else ""
        message = first_line(error) + advice
        reply["failure"] = {"call": step["call"], "message": message, "is_unknown_op": is_unknown}
        reply["spoiled"] = spoils_device(error)
    scope.clear()  # Its functions refer to it, so its tensors would wait for a collection.
    return reply
