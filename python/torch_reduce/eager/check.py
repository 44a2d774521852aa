"""Follows the program's ops, and compares each kind of call when it first appears."""

from __future__ import annotations

import atexit
import collections
import functools
import os
import sys
import threading
import time
from typing import Any, Callable
from unittest import mock

import torch
from torch import Tensor

from ..capture import in_process
from ..capture.compilation import Compilation
from ..capture.copies import copied
from ..capture.recorder import tensors_in
from ..common.errors import cause_of
from ..internals.core import (
    HigherOrderOperator,
    TorchDispatchMode,
    in_main_thread_too,
    in_this_thread,
    is_faking,
    storage_key,
    tree_map_only,
)
from ..judging.fault import Fault
from ..judging.floats import is_inexact
from ..judging.references import Outside
from ..judging.results import Results, is_dense
from ..judging.rounding import aten_name, written_parameters
from ..references.float64 import in_float64
from ..references.other_python import interpreter
from ..watch.event_log import Place
from ..watch.global_state import is_capturing
from ..watch.places import exception_fault, place_of, users_line
from ..watch.watcher import Watcher
from .call import OpCall
from .ops import (
    OF_THE_DTYPE,
    READ_WHAT_ITS_DEVICE_SAVED,
    computes,
    defined_results,
    is_defined,
    named_arguments,
)

# Later calls of a kind are compared while that has taken no more than this of the program's time.
SHARE_FOR_SAMPLES, SECONDS_FOR_SAMPLES = 0.15, 2.0
CALLS_IN_A_ROW = 8  # After these, the gaps between the samples of a kind grow.
ALIGNMENT = 16


def form_of(value: Any, storages: dict[int, int]) -> Any:
    """All that may choose a kernel. A learning rate would make each call a new kind."""
    if isinstance(value, Tensor):
        if not is_dense(value):
            return value.layout, value.dtype
        shared = storages.setdefault(storage_key(value), len(storages))
        offset = value.storage_offset() % ALIGNMENT
        return value.shape, value.stride(), value.dtype, value.device, offset, shared
    if isinstance(value, (list, tuple)):
        return tuple(form_of(each, storages) for each in value)
    if isinstance(value, (float, complex)):
        return value if value in (0, 1) else type(value)
    return type(value) if isinstance(value, (torch.Generator, torch.ScriptObject)) else value


def wait_for_devices(values: Any) -> None:
    """By a copy to the host, since not every plug-in has `torch.accelerator.synchronize`."""
    for device in {x.device for x in tensors_in(values) if not x.is_cpu}:
        torch.empty(1, device=device).cpu()


def size_of(values: Any) -> dict[str, Any]:
    tensors = tensors_in(values)
    device = next((x.device.type for x in tensors if not x.is_cpu), "cpu")
    elements = sum(x.numel() for x in tensors)
    return {"ops": 1, "elements": elements, "device": device, "backend": "none"}


@functools.cache
def interpreter_of(_process: int, python: str) -> Any:
    with mock.patch.dict(os.environ, TORCH_REDUCE_UNWATCHED="1"):
        return interpreter(python)


class OpCheck(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.watcher, self.events = watcher, watcher.events
        reference = watcher.request.op_reference
        assert reference is not None
        self.device, self.python = reference["device"], reference["python"]
        self.device_type = self.device and torch.device(self.device).type
        self.outside: Outside = "" if self.device else "python" if self.python else "float64"
        self.calls: collections.Counter[Any] = collections.Counter()  # By op.
        self.kinds: collections.Counter[Any] = collections.Counter()
        self.due: dict[Any, int] = {}  # By kind, the call that is to be compared next.
        self.costs: dict[Any, float] = {}  # By kind, the seconds of its latest comparison.
        self.start, self.own_seconds, self.sampling_seconds = time.monotonic(), 0.0, 0.0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, HigherOrderOperator) or is_faking() or self.watcher.is_busy():
            return func(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # The subclass comes back with its inner tensors.
        if not computes(func) or is_capturing() or not self.is_under_test(func, args, kwargs):
            return func(*args, **kwargs)
        if 0 < self.watcher.request.max_calls <= self.events.counts["op_calls"]:
            self.events.tell("stopped")
            self.events.halt()
        self.calls[func] += 1
        self.events.counts["op_calls"] += 1
        kind = func, form_of((args, *kwargs.items()), {})
        count = self.kinds[kind] = self.kinds[kind] + 1
        now = time.monotonic()
        if count > 1 and (count < self.due[kind] or self.costs[kind] > self.seconds_left(now)):
            return func(*args, **kwargs)
        self.due[kind] = count + 1 + count // CALLS_IN_A_ROW
        self.costs[kind] = 0
        try:
            return self.checked(func, args, kwargs, is_new=count == 1)
        finally:
            seconds = time.monotonic() - now
            # The very first also waits for the reference to start.
            self.costs[kind] = seconds if self.own_seconds else 0
            self.own_seconds += seconds
            self.sampling_seconds += seconds if count > 1 else 0

    def seconds_left(self, now: float) -> float:
        programs_own = now - self.start - self.own_seconds
        return SECONDS_FOR_SAMPLES + SHARE_FOR_SAMPLES * programs_own - self.sampling_seconds

    def is_under_test(self, op: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        tensors = [x for each in args for x in (each if type(each) is list else [each])]
        tensors = [x for x in tensors if isinstance(x, Tensor)]
        devices = {x.device.type for x in tensors} | {getattr(kwargs.get("device"), "type", "")}
        if "meta" in devices:
            return False
        if self.outside == "float64":
            is_narrow = any(x.is_floating_point() and x.element_size() in (2, 4) for x in tensors)
            return is_narrow and aten_name(op).rstrip("_") not in OF_THE_DTYPE
        return bool(self.python or devices - {"", self.device_type})

    def reference(self, call: OpCall) -> Results | None:
        """None if there is none, and empty where it could tell nothing."""
        function: Callable[..., Any] = call.run
        if self.outside == "float64":
            function = in_float64(call.run)
        elif self.python:

            def function(*tensors: Tensor) -> Any:
                run = interpreter_of(os.getpid(), self.python)
                return run(call.source(), *tensors)

        try:
            results = call.results(function)
        except (EOFError, BrokenPipeError):  # It has crashed.
            interpreter_of.cache_clear()
            return None
        except Exception as error:
            if cause_of(error):
                raise
            return None
        # A comparison with 0.1 is another in each dtype.
        if self.outside == "float64" and not any(is_inexact(x.dtype) for x in results.values()):
            return {}
        return results

    def prepared(self, op: Any, args: Any, kwargs: dict[str, Any]) -> tuple[OpCall, Results] | None:
        is_plain = op.namespace == "aten" and all(map(is_dense, tensors_in((args, kwargs))))
        try:
            if is_plain and not is_defined(op, named_arguments(op, args, kwargs)):
                return None
        except (RuntimeError, IndexError):  # The real call will raise too.
            return None
        is_plain &= not self.device or aten_name(op) not in READ_WHAT_ITS_DEVICE_SAVED
        call = OpCall(op, args, kwargs, self.device, self.outside) if is_plain else None
        reference = self.reference(call) if call else None
        if reference is None and self.watcher.is_news("no reference", op):
            self.events.tell("no reference", op=str(op.overloadpacket).removeprefix("aten."))
        return (call, reference) if call and reference else None

    def checked(self, op: Any, args: Any, kwargs: dict[str, Any], *, is_new: bool) -> Any:
        watcher, counts = self.watcher, self.events.counts
        wait_for_devices((args, kwargs))  # What an earlier op has done is not this one's fault.
        place = place_of(str(op), self.calls[op])
        if not place.file:  # A device's backward has a thread of its own.
            main = sys._current_frames().get(threading.main_thread().ident or 0)
            place.file, place.line = users_line(main)
        if tensors_in(args) and watcher.is_news("size"):
            self.events.tell("size", size=size_of(args))
        prepared, before = None, (args, kwargs)
        with watcher.graphs.judging(place):
            prepared = self.prepared(op, args, kwargs)
            if prepared and written_parameters(op):
                before = copied(before)
        with self.events.doing("running", place):
            try:
                result = op(*args, **kwargs)
                wait_for_devices((args, result))
            except Exception as error:
                self.note_error(place, error, has_reference=prepared is not None)
                raise
        if prepared is None:
            return result
        counts["calls"] += 1
        counts["graphs"] += is_new
        fault = None
        with watcher.graphs.judging(place):
            call, reference = prepared
            fault = call.judged(reference, result, watcher.graphs.tolerance).fault
        if fault is not None:
            self.report(place, fault, op, *before)
        return result

    def note_error(self, place: Place, error: Exception, *, has_reference: bool) -> None:
        """Most are the program's own, as that of two dtypes, which float64 does not share."""
        # PyTorch has no types of exception for these.
        is_internal = any(x in str(error) for x in ("illegal", "misaligned", "INTERNAL ASSERT"))
        if not cause_of(error) and (is_internal or (has_reference and self.python)):
            self.events.tell("raised", place=place, fault=exception_fault(error, "run"))

    def captures(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        captures, named = self.watcher.new_captures(), named_arguments(op, args, kwargs)
        names = [each.name for each in op._schema.arguments[: len(args)]]

        def run(**given: Any) -> Any:
            # By position, since an op of Python's own takes the keyword `self` for itself.
            leading = [given.pop(name) for name in names]
            return defined_results(op, named, op(*leading, **given))

        with captures.noting_refusal(), torch.no_grad():
            given = tree_map_only(Tensor, Tensor.detach, {**dict(zip(names, args)), **kwargs})
            capture = in_process.capture(
                run, (), captures.new_recorder(), dynamic=False, kwargs=given
            )
            captures.write(capture, Compilation("none"), [], is_whole_call=False)
        return captures

    def report(self, place: Place, fault: Fault, op: Any, args: Any, kwargs: Any) -> None:
        self.events.tell("fault", place=place, fault=fault, size=size_of((args, kwargs)))
        if self.watcher.request.captures:
            with self.watcher.own_work(place):
                self.events.tell("captures", **self.captures(op, args, kwargs).as_fields())
        self.events.halt()


def watch_ops(watch: Callable[[], Watcher]) -> None:
    watcher = watch()
    watcher.events.write_status()
    atexit.register(watcher.events.write_status)
    check = OpCheck(watcher)
    check.__enter__()  # type: ignore[no-untyped-call]
    if threading.current_thread() is not threading.main_thread():
        in_main_thread_too(check)
    start = threading.Thread.start

    def start_checked(thread: threading.Thread) -> None:
        """A dispatch mode holds only in its own thread."""
        run = thread.run

        def run_checked() -> None:
            with in_this_thread(check):
                run()

        vars(thread)["run"] = run_checked
        start(thread)

    mock.patch.object(threading.Thread, "start", start_checked).start()
