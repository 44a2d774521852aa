"""The program check of a command, whose reruns the reducer makes. See oracles/reruns.h."""

from __future__ import annotations

import dataclasses
import importlib
import json
import socket
import threading
from pathlib import Path

from ..common.protocol import Channel
from ..judging.fault import users_tolerance
from .comparison import check_program
from .conditions import Conditions
from .trace import Trace


def main() -> None:
    channel = Channel(socket.socket(fileno=3))
    replies = channel.requests()
    request = next(replies)
    if request["overlaps"]:  # Otherwise a difference would wait for PyTorch's import.
        judge = f"{__package__}.records"
        threading.Thread(target=importlib.import_module, args=[judge], daemon=True).start()
    traces: dict[str, Trace] = {}

    def rerun(conditions: Conditions) -> Trace:
        fields = dataclasses.asdict(conditions)
        if (key := json.dumps(fields)) not in traces:
            channel.send(rerun=fields)
            reply = next(replies)
            folder = Path(reply["folder"])
            traces[key] = Trace(folder, folder / "output", ends_well=reply["ends_well"])
        return traces[key]

    def ahead(conditions: Conditions) -> None:
        channel.send(ahead=dataclasses.asdict(conditions))

    tolerance = users_tolerance(request["rtol"], request["atol"])
    options = {name: request[name] for name in ("says_compiling", "reuses_outputs")}
    finding = check_program(rerun, tolerance, ahead if request["overlaps"] else None, **options)
    channel.send(**dataclasses.asdict(finding))
