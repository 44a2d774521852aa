"""Runs a program's text step by step, where the reducer's own LibTorch lacks one of its ops."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import torch

from ..capture.encoding import Inspector
from ..common.errors import cause_of, first_line, spoils_device
from ..common.tensor_files import SavedTensors


def evaluate(request: dict[str, Any]) -> dict[str, Any]:
    inspector = Inspector(Path(request["store"]))
    scope: dict[str, Any] = {"torch": torch, "math": math, "saved": SavedTensors(request["saved"])}
    reply: dict[str, Any] = {"failure": None, "types": [], "recorded": []}
    try:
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
    return reply
