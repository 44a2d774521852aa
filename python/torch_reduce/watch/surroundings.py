"""What a rerun's process gets from outside and gives to it: seeds, clocks, its output and files."""

from __future__ import annotations

import functools
import itertools
import os
import random
import sys
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Any, Callable

from ..capture.ownership import OUR_NAMES, is_users_file
from ..common.imports import after_import
from ..reruns.conditions import Conditions
from ..reruns.trace import Flag
from .files import before_each_write

CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
SECONDS_IN_A_TICK = 61.7
# They wait for deadlines.
TRUE_TO_TIME = (
    *("threading", "subprocess", "selectors", "queue", "multiprocessing", "asyncio", "concurrent"),
    *("socket", "filelock", "triton", "torch", *OUR_NAMES),
)
METERS = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
# For a program that reads the calendar around its first call, or the size of its process.
SECONDS_OF_DELAY, BALLAST_BYTES = 1.1, 256 << 20
QUESTIONS = ("is_compiling", "is_dynamo_compiling")


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


class Disturbed:
    """A clock or a meter that reads higher each time. Unlike a function, it binds no `self`."""

    def __init__(self, read: Callable[..., Any], step: float) -> None:
        functools.update_wrapper(self, read)
        self.read, self.step, self.ticks = read, step, itertools.count(1)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        module = module_of(sys._getframe(1))
        is_true = module.partition(".")[0] in TRUE_TO_TIME and "benchmark" not in module
        return self.read(*args, **kwargs) + (0 if is_true else next(self.ticks) * self.step)


class Region(threading.local):
    is_compiled = False  # The thread is in code that the program compiles.


class Surroundings:
    def __init__(self, conditions: Conditions, folder: Path, *, is_command: bool) -> None:
        """A source candidate is spared what only costs time, since its marked value decides."""
        self.conditions, self.folder = conditions, folder
        self.delay = SECONDS_OF_DELAY * (conditions.is_disturbed and is_command)
        self.region = Region()
        self.written: dict[str, None] = {}  # Paths.
        self.is_listening, self.was_asked = True, False
        random.seed(0)
        os.register_at_fork(after_in_child=functools.partial(random.seed, 0))
        after_import("numpy.random", self.seed_numpy)
        after_import("torch", self.prepare_torch)
        if conditions.is_disturbed:
            self.ballast = b"." * BALLAST_BYTES * is_command
            for name in CLOCKS:
                setattr(time, name, Disturbed(getattr(time, name), SECONDS_IN_A_TICK))
                nanoseconds = int(SECONDS_IN_A_TICK * 1e9)
                setattr(time, f"{name}_ns", Disturbed(getattr(time, f"{name}_ns"), nanoseconds))
        self.write = sys.stdout.write
        sys.stdout.write = self.note_print  # type: ignore[method-assign]
        before_each_write(self.written.setdefault)

    def flag(self, flag: Flag) -> None:
        (self.folder / f"{flag.value}.flag").touch()

    def seed_numpy(self) -> None:
        module: Any = sys.modules["numpy.random"]
        module.seed(0)
        module.bit_generator.randbits = random.Random(0).getrandbits  # For `default_rng()`.

    def prepare_torch(self) -> None:
        torch: Any = sys.modules["torch"]
        torch.manual_seed(0)
        for name in QUESTIONS if not self.conditions.compiles else ():
            setattr(torch.compiler, name, self.answering(getattr(torch.compiler, name)))
        if self.conditions.is_disturbed:
            for name in METERS:
                setattr(torch.cuda, name, Disturbed(getattr(torch.cuda, name), 1 << 30))
            elapsed = torch.cuda.Event.elapsed_time
            torch.cuda.Event.elapsed_time = lambda *events: elapsed(*events) * 3 + 1234.5

    def answering(self, truth: Callable[[], bool]) -> Callable[[], bool]:
        @functools.wraps(truth)
        def is_compiling() -> bool:
            if truth():
                return True
            frame: Any = sys._getframe(1)
            while frame.f_code.co_name in QUESTIONS:
                frame = frame.f_back
            # Much of PyTorch would then do what only Dynamo can run.
            module = module_of(frame)
            is_inner = module.partition(".")[0] in ("torch", *OUR_NAMES) and not module.startswith(
                "torch.optim"
            )
            if is_inner or not self.region.is_compiled:
                return False
            if not self.was_asked:
                self.was_asked = True
                self.flag(Flag.ASKED)
            return self.conditions.says_compiling

        return is_compiling

    def note_print(self, text: str) -> int:
        caller = sys._getframe().f_back
        if self.is_listening and caller and is_users_file(caller.f_code.co_filename):
            name = f"{self.folder}/{os.getpid()}-{threading.get_ident()}.printed"
            file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            os.write(file, text.encode(errors="replace"))
            os.close(file)
        return self.write(text)
