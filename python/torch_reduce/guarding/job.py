"""What the guard of one process has been asked, what it has seen, and its log."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .sampler import Sampler

FIRST_PAUSE, LONGEST_PAUSE = 10, 3600  # Between the log's counts, in seconds.


@dataclass(frozen=True)
class Settings:
    overhead: float
    on_fault: str
    output: str
    max_disk: float


@dataclass(frozen=True)
class FoundFault:
    kind: str
    message: str
    folder: Path | None  # None if it could not be saved.


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Job:
    def __init__(self, settings: Settings, logs: Path | None) -> None:
        """Without `logs` it is silent."""
        self.settings, self.logs = settings, logs
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.calls = self.compared = 0
        self.calls_of: Counter[tuple[str, int]] = Counter()
        self.faults: list[FoundFault] = []
        self.reasons: dict[str, str] = {}  # Why a check could not be made, with its first place.
        self.sampler = Sampler(self.settings.overhead / 100)
        self.pause: float = FIRST_PAUSE
        self.next_count = 0.0

    def counts(self) -> str:
        text = f"compared {self.compared:,} of {counted(self.calls, 'call')} of compiled graphs"
        text += f", and found {counted(len(self.faults), 'fault')}" if self.faults else ""
        text += ". This is no all-clear."
        for reason, place in list(self.reasons.items())[:1]:
            text += f" It could not compare {place}, since {reason}."
        return text

    def log_counts_if_due(self, now: float) -> None:
        if now >= self.next_count and self.calls > 1:
            self.next_count, self.pause = now + self.pause, min(2 * self.pause, LONGEST_PAUSE)
            self.log(self.counts())

    def skip(self, place: str, reason: str, details: str = "") -> None:
        if reason not in self.reasons:
            self.reasons[reason] = place
            self.log(f"could not compare {place}, since {reason}\n{details}".rstrip())

    def log(self, text: str) -> None:
        if self.logs is None:
            return
        with contextlib.suppress(OSError):
            self.logs.mkdir(parents=True, exist_ok=True)
            path = self.logs / f"{socket.gethostname()}-{os.getpid()}.log"
            with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"{time.strftime('%F %T')} {text}\n")

    def say(self, text: str) -> None:
        if self.logs is None:
            return
        self.log(text)
        rank = f" (rank {os.environ['RANK']})" if "RANK" in os.environ else ""
        with contextlib.suppress(
            OSError, ValueError, AttributeError
        ):  # The job may have closed it.
            sys.stderr.write(f"torch-reduce{rank}: {text}\n")
            sys.stderr.flush()

    def finish(self) -> None:
        if self.calls:
            self.say(self.counts())


ACTIVE: list[Job] = []  # The last one is in charge.
