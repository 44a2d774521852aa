"""The verdict on a model that has no program around it, so that both sides run on deep copies."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import types
from collections.abc import Iterator, Mapping
from typing import Any, Callable
from unittest import mock

import torch
import torch._dynamo
import torch._inductor.config
from torch import Tensor, nn

from ..capture.ownership import is_users_file, is_users_module
from ..common.errors import cause_of, first_line
from ..internals.core import no_dispatch_modes
from ..judging.fault import Fault, UsersTolerance
from ..judging.judge import Judge, Judgement
from ..judging.references import NO_MODE
from ..judging.results import Results, Section
from ..reruns.values import Table, arguments_by_name, parameters_of, state_of, variables_of
from .graph_check import judged_gradients
from .places import exception_fault
from .replay import Replay
from .snapshot import CannotCompare, Snapshot, Usage

COPIED = (Tensor, nn.Module, torch.optim.Optimizer, torch.Generator, list, dict, set, tuple)


def has_variables(value: Any, seen: set[int]) -> bool:
    """Whether it is data, or a function of the user's that reaches some."""
    if not inspect.isfunction(value):
        return not isinstance(value, (type, types.ModuleType, types.BuiltinFunctionType))
    is_users = is_users_file(value.__code__.co_filename) and not hasattr(value, "__wrapped__")
    if id(value) in seen or not is_users:
        return False
    seen.add(id(value))
    return any(has_variables(each, seen) for _, each in variables_of(value))


class Copier:
    """`copy.deepcopy` leaves a function as it is, with all that it reads and writes."""

    def __init__(self, memo: dict[int, Any]) -> None:
        self.memo = memo
        self.namespaces: dict[int, dict[str, Any]] = {}

    def copy(self, value: Any) -> Any:
        if inspect.ismethod(value):
            return types.MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if inspect.isfunction(value):
            # Dynamo knows some functions by their identity, as those of `allow_in_graph`.
            is_copied = has_variables(value, set())
            return self.memo.get(id(value)) or (self.copy_function(value) if is_copied else value)
        is_users = is_users_module(type(value).__module__) and not isinstance(value, type)
        for module in value.modules() if isinstance(value, nn.Module) else ():
            # Only leaves can be copied, and `weight_norm` keeps others.
            for x in vars(module).values():
                if isinstance(x, Tensor) and not x.is_leaf:
                    self.memo.setdefault(id(x), x.detach().clone())
        if isinstance(value, COPIED) or is_users or isinstance(value, functools.partial):
            return copy.deepcopy(value, self.memo)
        return value

    def copy_function(self, function: types.FunctionType) -> types.FunctionType:
        original = function.__globals__
        namespace = self.namespaces.setdefault(id(original), dict(original))
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        # Dynamo keeps what it compiles on the code, and its helpers in that code's globals.
        code = function.__code__.replace()
        new = self.memo[id(function)] = types.FunctionType(code, namespace, None, None, cells)
        new.__defaults__, new.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        vars(new).update(vars(function))
        cells_by_name = dict(zip(code.co_freevars, cells))
        for name, value in variables_of(function):
            if name in cells_by_name:
                cells_by_name[name].cell_contents = self.copy(value)
            else:
                namespace[name] = self.copy(value)
        return new


@contextlib.contextmanager
def as_if_compiling() -> Iterator[None]:
    with (
        mock.patch.object(torch.compiler, "is_compiling", lambda: True),
        mock.patch.object(torch.compiler, "is_dynamo_compiling", lambda: True),
    ):
        yield


class LiveCall(Replay):
    def __init__(self, model: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.model, self.args, self.kwargs = model, args, kwargs
        self.parameters = parameters_of(getattr(model, "forward", model))
        state = state_of(self.roots(model, args, kwargs)).items()
        named = {id(x): (k.name, x) for k, x in reversed(state) if k.section is Section.MEMORY}
        self.originals = list(reversed(named))
        names = [named[key][0] for key in self.originals]
        tensors = [named[key][1] for key in self.originals]
        self.alive = tensors  # So that their ids stay theirs.
        usage = Usage(needs_activations=True)
        eager = functools.partial(self.call_copy, lambda plain: plain)
        super().__init__(Snapshot(tensors, names, usage), usage, eager, self.lay_out)

    def roots(self, model: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
        name = type(model).__name__ if isinstance(model, nn.Module) else "self"
        return {**arguments_by_name(self.parameters, args, kwargs), name: model}

    def call_copy(self, compile_it: Callable[[Any], Any], tensors: list[Tensor]) -> Any:
        try:
            with no_dispatch_modes():
                copier = Copier(dict(zip(self.originals, tensors)))
                model = copier.copy(self.model)
                args = [copier.copy(value) for value in self.args]
                kwargs = {name: copier.copy(value) for name, value in self.kwargs.items()}
        except Exception as error:
            raise CannotCompare(f"it cannot be copied: {first_line(error)}") from error
        return compile_it(model)(*args, **kwargs), self.roots(model, args, kwargs)

    @staticmethod
    def lay_out(ending: Any, sharers: Mapping[int, str]) -> Results:
        result, roots = ending
        table = Table(Section.RESULT, sharers)
        table.add("result", result, follows_objects=True)
        return table.results | state_of(roots)

    def repeats(self) -> Iterator[Results]:
        yield from super().repeats()
        with as_if_compiling():
            yield self.attempt(NO_MODE)


@torch._inductor.config.patch(fallback_random=True)  # type: ignore[untyped-decorator]
def fault_in_live_call(
    model: Any,
    compile_it: Callable[[Any], Any],
    args: Any,
    kwargs: dict[str, Any],
    tolerance: UsersTolerance | None,
    *,
    gradients: bool,
) -> Fault | None:
    """Raises CannotCompare."""
    call = LiveCall(model, args, kwargs)
    compiled = functools.partial(call.call_copy, compile_it)

    def compare(expected: Results, actual: Results) -> Judgement:
        return Judge(expected, [actual], before=call.before, tolerance=tolerance).judge(call)

    try:
        eager = call.first(call.eager)
    except CannotCompare:
        raise
    except Exception as error:
        raise CannotCompare(f"uncompiled, a copy of it raises: {first_line(error)}") from error
    try:
        run = call.first(compiled)
    except Exception as error:
        if cause_of(error):
            raise CannotCompare(first_line(error)) from error
        return exception_fault(error, "run")
    judgement = compare(call.results_of(eager), call.results_of(run))
    del eager, run
    if judgement.fault is None and gradients:
        judgement = judged_gradients(call, compiled, compare)
    return judgement.fault
