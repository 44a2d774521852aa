"""Turns an exception into the parts of its signature."""

from __future__ import annotations

import traceback
from pathlib import Path


class Unusable(Exception):
    """The check cannot be made, which says nothing about the compiler."""


def root_cause(error: BaseException) -> BaseException:
    """What Dynamo's and Inductor's wrappers wrap."""
    while (inner := getattr(error, "inner_exception", None)) is not None:
        error = inner
    return error


def first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # A C++ compiler's diagnosis comes long after Inductor's heading.
    diagnoses = [line.partition(" error: ")[2] for line in lines[1:] if " error: " in line]
    return ": ".join(lines[:1] + diagnoses[:1])[:500]


def describe(error: BaseException, stage: str) -> dict[str, str]:
    cause = root_cause(error)
    frames = traceback.extract_tb(cause.__traceback__)
    # Generated modules have other names for each candidate.
    in_pytorch = frames and "torch" in Path(frames[-1].filename).parts
    return {
        "stage": stage if cause is error else "compile",
        "type": type(cause).__name__,
        "place": frames[-1].name if in_pytorch else "-",
        "message": first_line(cause),
    }


def is_missing_tool(error: BaseException) -> bool:
    cause = root_cause(error)
    missing = ("InvalidCxxCompiler", "TritonMissing", "GPUTooOldForTriton", "InvalidBackend")
    return isinstance(cause, ModuleNotFoundError) or type(cause).__name__ in missing
