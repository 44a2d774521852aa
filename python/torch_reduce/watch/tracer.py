"""Writes the trace of a rerun: what enters and leaves compiled code, and the files written."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import hashlib
import importlib
import json
import multiprocessing
import os
import sys
import threading
import time
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor

from ..capture.plain import run_plainly
from ..common.tensor_files import memory_of
from ..internals.core import no_torch_function, storage_key
from ..internals.dynamo import Unsupported
from ..judging.results import Key, Results, Section, is_dense
from ..judging.rounding import Jittered
from ..judging.tolerance import SAMPLE
from ..reruns.conditions import Backend
from ..reruns.tensors import TensorFile
from ..reruns.trace import Flag, Stage
from ..reruns.values import Table, arguments_by_name, state_of
from .event_log import Place
from .global_state import is_capturing, torch_streams
from .graphs import ALIGNED_CHECKPOINTS
from .places import exception_fault, lines_in
from .sites import Site
from .surroundings import Surroundings

# These calls of a function, and then each power of two, are recorded in detail.
FIRST_DETAILED_CALLS = 4
MOST_DETAILED_ELEMENTS = 1 << 16
# Far more than rounding, so that these runs take another turn before a compiled one would.
JITTER_UNITS = 256
MOST_TEXT_BYTES, MOST_FILE_BYTES = 8 << 20, 1 << 30


@dataclass
class TracedCall:
    name: str
    place: Place
    is_in_order: bool
    is_detailed: bool
    roots: dict[str, Any]
    sharers: dict[int, str]
    before: list[Any] = dataclasses.field(default_factory=list)  # The rows of its roots' tensors.
    later: collections.Counter[Stage] = dataclasses.field(default_factory=collections.Counter)


class Recent(threading.local):
    call: TracedCall | None = None


def is_in_order() -> bool:
    """Other threads and the processes of a pool take their tasks as they come."""
    is_rank = torch.distributed.is_available() and torch.distributed.is_initialized()
    is_own_process = is_rank or multiprocessing.parent_process() is None
    return is_own_process and threading.current_thread() is threading.main_thread()


def rank() -> str:
    is_rank = torch.distributed.is_available() and torch.distributed.is_initialized()
    return str(torch.distributed.get_rank()) if is_rank else os.environ.get("RANK", "")


def streams_digest() -> str:
    host, *gpus = torch_streams()
    # A compiler may start CUDA, whose state is a seed and an offset. Only a draw counts.
    streams = [host, *(state for state in gpus if state[8:].any())]
    return hashlib.sha1(b"".join(bytes(memory_of(stream)) for stream in streams)).hexdigest()


def gradient_of(tensor: Tensor) -> Tensor:
    """Whether zeros or None does harm shows in what the program makes of it."""
    return torch.zeros_like(tensor) if tensor.grad is None else tensor.grad


def handle_of(tensor: Tensor) -> Callable[[], Tensor | None]:
    """PyTorch cannot swap a parameter that has a weakref."""
    return (lambda: tensor) if isinstance(tensor, torch.nn.Parameter) else weakref.ref(tensor)


def content_of(file: Path) -> Any:
    """What a binary file holds, as far as it can be read without running anything."""
    with contextlib.suppress(Exception):
        if file.suffix == ".npy":
            return sys.modules["numpy"].load(file)
        return torch.load(file, map_location="cpu", weights_only=True)
    return hashlib.sha1(file.read_bytes()).hexdigest()


class Tracer:
    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings, self.conditions = surroundings, surroundings.conditions
        self.is_finished = False
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.tensors: TensorFile | None = None
        self.counts: collections.Counter[str] = collections.Counter()
        self.recent = Recent()
        self.trained: dict[str, Callable[[], Tensor | None]] = {}  # Until the next backward pass.

    def prepare_dynamo(self) -> dict[str, Any]:
        """Returns the config entries that it sets."""
        # Dynamo would draw PyTorch's random numbers in the place of NumPy's.
        entries = {"torch._dynamo.config.use_numpy_random_stream": True}
        if self.conditions.aligns_random or self.conditions.backend != Backend.OWN:
            entries |= {f"torch._functorch.config.{k}": v for k, v in ALIGNED_CHECKPOINTS.items()}
        if self.conditions.aligns_random:
            entries["torch._inductor.config.fallback_random"] = True
        for entry, value in entries.items():
            config, _, name = entry.rpartition(".")
            setattr(importlib.import_module(config), name, value)
        if self.conditions.is_disturbed:
            torch._dynamo.utils.counters["stats"].update(unique_graphs=1, calls_captured=1)
        return entries

    def note_stand_in(self) -> None:
        self.surroundings.flag(Flag.STAND_IN)

    def note_own_rounding(self) -> None:
        self.surroundings.flag(Flag.OWN_ROUNDING)

    def append(self, line: dict[str, Any]) -> None:
        with (self.surroundings.folder / f"{os.getpid()}.trace").open("ab", buffering=0) as file:
            file.write(json.dumps({**line, "time": time.monotonic()}).encode() + b"\n")

    def rows_of(self, results: Results, place: Place, *, is_detailed: bool) -> list[Any]:
        with self.lock, no_torch_function():
            if self.tensors is None:
                self.tensors = TensorFile(self.surroundings.folder / f"{os.getpid()}.tensors")
                self.append({"label": f"{rank()} {place.function}", "words": sys.argv[1:]})
            if is_capturing():  # Nothing has been computed yet.
                return []
            return self.tensors.rows_of(results, MOST_DETAILED_ELEMENTS if is_detailed else SAMPLE)

    def write(
        self,
        call: TracedCall,
        stage: Stage,
        rows: list[Any],
        place: Place | None = None,
        error: Exception | None = None,
    ) -> None:
        if self.is_finished:
            return
        place = place or call.place
        call.later[stage] += 1
        self.append(
            {
                "name": f"{call.name}|{stage.value} {call.later[stage]}",
                "stage": stage.value,
                "is_in_order": call.is_in_order,
                "place": vars(place),
                "lines": lines_in(place.file),
                # Dynamo has types of its own for what the program's code raises.
                "rows": [[Section.STATE, "the ending", "", "an exception"]] if error else rows,
                "before": call.before if stage is Stage.LEAVING else [],
                "fault": error and vars(exception_fault(error, "run")),
                "streams": streams_digest() if call.is_in_order else "",
                "is_refusal": isinstance(error, Unsupported),
            }
        )

    def begin_call(self, place: Place, site: Site, args: Any, kwargs: dict[str, Any]) -> TracedCall:
        named = arguments_by_name(site.parameters, args, kwargs)
        table = Table(Section.STATE)
        for name, value in named.items():
            table.add(f"the argument {name}", value, follows_objects=False)
        in_order, number = is_in_order(), place.call
        is_detailed = in_order and (number <= FIRST_DETAILED_CALLS or not number & (number - 1))
        rows = self.rows_of(table.results, place, is_detailed=is_detailed)
        name = place.function
        if not in_order:
            content = [row[3]["digest"] if isinstance(row[3], dict) else row[3] for row in rows]
            name += f" {rank()} {hashlib.sha1(repr(content).encode()).hexdigest()}"
        with self.lock:
            self.counts[name] += 1
            name = f"{name} {self.counts[name]}"
        sharers = {
            storage_key(x): f"that of {key.name}"
            for key, x in reversed(table.results.items())
            if isinstance(x, Tensor) and is_dense(x)
        }
        roots = {**named, site.name: site.module, "self": site.function}
        roots = {key: x for key, x in roots.items() if x is not None}
        call = self.recent.call = TracedCall(name, place, in_order, is_detailed, roots, sharers)
        if is_detailed:
            memory = {k: x for k, x in state_of(roots).items() if k.section is Section.MEMORY}
            call.before = self.rows_of(memory, place, is_detailed=True)
        self.write(call, Stage.ENTERING, rows)
        if sum(self.counts.values()) == 1:
            time.sleep(self.surroundings.delay)
        return call

    @contextlib.contextmanager
    def rounding_otherwise(self) -> Iterator[None]:
        if self.conditions.jitter is None or is_capturing():
            yield
            return
        with run_plainly(), Jittered(self.conditions.jitter, {}, JITTER_UNITS):
            yield

    @contextlib.contextmanager
    def calling(self, call: TracedCall) -> Iterator[None]:
        if message := self.conditions.refused.get(f"{call.name}|{Stage.LEAVING.value} 1"):
            raise Unsupported(message)
        self.surroundings.region.is_compiled = True
        try:
            with self.rounding_otherwise():
                yield
        finally:
            self.surroundings.region.is_compiled = False

    def end_call(self, call: TracedCall, result: Any, error: Exception | None) -> None:
        roots, call.roots = call.roots, {}
        table = Table(Section.RESULT, call.sharers)
        table.add("result", result, follows_objects=not isinstance(result, torch.nn.Module))
        results = table.results
        if call.is_detailed and error is None:
            results |= state_of(roots)
            for key, x in list(results.items()):
                if isinstance(x, Tensor) and x.requires_grad:
                    self.trained[key.name] = handle_of(x)
                    if x.is_leaf:  # The call may run a backward pass itself.
                        results[Key(Section.GRADIENT, f"{key.name}.grad")] = gradient_of(x)
        rows = self.rows_of(results, call.place, is_detailed=call.is_detailed)
        self.write(call, Stage.LEAVING, rows, error=error)
        if self.conditions.reseeds and call.is_in_order and not is_capturing():
            torch.manual_seed(zlib.crc32(call.name.encode()))

    def end_backward(self, place: Place, gradients: Any, error: Exception | None) -> None:
        call = self.recent.call
        if call is None:
            return
        table = Table(Section.GRADIENT)
        table.add("the result of torch.autograd.grad", gradients or (), follows_objects=False)
        trained, self.trained = (self.trained, {}) if call.is_in_order else ({}, self.trained)
        for name, handle in trained.items():
            tensor = handle()
            if tensor is not None and (tensor.is_leaf or tensor.retains_grad):
                table.results[Key(Section.GRADIENT, f"{name}.grad")] = gradient_of(tensor)
        rows = self.rows_of(table.results, place, is_detailed=call.is_detailed)
        self.write(call, Stage.BACKWARD, rows, place, error)

    def note(self, name: str, value: Any) -> None:
        """A value that the program shows in some other way."""
        if (call := self.recent.call) is not None:
            table = Table(Section.STATE)
            table.add(name, value, follows_objects=False)
            self.write(call, Stage.OTHER, self.rows_of(table.results, call.place, is_detailed=True))

    def finish(self) -> None:
        if self.is_finished or self.recent.call is None:
            return
        self.surroundings.is_listening = False
        for path in list(self.surroundings.written):
            file = Path(path)
            if not file.is_file() or file.stat().st_size > MOST_FILE_BYTES:
                continue
            try:
                if file.stat().st_size > MOST_TEXT_BYTES:
                    raise UnicodeError
                self.append({"file": path, "text": file.read_text(encoding="utf-8")})
            except UnicodeError:
                self.recent.call = TracedCall(path, self.recent.call.place, False, True, {}, {})
                self.note(f"the file {file.name!r}", content_of(file))
        self.is_finished = True
