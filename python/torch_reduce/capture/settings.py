"""What the user told the compiler, as Python that a reproducer can run."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import json
import os
import sys
import textwrap
import types
import warnings
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from .ownership import is_users_module

CONFIGS = ("torch._inductor.config", "torch._dynamo.config", "torch._functorch.config")
# Workers decide these themselves.
IGNORED = ("cache", "compile_threads", "trace.", "debug_dir", "repro_", "suppress_errors")
VARIABLES = ("TORCHINDUCTOR_", "TORCHDYNAMO_", "TORCH_COMPILE_")
# Each statement with an expression for its present argument, and that argument's default.
CALLS = {
    "torch.set_float32_matmul_precision": ("torch.get_float32_matmul_precision()", "highest"),
    "torch.use_deterministic_algorithms": ("torch.are_deterministic_algorithms_enabled()", False),
    **{
        f"torch.backends.cuda.enable_{kernel}_sdp": (
            f"torch.backends.cuda.{kernel}_sdp_enabled()",
            True,
        )
        for kernel in ("flash", "mem_efficient", "math", "cudnn")
    },
}
# Under torch.backends, with their defaults.
FLAGS = {
    "cudnn.enabled": True,
    "cudnn.allow_tf32": True,
    "cudnn.benchmark": False,
    "cudnn.deterministic": False,
    "mkldnn.enabled": True,
    "mkldnn.deterministic": False,
    "mkldnn.conv.fp32_precision": "none",
    "mkldnn.rnn.fp32_precision": "none",
    "cuda.matmul.allow_fp16_reduced_precision_reduction": True,
    "cuda.matmul.allow_bf16_reduced_precision_reduction": True,
    "cuda.matmul.allow_fp16_accumulation": False,
}
# Reading an old switch raises once these finer ones contradict it.
FINER_FLAGS = {
    "torch.get_float32_matmul_precision()": ("cuda.matmul", "mkldnn.matmul"),
    "torch.backends.cudnn.allow_tf32": ("cudnn.conv", "cudnn.rnn"),
}


class NoSource(Exception):
    """The value cannot be written as Python."""


def literal(value: object) -> str:
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError) as error:
        raise NoSource from error
    return repr(value)


def names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def define(name: str, value: Any, lines: dict[str, str]) -> None:
    """Adds the statements that bind `name`, after those for what its code refers to."""
    if name in lines or value is torch:
        return
    if isinstance(value, torch._ops._OpNamespace):
        lines[name] = f"{name} = torch.ops.{value.name}"
    elif inspect.ismodule(value):
        lines[name] = f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
    elif not inspect.isfunction(value) and not inspect.isclass(value):
        lines[name] = f"{name} = {literal(value)}"
    elif is_users_module(value.__module__) or "<" in value.__qualname__:
        define_from_source(name, value, lines)
    else:
        lines[name] = f"from {value.__module__} import {value.__name__} as {name}"


def define_from_source(name: str, value: Any, lines: dict[str, str]) -> None:
    try:
        source = textwrap.dedent(inspect.getsource(value))
    except (OSError, TypeError) as error:
        raise NoSource from error
    if value.__name__ != name or "<lambda>" in value.__qualname__:
        raise NoSource
    lines[name] = ""  # It may refer to itself.
    members = [value] if inspect.isfunction(value) else list(vars(value).values())
    for function in filter(inspect.isfunction, members):
        visible = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        for used in dict.fromkeys(names_in(compile(source, "", "exec"))):
            if used in visible and used != "__name__":
                define(used, visible[used], lines)
    del lines[name]
    lines[name] = f"\n{source}"


def assignment(target: str, value: Any) -> str:
    with contextlib.suppress(NoSource):
        return f"{target} = {literal(value)}"
    lines: dict[str, str] = {}
    if inspect.isfunction(value):
        define(value.__name__, value, lines)
        return "\n".join([*lines.values(), f"{target} = {value.__name__}"])
    if not callable(value) or getattr(value, "__dict__", None) != {}:
        raise NoSource
    define(type(value).__name__, type(value), lines)
    return "\n".join([*lines.values(), f"{target} = {type(value).__name__}()"])


def source_of(function: Any) -> str:
    """A module that defines the function under its own name."""
    if not inspect.isfunction(function):
        raise NoSource
    lines: dict[str, str] = {}
    define(function.__name__, function, lines)
    return "\n".join(["import torch", *lines.values()])


def entries_of(config: Any) -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Reading a deprecated entry warns.
        return {
            key: getattr(config, key)
            for key, entry in config._config.items()
            if not any(part in key for part in IGNORED) and not getattr(entry, "alias", None)
        }


def changed_config() -> dict[str, Any]:
    """The entries that are not at their defaults, by their full names."""
    changed = {}
    for module in CONFIGS:
        config = importlib.import_module(module)
        for key, value in entries_of(config).items():
            has_table = "_default" in vars(config)
            default = config._default[key] if has_table else config._config[key].default
            # Values are copies of the defaults: sets may differ in order, and objects in identity.
            if value != default and repr(value) != repr(default):
                changed[f"{module}.{key}"] = value
    return changed


@functools.cache
def defaults_without_variables(module: str) -> dict[str, Any]:
    """A config reads the environment as it is imported, so it is imported again without."""
    name = f"{module}_without_variables"
    spec: Any = importlib.util.spec_from_file_location(name, sys.modules[module].__file__)
    config = importlib.util.module_from_spec(spec)
    others = {key: value for key, value in os.environ.items() if not key.startswith(VARIABLES)}
    with mock.patch.dict(os.environ, others, clear=True):
        sys.modules[name] = config
        spec.loader.exec_module(config)
        return entries_of(config)


def config_from_variables() -> dict[str, Any]:
    names = [name.lower() for name in os.environ if name.startswith(VARIABLES)]
    if all(any(part in name for part in IGNORED) for name in names):
        return {}
    return {
        f"{module}.{key}": value
        for module in CONFIGS
        for key, value in entries_of(importlib.import_module(module)).items()
        if isinstance(value, (bool, int, float, str))
        and defaults_without_variables(module).get(key, value) != value
    }


def changed_switches() -> Iterator[str]:
    switches = [(f"{call}({{!r}})", *reader) for call, reader in CALLS.items()]
    for flag, default in FLAGS.items():
        switches.append((f"torch.backends.{flag} = {{!r}}", f"torch.backends.{flag}", default))
    for statement, reader, default in switches:
        try:
            if (value := eval(reader)) != default:
                yield statement.format(value)
        except AttributeError:  # It is newer than this PyTorch.
            pass
        except RuntimeError:
            for flag in (f"torch.backends.{part}.fp32_precision" for part in FINER_FLAGS[reader]):
                yield f"{flag} = {eval(flag)!r}"
    cores = len(os.sched_getaffinity(0))
    # PyTorch's own choice is a thread for each core, which may count as two.
    if torch.get_num_threads() not in (cores, max(cores // 2, 2)):
        yield f"torch.set_num_threads({torch.get_num_threads()})"


class Settings:
    """The settings of a program, and the names of those that Python text cannot carry."""

    def __init__(self, keywords: dict[str, Any], already_set: dict[str, Any]) -> None:
        self.entries: list[dict[str, str]] = []
        self.left_out: list[str] = []
        for name in ("mode", "dynamic", "fullgraph"):
            if keywords.get(name) is not None:
                self.add("argument", name, repr(keywords[name]))
        for name, value in (keywords.get("options") or {}).items():
            try:
                self.add("option", name, literal(value))
            except NoSource:
                self.assign("statement", f"{CONFIGS[0]}.{name}", value)
        changed = changed_config()
        for name, value in changed.items():
            if name not in already_set or already_set[name] != value:
                self.assign("statement", name, value)
        for name, value in config_from_variables().items():
            if name not in changed:
                self.assign("environment", name, value)
        for statement in changed_switches():
            self.add("statement", statement, statement)

    def add(self, scope: str, name: str, python: str) -> None:
        self.entries.append({"scope": scope, "name": name, "python": python})

    def assign(self, scope: str, name: str, value: Any) -> None:
        try:
            self.add(scope, name, assignment(name, value))
        except NoSource:
            self.left_out.append(name)

    def apply_to(self, capture: dict[str, Any]) -> None:
        entries = list(self.entries)
        if capture.get("dynamic") and all(entry["name"] != "dynamic" for entry in entries):
            marks = json.dumps(list(capture["dynamic"].items()))
            entries.append({"scope": "marks", "name": "mark_dynamic", "python": marks})
        capture["program"]["settings"] = entries
