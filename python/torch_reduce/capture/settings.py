"""What the user told the compiler, as Python that a reproducer can run."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import json
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from .definitions import Definitions, NoSource, literal

CONFIGS = ("torch._inductor.config", "torch._dynamo.config", "torch._functorch.config")
# Of torch.compile, and of the backend for TorchScript.
ARGUMENTS = ("mode", "dynamic", "fullgraph", "freeze", "optimize", "cpu_fuser", "fuser")
# Workers decide these themselves.
IGNORED = ("cache", "compile_threads", "trace.", "debug_dir", "repro_", "suppress_errors")
# Dynamo sets these for the length of a call.
IMPLIED_BY_DYNAMIC: dict[object, dict[str, bool]] = {
    True: {"torch._dynamo.config.assume_static_by_default": False},
    False: {"torch._dynamo.config.automatic_dynamic_shapes": False},
}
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


def true_literal(value: Any) -> str:
    """A neutral string would be another setting."""
    text = literal(value)
    if text != repr(value) and not isinstance(value, (torch.dtype, torch.device)):
        raise NoSource
    return text


def assignment(target: str, value: Any) -> str:
    with contextlib.suppress(NoSource):
        return f"{target} = {true_literal(value)}"
    is_function = inspect.isfunction(value)
    if not is_function and (not callable(value) or getattr(value, "__dict__", None) != {}):
        raise NoSource
    defined = value if is_function else type(value)
    made = defined.__name__ + ("" if is_function else "()")
    return "\n".join([*definition_of(defined), f"{target} = {made}"])


def definition_of(value: Any) -> list[str]:
    if not value.__name__.isidentifier():
        raise NoSource
    definitions = Definitions()
    definitions.add(value.__name__, value)
    return definitions.text()


def source_of(function: Any) -> str:
    """A module that defines the function under its own name."""
    if not inspect.isfunction(function):
        raise NoSource
    return "\n".join(["import torch", *definition_of(function)])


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
        for name in ARGUMENTS:
            if keywords.get(name) is not None:
                self.add("argument", name, repr(keywords[name]))
        for name, value in (keywords.get("options") or {}).items():
            try:
                self.add("option", name, true_literal(value))
            except NoSource:
                self.assign("statement", f"{CONFIGS[0]}.{name}", value)
        changed = changed_config()
        already_set = {**already_set, **IMPLIED_BY_DYNAMIC.get(keywords.get("dynamic"), {})}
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
        capture["graph"]["settings"] = entries
