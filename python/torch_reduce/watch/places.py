"""Where in the user's own code a call stands."""

from __future__ import annotations

import os
import sys
import traceback
from types import FrameType
from typing import Any

from ..capture.ownership import is_users_file


def users_line() -> tuple[str, int]:
    """The innermost line of the user's on the stack; failing that, of a library on top of torch."""
    frames = [
        (frame.f_code.co_filename, line, frame.f_globals.get("__name__", ""))
        for frame, line in traceback.walk_stack(sys._getframe())
    ]
    own = [frame for frame in frames if is_users_file(frame[0])]
    ours = ("torch", "torch_reduce", "_torch_reduce")
    found = own or [frame for frame in frames if frame[2].partition(".")[0] not in ours] or frames
    return found[0][:2]


def origin_of_error(error: BaseException) -> dict[str, Any]:
    """Dynamo knows the line that it was tracing; other errors have passed through theirs."""
    frames = [
        *traceback.extract_tb(error.__traceback__),
        *(getattr(error, "real_stack", None) or ()),
    ]
    own = [frame for frame in frames if is_users_file(frame.filename)]
    is_compilers = getattr(error, "inner_exception", None) is not None
    return {"file": own[-1].filename, "line": own[-1].lineno} if own and not is_compilers else {}


def is_pytorchs_own_compile(frame: FrameType | None) -> bool:
    """Eager cond, scan and flex attention call torch.compile themselves, and so does export."""
    on_the_way = ("torch", "torch._dynamo.eval_frame", "torch.compiler", "torch.nn.modules.module")
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "__setstate__":  # A copy of a compiled module.
            return False
        if module not in on_the_way and module != f"{__package__}.hooks":
            return module.startswith("torch.") and not module.startswith("torch.distributed")
        frame = frame.f_back
    return False


def process_name() -> str:
    if "RANK" in os.environ:
        return f"rank {os.environ['RANK']}"
    processes = sys.modules.get("multiprocessing")
    return processes.current_process().name if processes and processes.parent_process() else ""
