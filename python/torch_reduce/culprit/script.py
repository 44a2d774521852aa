"""Makes some launches again, apart from the rest of their program."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor

from ..internals.triton_builds import pinning
from .recording import GARBAGE, Launched, Observation, Recording, View

DATA = "kernel_data.pt"
MOST_LITERALS = 64
GUARD_BYTES = 1 << 16
UNWRITTEN = 99  # In each element of a new buffer, so that one which stays unwritten shows.


def viewing(holder: str, view: View, whole: View) -> str:
    if view[1:] == whole[1:]:
        return holder
    cast = f".view({view.dtype})" * (view.dtype != whole.dtype)
    is_whole = view.offset == 0 and whole.shape == (math.prod(view.shape),)
    if is_whole and view.stride == torch.empty(view.shape, device="meta").stride():
        return f"{holder}{cast}.view({list(view.shape)})"
    return f"{holder}{cast}.as_strided({list(view.shape)}, {list(view.stride)}, {view.offset})"


def result_of(launch: Launched, wrong: Observation) -> str | None:
    for holder, view in sorted(launch.holders.items(), key=lambda x: x[1] != wrong.view):
        if view.storage == wrong.view.storage:
            return viewing(holder, wrong.view, view)
    return None


def statements_for(
    recording: Recording, numbers: Sequence[int], spell: Callable[[int, Tensor, bool], str]
) -> Iterator[str]:
    """`spell` gets a storage, its elements, and whether nothing has written those."""
    storages: dict[int, tuple[str, View]] = {}
    defined: set[str] = set()
    for launch in (recording.launches[number] for number in numbers):
        for name, value in launch.variables.items():
            if name in defined:
                continue
            if not isinstance(value, View):
                # A stream is a number that means nothing in another process.
                is_stream = "stream" in name
                yield recording.generated.assignments[name] if is_stream else f"{name} = {value!r}"
                continue
            if value.storage not in storages:
                flat = launch.before[value.storage][-1].memory.view(value.dtype)
                is_new = value.storage in launch.unwritten
                storages[value.storage] = f"{name}_memory", View.of(flat)
                yield f"{name}_memory = {spell(value.storage, flat, is_new)}"
            holder, whole = storages[value.storage]
            yield f"{name} = {viewing(holder, value, whole)}"
        defined |= {*launch.variables, *launch.statement.defines}
        yield launch.statement.text


def launch_on(
    recording: Recording, number: int, memory_for: Callable[[int, Tensor], Tensor]
) -> dict[str, Any]:
    """Makes one launch on other memory for each storage. Returns the variables afterwards."""
    scope: dict[str, Any] = {**vars(recording.lowered.module), "kept": {}}

    def spell(storage: int, flat: Tensor, _: bool) -> str:
        scope["kept"][storage] = memory_for(storage, flat).view(flat.dtype)
        return f"kept[{storage}]"

    exec("\n".join(statements_for(recording, [number], spell)), scope)
    return scope


def relaunched(
    recording: Recording, number: int, wrong: Observation, replaced: dict[int, Tensor]
) -> Tensor | None:
    """The buffer after one launch, for which some storages hold other bytes."""
    scope = launch_on(recording, number, lambda storage, flat: replaced.get(storage, flat).clone())
    result = result_of(recording.launches[number], wrong)
    return eval(result, scope) if result else None


def overruns(recording: Recording, number: int) -> bool:
    """Whether that launch writes past the end of a buffer. Here there is room for it to."""
    guards = []

    def with_guard(_: int, flat: Tensor) -> Tensor:
        own = flat.view(torch.uint8)
        memory = torch.cat([own, own.new_full((GUARD_BYTES,), GARBAGE)])
        guards.append(memory[len(own) :])
        return memory[: len(own)]

    with contextlib.suppress(Exception):  # If that is the kernel's, the real launch raises it too.
        launch_on(recording, number, with_guard)
    return any((guard != GARBAGE).any() for guard in guards)


class Script:
    def __init__(self) -> None:
        self.saved: list[Tensor] = []

    def literal(self, tensor: Tensor) -> str:
        place = f", device={str(tensor.device)!r}" * (not tensor.is_cpu)
        if tensor.numel() <= MOST_LITERALS and not tensor.is_complex():
            return f"torch.tensor({tensor.tolist()}, dtype={tensor.dtype}{place})"
        first = tensor.flatten()[0]
        if not tensor.is_complex() and (tensor == first).all():
            return f"torch.full({list(tensor.shape)}, {first.item()}, dtype={tensor.dtype}{place})"
        self.saved.append(tensor.clone())
        return f"saved[{len(self.saved) - 1}]"

    def spell(self, _: int, flat: Tensor, is_new: bool) -> str:
        return self.literal(torch.full_like(flat, UNWRITTEN) if is_new else flat)

    def check(self, actual: str, expected: Tensor, difference: dict[str, Any]) -> list[str]:
        atol = f", rtol=0, atol={difference['atol']:.2g}" if difference.get("atol") else ""
        return [
            f"expected = {self.literal(expected)}",
            f"torch.testing.assert_close({actual}, expected{atol}, equal_nan=True)",
        ]

    def text(self, recording: Recording, numbers: Sequence[int], body: str, folder: Path) -> str:
        statements = [recording.launches[number].statement for number in numbers]
        names = {"torch", "get_raw_stream", *(name for each in statements for name in each.reads)}
        opening = [f'"""Launches {statements[-1].kernel} alone, as Inductor generated it."""']
        opening += ["from math import inf, nan"] * (
            "inf" in body or "nan," in body or "nan]" in body
        )
        if self.saved:
            torch.save(self.saved, folder / DATA)
            opening.append("from pathlib import Path")
            body = f"saved = torch.load(Path(__file__).parent / {DATA!r})\n{body}"
        return "\n".join([*opening, recording.generated.preamble_for(names), "", body, ""])


def kernel_script(
    recording: Recording,
    numbers: Sequence[int],
    folder: Path,
    check: tuple[Observation, Tensor, dict[str, Any]] | None = None,
    other_config: str = "",
) -> str:
    """`check` has the wrong buffer, its eager value and how they differ. A crash needs none."""
    script = Script()
    launches = [recording.launches[number] for number in numbers]
    configs = {each.statement.kernel: each.config for each in launches if each.config}
    configs |= {launches[-1].statement.kernel: other_config} if other_config else {}
    lines = [pinning(*each) for each in configs.items()]
    lines += statements_for(recording, numbers, script.spell)
    if not check and any(x.is_cuda for x in recording.live.values()):
        lines.append("torch.cuda.synchronize()")
    if check:
        actual = result_of(launches[-1], check[0])
        if actual is None:
            return ""
        lines += script.check(actual, *check[1:])
    return script.text(recording, numbers, "\n".join(lines), folder)
