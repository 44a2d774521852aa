"""Archives of torch.export."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from ..common.errors import Unusable, first_line
from ..internals.core import tree_leaves
from .fx_graph import record_graph
from .input_files import read_inputs
from .package_files import is_only_package
from .recorder import Recorder


def saved_arguments(file: str, example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    saved = read_inputs(Path(file), torch.device("cpu"))
    if isinstance(saved, dict):
        return (), saved
    takes_one_container = example and len(example[0]) == 1 and type(example[0][0]) is type(saved)
    is_sequence = isinstance(saved, (tuple, list)) and not takes_one_container
    return (tuple(saved) if is_sequence else (saved,)), {}


def flat_arguments(exported: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """In the graph's order, whether they are given by position or by name."""
    signature = exported.module_call_graph[0].signature
    names = getattr(signature, "forward_arg_names", None) or list(kwargs)
    unknown = [name for name in kwargs if name not in names]
    if unknown:
        raise Unusable(f"the inputs do not fit the model: it takes {names}, not {unknown}")
    flat = tree_leaves([args, [kwargs[name] for name in names if name in kwargs]])
    wanted = len(exported.graph_signature.user_inputs)
    if len(flat) != wanted:
        raise Unusable(f"the inputs do not fit the model: it takes {wanted}, not {len(flat)}")
    return flat


def record_exported(exported: Any, flat: list[Any], recorder: Recorder) -> dict[str, Any]:
    module = exported.module()
    for node in list(module.graph.nodes):
        if (
            node.op == "call_module" and node.target == "_guards_fn"
        ) or "_assert_tensor_metadata" in str(node.target):
            module.graph.erase_node(node)
    examples = [node.meta.get("val") for node in module.graph.nodes if node.op == "placeholder"]
    flat = [
        x.to(example.device) if isinstance(x, torch.Tensor) and example is not None else x
        for x, example in zip(flat, examples)
    ]
    try:
        return record_graph(module, flat, recorder)
    except (RuntimeError, TypeError, IndexError) as error:
        problem = "the inputs do not fit the model, which fails on them without any compiler"
        raise Unusable(f"{problem}: {first_line(error)}") from error


def load_exported(file: str) -> Any:
    if is_only_package(file):
        raise Unusable(
            f"{file} is a package that AOTInductor has compiled, and holds no graph to compare it "
            "with. Give it as the model, and the exported program that it was built from, as "
            "torch.export.save writes it, as --reference."
        )
    try:
        return torch.export.load(file)
    except Exception as error:
        raise Unusable(
            f"cannot load {file}: {first_line(error)} It may be damaged, come from "
            "another PyTorch (see --python), or need a GPU or a custom op (see --setup)."
        ) from error


def arguments_for(exported: Any, file: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Those in the file, or without one its own examples."""
    example: tuple[tuple[Any, ...], dict[str, Any]] | None = exported.example_inputs
    if file:
        return saved_arguments(file, example)
    if example is None:
        raise Unusable("the archive has no example inputs: give --inputs FILE or --input SPEC")
    return example


def capture_archive(request: dict[str, Any]) -> dict[str, Any]:
    exported = load_exported(request["source"])
    given = arguments_for(exported, request["inputs"])
    recorder = Recorder(Path(request["store"]), has_setup=True)  # Only that defines ops here.
    return record_exported(exported, flat_arguments(exported, *given), recorder)
