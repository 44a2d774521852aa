"""Keeps calls of the user's own kernels, autograd functions and custom ops, with their source."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.autograd.function import Function, FunctionCtx

from ..common.errors import Unusable
from ..common.tensor_files import same_bytes
from ..internals.core import no_dispatch_modes, storage_key
from .definitions import bare_function
from .kept import (
    CannotKeep,
    KeptCall,
    defining,
    fields_named,
    require_plain_arguments,
    run_plainly,
    write_down,
)
from .ownership import PACKAGE, is_users_module
from .recorder import Recorder, tensors_in


def as_returned(result: Any) -> list[Any]:
    """For `write_down`."""
    if not isinstance(result, tuple):
        return [] if result is None else [result]
    return [list(result)] if len(result) == 1 else list(result)


def keep_launch(
    recorder: Recorder, kernel: Any, launch: Any, grid: Any, args: Any, kwargs: dict[str, Any]
) -> Any:
    if not recorder.is_listening():
        return launch(*args, **kwargs)
    name = kernel.fn.__name__
    signature = inspect.signature(kernel.fn)
    own = {key: value for key, value in kwargs.items() if key in signature.parameters}
    given = signature.bind(*args, **own)
    given.apply_defaults()
    options = {key: value for key, value in kwargs.items() if key not in own}
    try:
        require_plain_arguments([*given.args, *options.values()])
        with defining(recorder) as definitions:
            definitions.add(name, kernel)
    except CannotKeep as reason:
        raise Unusable(f"the Triton kernel {name} cannot be kept: {reason}") from reason
    sizes, listed = fields_named("grid", grid(given.arguments) if callable(grid) else grid)
    arguments = [
        f"{key}={{{key}}}" if "constexpr" in str(parameter.annotation) else f"{{{key}}}"
        for key, parameter in signature.parameters.items()
    ]
    if sorted(arguments, key=lambda text: "=" in text) != arguments:
        arguments = [f"{{{key}}}" for key in signature.parameters]
    spelling = f"{name}[({listed}{',' * (len(sizes) == 1)})]({', '.join(arguments)}{{*}})"
    call = KeptCall(name, spelling, sizes | given.arguments)
    call.keywords = {key: (value, None) for key, value in options.items()}
    tensors = tensors_in(given.args)
    for tensor in tensors:  # An input is recorded as it was before.
        recorder.value_of(tensor)
    with no_dispatch_modes():
        before = [tensor.clone() for tensor in tensors]
        result = launch(*args, **kwargs)
        changed = [new for old, new in zip(before, tensors) if not same_bytes(old, new)]
    # Fresh memory may have held the very same result.
    call.written = {*map(storage_key, changed)} | ({*map(storage_key, tensors)} & recorder.blank)
    recorder.blank -= call.written
    write_down(recorder, call, [])
    return result


def keep_function(recorder: Recorder, kind: Any, forward: Any, *given: Any) -> Any:
    """Autograd calls this in the place of `forward`, and has switched gradients off."""
    args = given[1:] if given and isinstance(given[0], FunctionCtx) else given
    if not recorder.is_listening() or not recorder.was_grad_enabled:
        return forward(*given)
    try:
        require_plain_arguments(args)
        with defining(recorder) as definitions:
            definitions.add_source(kind.__name__, kind)
    except CannotKeep as reason:
        recorder.losses.append(f"of {kind.__name__}, only the forward is captured: {reason}")
        return forward(*given)
    fields, listed = fields_named("argument", args)
    call = KeptCall(kind.__name__, f"{kind.__name__}.apply({listed})", fields)
    result = run_plainly(recorder, call, lambda: forward(*given))
    with torch.enable_grad():
        write_down(recorder, call, as_returned(result))
    return result


def foreign_functions(base: Any = Function) -> Iterator[Any]:
    for kind in base.__subclasses__():
        if kind.__module__.partition(".")[0] not in ("torch", PACKAGE.name):
            yield kind
        yield from foreign_functions(kind)


@contextlib.contextmanager
def keeping_functions(recorder: Recorder) -> Iterator[None]:
    """`apply` may have been looked up long ago, but autograd looks `forward` up at each call."""

    def hook(kind: Any, forward: Any) -> Any:
        @functools.wraps(forward)
        def kept_forward(*given: Any) -> Any:
            return keep_function(recorder, kind, forward, *given)

        return staticmethod(kept_forward)

    with contextlib.ExitStack() as stack:
        for kind, forward in {kind: kind.forward for kind in foreign_functions()}.items():
            stack.enter_context(mock.patch.object(kind, "forward", hook(kind, forward)))
        yield


def custom_op_text(op: Any, implementation: Any, maker: str) -> tuple[str, list[Any]]:
    """Its definition, and the functions in that."""
    name = op._name
    arguments = op._opoverload._schema.arguments
    written = tuple(each.name for each in arguments if each.alias_info and each.alias_info.is_write)
    schema = "" if implementation.__annotations__ else f", schema={op._schema!r}"
    parts = [
        f"@torch.library.{maker}({op._qualname!r}, mutates_args={written!r}{schema})\n"
        + bare_function(implementation, name)
    ]
    functions = [implementation]
    if op._abstract_fn not in (None, implementation):
        parts.append(f"@{name}.register_fake\n{bare_function(op._abstract_fn, f'{name}_fake')}")
        functions.append(op._abstract_fn)
    if op._backward_fn is not None:
        roles = {"backward": op._backward_fn, "setup_context": op._setup_context_fn}
        roles = {role: function for role, function in roles.items() if function is not None}
        parts += [bare_function(function, f"{name}_{role}") for role, function in roles.items()]
        setup = f", setup_context={name}_setup_context" * (len(roles) > 1)
        parts.append(f"{name}.register_autograd({name}_backward{setup})")
        functions += roles.values()
    return "\n\n".join(parts), functions


def keep_custom_op(recorder: Recorder, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """NotImplemented for an op that is not the user's own, or not made by `custom_op`."""
    registry = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    op = registry.get(func._schema.name)
    if op is None or len(op._backend_fns) > 1:
        return NotImplemented
    implementation, maker = op._init_fn, "custom_op"
    if implementation.__module__ == "torch._library.triton":
        implementation, maker = inspect.getclosurevars(implementation).nonlocals["fn"], "triton_op"
    if not is_users_module(implementation.__module__):
        return NotImplemented
    try:
        with defining(recorder) as definitions:
            definitions.add_text(op._name, op, *custom_op_text(op, implementation, maker))
    except CannotKeep as reason:
        recorder.losses.append(f"the op {op._qualname} cannot be kept: {reason}")
        return NotImplemented
    fields = dict(zip((argument.name for argument in func._schema.arguments), args))
    listed = [f"{{{name}}}" for name in fields] + [f"{name}={{{name}}}" for name in kwargs]
    call = KeptCall(op._name, f"{op._name}({', '.join(listed)})", fields | kwargs)
    with recorder:
        result = run_plainly(recorder, call, lambda: implementation(*args, **kwargs))
    write_down(
        recorder, call, [result] if isinstance(result, (list, Tensor)) else as_returned(result)
    )
    return result
