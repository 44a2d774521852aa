"""Calls the C++ library. Its workers stay warm until this process ends."""

from __future__ import annotations

import atexit
import ctypes
import functools
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable

from .results import Error, Progress, Result, Size, result_from

Predicate = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p)
OnProgress = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


class Engine:
    def __init__(self) -> None:
        os.environ["TORCH_REDUCE_PYTHON"] = os.environ["TORCH_REDUCE_OWN_PYTHON"] = sys.executable
        self.library = ctypes.CDLL(str(Path(__file__).parent / "lib/libtorch_reduce_python.so"))
        self.library.torch_reduce_open.restype = ctypes.c_void_p
        self.library.torch_reduce_run.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p(self.library.torch_reduce_open())
        self.in_use = threading.Lock()
        atexit.register(self.library.torch_reduce_close, self.handle)

    def run(
        self,
        command: str,
        options: dict[str, Any],
        still_fails: Callable[[Path], bool] | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Result:
        """What a callback raises stops the run, and is raised here."""
        raised: list[BaseException] = []

        def guarded(callback: Callable[[bytes], object]) -> Callable[[bytes], bool]:
            def call(text: bytes) -> bool:
                try:
                    return bool(callback(text))
                except BaseException as error:
                    raised.append(error)
                    self.library.torch_reduce_set_stopped(self.handle, True)
                    return False

            return call

        def report(text: bytes) -> None:
            phase, ops, elements, lines, checks, seconds, calls = json.loads(text)
            if on_progress:
                size = Size(ops, elements, lines or None)
                on_progress(Progress(phase, size, checks, seconds, calls))

        arguments = (
            command.encode(),
            os.fsencode(json.dumps(options, default=os.fspath, ensure_ascii=False)),
            still_fails and Predicate(guarded(lambda path: still_fails(Path(os.fsdecode(path))))),
            OnProgress(guarded(report)),
        )
        # On a thread of its own, so that this one still sees Ctrl-C.
        with self.in_use, ThreadPoolExecutor(1) as pool:
            self.library.torch_reduce_set_stopped(self.handle, False)
            try:
                text = pool.submit(self.library.torch_reduce_run, self.handle, *arguments).result()
            finally:
                self.library.torch_reduce_set_stopped(self.handle, True)
        if raised:
            raise raised[0]
        answer = json.loads(text)
        if "error" in answer:
            raise Error(answer["error"])
        return result_from(answer["result"], answer["reproducer"])


@functools.cache
def engine() -> Engine:
    return Engine()
