"""The values that a program marks, and whether they differ between two runs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Callable

import torch

from ...common.vocabulary import Vocabulary

MOST_EXPRESSIONS = 200
MOST_ITEMS = 1000
MOST_ELEMENTS = 1 << 24
MOST_SURVEYED_ELEMENTS = 1 << 16
# Of a value that is marked again and again, the first ones and the last.
MOST_KEPT = 8
PLAIN = (bool, int, float, complex, str, type(None))


class Uncheckable(Exception):
    """No assertion in a reproducer could compare that."""


def snapshot(value: Any, most_elements: int, depth: int = 0) -> Any:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        tensor = value.detach().as_subclass(torch.Tensor)
        if tensor.numel() > most_elements:
            tensor = tensor.flatten()[:: (tensor.numel() // most_elements) | 1]
        return tensor.to("cpu", copy=True)
    if isinstance(value, (list, tuple, Mapping)) and depth < 4 and len(value) <= MOST_ITEMS:
        if isinstance(value, Mapping):
            return {str(k): snapshot(v, most_elements, depth + 1) for k, v in value.items()}
        return [snapshot(item, most_elements, depth + 1) for item in value]
    if type(value).__module__ == "numpy":
        return torch.tensor(value)
    if type(value) in PLAIN:
        return value
    raise Uncheckable


def reachable(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Expressions for what a variable holds, with their values."""
    if isinstance(value, torch.Tensor):
        yield name, value
        if value.retains_grad or (value.is_leaf and value.requires_grad):
            yield f"{name}.grad", value.grad
    elif isinstance(value, (*PLAIN, list, tuple, dict)):
        yield name, value
        if isinstance(value, (list, tuple)) and depth == 0:
            for position, item in enumerate(value[:4]):
                if isinstance(item, torch.Tensor):
                    yield from reachable(f"{name}[{position}]", item, 1)
    elif type(value).__module__ == "__main__" or isinstance(value, torch.nn.Module):
        members = {k: v for k, v in getattr(value, "__dict__", {}).items() if k[0] != "_"}
        for group in ("_parameters", "_buffers", "_modules"):
            members |= getattr(value, "__dict__", {}).get(group, {})
        for key, member in members.items() if depth < 8 else ():
            if key != "_orig_mod" and key != "training":
                step = (
                    f".{key}" if key.isidentifier() else f"[{key if key.isdigit() else repr(key)}]"
                )
                yield from reachable(name + step, member, depth + 1)


def leaves(value: Any) -> list[Any]:
    if isinstance(value, (list, dict)):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value]


def tolerance_for(expected: Any) -> float:
    """Far above rounding, so that a reproducer passes once the fault is fixed."""
    sizes = [
        x.element_size() for x in leaves(expected) if torch.is_tensor(x) and x.is_floating_point()
    ]
    return 5e-2 if min(sizes, default=4) < 4 else 1e-3


def differ(expected: Any, actual: Any, tolerance: float | None) -> bool:
    if not any(isinstance(leaf, (torch.Tensor, float)) for leaf in leaves(expected)):
        return repr(expected) != repr(actual)
    try:
        torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    except (AssertionError, TypeError):
        return repr(expected) != repr(actual) or any(map(torch.is_tensor, leaves(expected)))
    return False


class Observations:
    def __init__(self, vocabulary: Vocabulary, on_marked: Callable[[Any], None]) -> None:
        self.vocabulary, self.on_marked = vocabulary, on_marked
        self.values: dict[str, list[Any]] = {}

    def observe(self, value: Any, key: str = "") -> Any:
        if key and isinstance(value, torch.Tensor) and value.layout == torch.strided:
            self.observe(value.stride(), f"{key}\t.stride()")
            self.observe(value.requires_grad, f"{key}\t.requires_grad")
        try:
            copy = snapshot(value, MOST_SURVEYED_ELEMENTS if key else MOST_ELEMENTS)
        except (Uncheckable, RuntimeError, TypeError):
            return value
        if not key:
            self.on_marked(copy)
        kept = self.values.setdefault(key, [])
        kept[MOST_KEPT - 1 :] = [copy]
        return value

    def survey(self, place: str, variables: dict[str, Any]) -> None:
        named = [pair for pair in variables.items() if not pair[0].endswith("__")]
        found = (pair for name, value in named for pair in reachable(name, value))
        for text, value in itertools.islice(found, MOST_EXPRESSIONS):
            # The expression goes into the program, and a module's names may come from a file.
            if all(map(self.vocabulary.has_word, re.findall(r"[^\W\d]\w*", text))):
                self.observe(value, f"{place}\t{text}")

    def save(self, file: Path) -> None:
        torch.save(self.values, file)

    def summary(self) -> dict[str, Any] | None:
        """What a check of the marked value must be like; None if nothing of worth was marked."""
        marked = self.values.get("")
        if not marked or leaves(marked) == [None] * len(marked):
            return None
        numbers = [leaf for leaf in leaves(marked) if isinstance(leaf, (torch.Tensor, float))]
        last = spelled(marked[-1])
        return {
            "count": len(marked),
            "is_exact": not numbers,
            "has_nan": any(bool(torch.as_tensor(leaf).isnan().any()) for leaf in numbers),
            "tolerance": tolerance_for(marked),
            "last": last if self.vocabulary.neutral_in(last) == last else "",
        }

    def differences_from(self, file: Path) -> dict[str, bool]:
        """For each key that differs, whether it does so plainly."""
        expected = torch.load(file)
        return {
            key: differ(values, self.values[key], tolerance_for(values))
            for key, values in expected.items()
            if key in self.values and differ(values, self.values[key], None)
        }


def spelled(value: Any) -> str:
    """Exactly; empty if that would be long."""
    if isinstance(value, torch.Tensor):
        is_short = value.numel() <= 16 and bool(value.isfinite().all())
        return f"torch.tensor({value.tolist()}, dtype={value.dtype})" if is_short else ""
    has_tensor = any(map(torch.is_tensor, leaves(value)))
    return "" if has_tensor or len(repr(value)) > 80 else repr(value)
