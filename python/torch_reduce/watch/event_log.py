"""What a watched process is asked, and what it tells the reducer. Both are files in one folder."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, TypedDict

STATUS_BYTES = 4096
POLL_SECONDS = 0.02
SECONDS_FOR_LAUNCHER = 2
# The reducer removes this file once it has interrupted the command.
WATCHING = "watching"


@dataclass
class Place:
    """A call of compiled code."""

    file: str = ""
    line: int = 0
    module: str = ""
    function: str = ""
    call: int = 0  # Of that function in that process, from 1.
    process: str = ""  # Empty for the only or the first one.
    in_backward: bool = False
    test: str = ""  # The id of the pytest test that is running.
    rank: int = 0
    ranks: int = 1


PlaceFields = Annotated[dict[str, Any], Place]  # As JSON gives one.


class OpReference(TypedDict):
    """With neither, it is float64."""

    device: str
    python: str


@dataclass
class Request:
    checks_graphs: bool = True
    rerun: dict[str, Any] | None = None  # The `Conditions` of a run that leaves a trace.
    op_reference: OpReference | None = None
    backend: str = ""  # Takes the place of the program's own.
    setup: str = ""
    store: str = ""  # For the tensors of captures.
    bytecode: str = ""  # For an interpreter that cannot keep PyTorch's own.
    reference: str = ""  # The exported program of a package that the program only loads.
    captures: bool = False  # Capture the graph that differs.
    surveys: bool = False  # Capture each graph's first call, also if nothing differs.
    capture_at: PlaceFields | None = None  # The run ends there.
    max_calls: int = 0
    rtol: float | None = None
    atol: float | None = None
    profiles: bool = False  # Tell where the compiled code lies.
    times: bool = False  # At the end, time the call that differs by making it again.
    timed: PlaceFields | None = None  # To be timed instead.
    tells_passes: bool = False  # Also what Inductor does with the graphs.
    served: dict[str, str] = field(default_factory=dict)  # The patched files, by the real ones.


class EventLog:
    def __init__(self, folder: Path) -> None:
        self.folder, self.watching = folder, str(folder / WATCHING)
        self.is_over = False  # The program then runs unwatched, and its last status stays.
        self.new_folder = f"{folder}/"  # The latest.
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.counts = dict.fromkeys(
            ("processes", "graphs", "calls", "backward_passes", "skipped", "op_calls"), 0
        )
        self.activities: list[tuple[str, Place]] = []  # Of all threads, the latest last.
        self.status_file: int | None = None

    def tell(self, event: str, **fields: Any) -> None:
        message = {"event": event, "pid": os.getpid(), **fields}
        line = json.dumps(message, default=asdict, ensure_ascii=False)
        with (self.folder / "events.jsonl").open("ab", buffering=0) as file:
            file.write(line.encode(errors="replace") + b"\n")

    def is_watched(self) -> bool:
        """False once the reducer has interrupted the command."""
        return os.access(self.watching, os.F_OK)

    def note_if_new(self, path: str) -> None:
        """A rerun may have to start without it. What lies in a new folder goes with that."""
        is_known = path.startswith(self.new_folder)
        is_new = not is_known and not os.path.lexists(path) and Path(path).parent.is_dir()
        if is_new and self.is_watched():
            self.new_folder = f"{path}/"
            self.tell("created", path=path)

    @contextlib.contextmanager
    def doing(self, activity: Literal["running", "judging"], place: Place) -> Iterator[None]:
        self.activities.append((activity, place))
        self.write_status()
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):  # A fork begins with none.
                self.activities.remove((activity, place))
            self.write_status()

    def write_status(self) -> None:
        """It outlasts a crash, and shows a hang."""
        if self.is_over:
            return
        if self.status_file is None:
            self.status_file = os.open(
                self.folder / f"{os.getpid()}.status", os.O_WRONLY | os.O_CREAT
            )
            self.tell("started", python=sys.executable, pytorch=sys.modules["torch"].__version__)
        activity, place = (self.activities[-1:] or [("idle", None)])[0]  # type: ignore[list-item]
        status = {"activity": activity, "since": time.monotonic(), "place": place and vars(place)}
        text = json.dumps({**status, "counts": self.counts}, ensure_ascii=False)
        os.pwrite(self.status_file, text.encode(errors="replace").ljust(STATUS_BYTES), 0)

    def halt(self) -> None:
        """Waits for the reducer, which interrupts the whole command as Ctrl-C does. An exit would
        make launchers start or report things. A program that handles the signal goes on unwatched.
        """
        self.activities.clear()
        self.write_status()
        self.is_over = True
        self.tell("halted")
        while self.is_watched():
            time.sleep(POLL_SECONDS)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            # It is in a process group of its own, to which its launcher may yet pass the signal.
            time.sleep(SECONDS_FOR_LAUNCHER)
            raise KeyboardInterrupt

    def fail(self, message: str) -> NoReturn:
        """For what is our own failure, or the machine's."""
        self.tell("error", message=message)
        self.halt()
        raise KeyboardInterrupt
