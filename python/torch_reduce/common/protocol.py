"""What a worker can say to the reducer. workers/protocol.h is the reducer's side."""

from __future__ import annotations

import dataclasses
import json
import socket
from collections.abc import Iterator
from typing import Any, Literal

Stage = Literal["reference", "subject", "report", "judging"]
Cause = Literal["input", "unknown_op", "invalid_program", "out_of_memory", "cannot_write", "tool"]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection

    def requests(self) -> Iterator[Any]:
        return map(json.loads, self.connection.makefile("rb"))

    def announce(self, stage: Stage, run: int = 0) -> None:
        self.send(type="announcement", stage=stage, run=run)

    def answer(self, body: object, *, spoiled: bool = False) -> None:
        self.send(type="answer", body=body, spoiled=spoiled)

    def fail(self, cause: Cause, message: str, *, spoiled: bool) -> None:
        self.send(type="failure", cause=cause, message=message, spoiled=spoiled)

    def report_exit(self, status: int, signal: int) -> None:
        self.send(type="exit", status=status, signal=signal)

    def send(self, **message: object) -> None:
        # Neither a lone surrogate nor a NaN is JSON.
        text = json.dumps(message, ensure_ascii=False, allow_nan=False, default=dataclasses.asdict)
        self.connection.sendall(text.encode(errors="replace") + b"\n")
