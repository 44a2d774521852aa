"""Sees which files the program's own code and its libraries write. PyTorch's caches are none."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from ..capture.ownership import is_users_file
from ..common.imports import after_import

NOT_THE_PROGRAM = ("torch", "triton", "importlib", "tempfile", "torch_reduce", "_torch_reduce")


def is_for_the_program(frame: Any) -> bool:
    while frame is not None and not is_users_file(frame.f_code.co_filename):
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] in NOT_THE_PROGRAM and module != "torch.serialization":
            return False
        frame = frame.f_back
    return True


def before_each_write(action: Callable[[str], None]) -> None:
    """It gets the real path of a file that is opened for writing or renamed, or of a new folder."""

    def audit(event: str, args: Any) -> None:
        if event == "os.mkdir" or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
            path = args[0]
        elif event == "os.rename":
            path = args[1]
        else:
            return
        if not isinstance(path, int) and is_for_the_program(sys._getframe().f_back):
            action(os.path.realpath(os.fsdecode(path)))

    def watch_saving() -> None:
        writer = sys.modules["torch"].serialization._open_zipfile_writer_file
        begin = writer.__init__

        def note_and_begin(opener: Any, name: Any) -> None:
            action(os.path.realpath(name))  # It opens the file in C++.
            begin(opener, name)

        writer.__init__ = note_and_begin

    sys.addaudithook(audit)
    after_import("torch", watch_saving)
