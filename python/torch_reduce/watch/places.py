"""Where in the user's own code a call stands."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import threading
import traceback
from types import FrameType
from typing import Any

from ..capture.ownership import OUR_NAMES, is_users_file
from ..common.errors import RaisedAt, describe
from ..judging.fault import Fault
from .event_log import Place

FOR_THE_PROGRAM = ("torch.distributed", "torch._dynamo.compiled_autograd")


def users_line(start: FrameType | None = None) -> tuple[str, int]:
    """The innermost line of the user's on the stack; failing that, of a library on top of torch."""
    fallback = None
    for frame, line in traceback.walk_stack(start or sys._getframe()):
        file = frame.f_code.co_filename
        if is_users_file(file):
            return file, line
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", *OUR_NAMES):
            fallback = fallback or (file, line)
    return fallback or ("", 0)


def lines_in(file: str) -> list[int]:
    """Those of that file that are running outside compiled code, the outermost first."""
    # A GPU's backward runs in a thread of autograd's own, while the program's waits.
    for start in (sys._getframe(), sys._current_frames()[threading.main_thread().ident or 0]):
        frames = reversed(list(traceback.walk_stack(start)))
        outside = itertools.takewhile(lambda x: x[0].f_code.co_name != "compile_wrapper", frames)
        if lines := [line for frame, line in outside if frame.f_code.co_filename == file]:
            return lines
    return []


def origin_of_error(error: BaseException) -> dict[str, Any]:
    """Dynamo knows the line that it was tracing; other errors have passed through theirs."""
    frames = [
        *traceback.extract_tb(error.__traceback__),
        *(getattr(error, "real_stack", None) or ()),
    ]
    own = [frame for frame in frames if is_users_file(frame.filename)]
    is_compilers = getattr(error, "inner_exception", None) is not None
    return {"file": own[-1].filename, "line": own[-1].lineno} if own and not is_compilers else {}


def exception_fault(error: BaseException, stage: RaisedAt) -> Fault:
    raised = describe(error, stage)
    message = f"{raised['type']}: {raised['text']}"
    return Fault("exception", "", message, origin=origin_of_error(error), raised=raised)


def is_pytorchs_own_compile(frame: FrameType | None) -> bool:
    """Eager cond, scan and flex attention call torch.compile themselves, and so does export."""
    on_the_way = ("torch", "torch._dynamo.eval_frame", "torch.compiler", "torch.nn.modules.module")
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "__setstate__":  # A copy of a compiled module.
            return False
        if module not in on_the_way and module.partition(".")[0] not in OUR_NAMES:
            return module.startswith("torch.") and not module.startswith(FOR_THE_PROGRAM)
        frame = frame.f_back
    return False


def place_of(function: str, call: int) -> Place:
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    place = Place(*users_line(), "", function, call, process_name(), test=test)
    with contextlib.suppress(KeyError, ValueError):
        place.rank, place.ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return place


def process_name() -> str:
    if "RANK" in os.environ:
        return f"rank {os.environ['RANK']}"
    processes = sys.modules.get("multiprocessing")
    return processes.current_process().name if processes and processes.parent_process() else ""
