"""What the user told the compiler, as Python that a reproducer can run."""

from __future__ import annotations

import ast
import contextlib
import importlib
import inspect
import textwrap
import types
import warnings
from collections.abc import Iterator
from typing import Any

import torch

CONFIGS = ("torch._inductor.config", "torch._dynamo.config", "torch._functorch.config")
# Workers decide these themselves.
IGNORED = ("cache", "compile_threads", "trace.", "debug_dir", "repro_", "suppress_errors")
# Each switch with its reader and its default.
SWITCHES = {
    "torch.set_float32_matmul_precision({!r})": (torch.get_float32_matmul_precision, "highest"),
    "torch.use_deterministic_algorithms({!r})": (torch.are_deterministic_algorithms_enabled, False),
    "torch.backends.cudnn.allow_tf32 = {!r}": (lambda: torch.backends.cudnn.allow_tf32, True),
    "torch.backends.cudnn.benchmark = {!r}": (lambda: torch.backends.cudnn.benchmark, False),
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
    elif getattr(value, "__module__", "").partition(".")[0] == "torch" and inspect.isclass(value):
        lines[name] = f"from {value.__module__} import {value.__name__} as {name}"
    elif inspect.isfunction(value) or inspect.isclass(value):
        define_from_source(name, value, lines)
    else:
        lines[name] = f"{name} = {literal(value)}"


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


def changed_config() -> dict[str, Any]:
    """The entries that are not at their defaults, by their full names."""
    changed = {}
    for module in CONFIGS:
        config = importlib.import_module(module)
        for key, entry in config._config.items():
            if any(part in key for part in IGNORED) or getattr(entry, "alias", None):
                continue
            default = config._default[key] if "_default" in vars(config) else entry.default
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Reading a deprecated entry warns.
                value = getattr(config, key)
            # Values are copies of the defaults: sets may differ in order, and objects in identity.
            if value != default and repr(value) != repr(default):
                changed[f"{module}.{key}"] = value
    return changed


class Settings:
    """The settings of a program, and the names of those that Python text cannot carry."""

    def __init__(self, keywords: dict[str, Any], already_set: dict[str, Any]) -> None:
        self.entries: list[dict[str, str]] = []
        self.left_out: list[str] = []
        for name in ("mode", "dynamic"):
            if keywords.get(name) is not None:
                self.add("argument", name, repr(keywords[name]))
        for name, value in (keywords.get("options") or {}).items():
            try:
                self.add("option", name, literal(value))
            except NoSource:
                self.assign(f"{CONFIGS[0]}.{name}", value)
        for name, value in changed_config().items():
            if name not in already_set or already_set[name] != value:
                self.assign(name, value)
        for statement, (read, default) in SWITCHES.items():
            # Reading an old switch raises once the newer, finer ones are in use.
            with contextlib.suppress(RuntimeError):
                if read() != default:
                    self.add("statement", statement.format(read()), statement.format(read()))

    def add(self, scope: str, name: str, python: str) -> None:
        self.entries.append({"scope": scope, "name": name, "python": python})

    def assign(self, name: str, value: Any) -> None:
        try:
            self.add("statement", name, assignment(name, value))
        except NoSource:
            self.left_out.append(name)

    def apply_to(self, capture: dict[str, Any]) -> None:
        entries = self.entries
        if capture.get("dynamic") and all(entry["name"] != "dynamic" for entry in entries):
            entries = [*entries, {"scope": "argument", "name": "dynamic", "python": "True"}]
        capture["program"]["settings"] = entries
