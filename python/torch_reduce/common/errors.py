"""What an exception says, and who is to blame for it."""

from __future__ import annotations

import errno
import functools
import re
import traceback
from pathlib import Path
from typing import Literal, TypedDict

from .protocol import Cause

# PyTorch, CUDA's libraries and the C++ compiler have no type of exception for these.
EXHAUSTION = (
    "out of memory",
    "can't allocate memory",
    "bad_alloc",
    "ALLOC_FAILED",
    "Killed signal",
)
NO_LIBTORCH = "LibTorchUnusableError"  # Of backends/libtorch.py, which imports nothing of ours.

RaisedAt = Literal["compile", "run", "backward"]


class Raised(TypedDict):
    """As in oracles/outcome.h."""

    stage: RaisedAt
    type: str
    place: str
    text: str
    is_check: bool


class Unusable(Exception):
    """The check cannot be made, which says nothing about the compiler."""

    def __init__(self, message: str, cause: Cause = "input") -> None:
        super().__init__(message)
        self.cause = cause


class RaisedInPoolError(Exception):
    """Stands for what a process of Inductor's pool has raised, under that type's name."""

    frames: list[tuple[str, str]]  # Files and functions.


@functools.cache
def raised_in_pool(formatted: str) -> RaisedInPoolError:
    """Only the formatted traceback comes back from there."""
    last = re.split(r"\n\n(?:The above exception|During handling) .*:\n\n", formatted)[-1]
    stack, *rest = re.split(r"\n(?=\w)", last, maxsplit=1)
    name, _, message = "".join(rest).partition(":")
    error: RaisedInPoolError = type(name.rpartition(".")[2].strip(), (RaisedInPoolError,), {})(
        message
    )
    error.frames = re.findall(r'^  File "(.*)", line \d+, in (.*)$', stack, re.MULTILINE)
    return error


def frames_of(error: BaseException) -> list[tuple[str, str]]:
    if isinstance(error, RaisedInPoolError):
        return error.frames
    return [(frame.filename, frame.name) for frame in traceback.extract_tb(error.__traceback__)]


def root_cause(error: BaseException) -> BaseException:
    """What the wrappers of Dynamo, Inductor and the ONNX exporter wrap."""
    while (inner := getattr(error, "inner_exception", None)) is not None:
        error = inner
    # Whether a kernel is compiled there depends on how soon the pool is ready.
    if type(error).__name__ == "SubprocException":
        return raised_in_pool(getattr(error, "details", str(error)))
    is_onnx_wrapper = type(error).__module__.startswith("torch.onnx") and error.__cause__
    return root_cause(error.__cause__ or error) if is_onnx_wrapper else error


def unexported_op(error: BaseException | None) -> str:
    """The op at which the ONNX exporter gave up, if it did. No field of its errors holds that."""
    while error is not None and type(error).__module__.startswith("torch.onnx"):
        if named := re.search(r"(?:target=torch\.ops\.|op=')(\w+\.\w+)", str(error)):
            return named[1]
        error = error.__cause__
    return ""


def first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # A C++ compiler's diagnosis comes long after Inductor's heading.
    diagnoses = [line.partition(" error: ")[2] for line in lines[1:] if " error: " in line]
    line = ": ".join(lines[:1] + diagnoses[:1])[:500].encode(errors="backslashreplace").decode()
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)


def is_removed_torchscript(error: BaseException) -> bool:
    return isinstance(error, AttributeError) and "module 'torch.jit' has no" in str(error)


def summary(error: BaseException) -> str:
    cause = root_cause(error)
    if is_removed_torchscript(cause):
        return f"{cause}, since PyTorch 2.16 removed it. Use torch.export, or an older --python."
    if type(cause).__name__ == NO_LIBTORCH:
        return first_line(cause)
    return f"{type(cause).__name__}: {first_line(cause)}"


def describe(error: BaseException, stage: RaisedAt) -> Raised:
    cause = root_cause(error)
    frames = frames_of(cause)
    # Generated modules have other names for each candidate.
    in_pytorch = frames and "torch" in Path(frames[-1][0]).parts
    return {
        "stage": stage if cause is error else "compile",
        "type": type(cause).__name__,
        "place": unexported_op(error) or (frames[-1][1] if in_pytorch else "-"),
        "text": first_line(cause),
        "is_check": False,
    }


def is_own_check(error: BaseException, script: str) -> bool:
    """The compiler raises AssertionError too, and assert_close a TypeError for None."""
    file = traceback.extract_tb(error.__traceback__)[-1].filename
    return (isinstance(error, AssertionError) and file == script) or "torch/testing" in file


def cause_of(error: BaseException) -> Cause | None:
    """What is to blame, if it is neither the program nor its compiler."""
    error = root_cause(error)
    if isinstance(error, Unusable):
        return error.cause
    if is_removed_torchscript(error):
        return "input"
    missing = ("InvalidCxxCompiler", "TritonMissing", "GPUTooOldForTriton", "InvalidBackend")
    if isinstance(error, ModuleNotFoundError) or type(error).__name__ in (*missing, NO_LIBTORCH):
        return "input"
    line, code = first_line(error), getattr(error, "errno", None)
    if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or "No space left" in line:
        return "cannot_write"
    # Triton's words for a kernel that asks for more than any GPU of this kind has.
    if "out of resource" in line:
        return None
    is_exhausted = isinstance(error, MemoryError) or code == errno.ENOMEM
    return "out_of_memory" if is_exhausted or any(words in line for words in EXHAUSTION) else None


def spoils_device(error: BaseException) -> bool:
    """An error of the device stays with its context."""
    return "CUDA" in str(error)
