"""Whether the host has memory for a check. A GPU refuses too much, but Linux kills the job."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, fx

from ..capture.fx_graph import example_of
from ..capture.recorder import tensors_in

# Clones, gradients and a run in float64, as multiples of the inputs and of all that a graph makes.
INPUT_COPIES, RESULT_COPIES = 12, 6
CGROUP_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def numbers_in(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text().splitlines())}


def free_bytes(root: Path = Path("/")) -> int:
    free = numbers_in(root / "proc/meminfo")["MemAvailable:"] << 10
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, own = line.split(":", 2)
        for group in (Path(own), *Path(own).parents):
            folder = root / "sys/fs/cgroup" / controller / group.relative_to("/")
            for limit, usage, prefix in CGROUP_FILES:
                with contextlib.suppress(OSError, ValueError, KeyError):  # It sets no limit.
                    most, used = (int((folder / name).read_text()) for name in (limit, usage))
                    stat = numbers_in(folder / "memory.stat")
                    cached = stat[f"{prefix}inactive_file"] + stat[f"{prefix}active_file"]
                    free = min(free, most - used + cached)
    return free


def bytes_of(tensor: Tensor) -> int:
    """Symbolic sizes count as they were at the compile. To ask for more would add guards."""
    sizes = (x if isinstance(x, int) else getattr(x.node, "hint", None) or 1 for x in tensor.shape)
    return math.prod(sizes) * tensor.element_size()


class Footprint:
    def __init__(self, module: fx.GraphModule) -> None:
        self.inputs: list[int] = []
        self.results = 0
        for node in module.graph.nodes:
            tensors = tensors_in(example_of(node))
            if node.op == "placeholder":
                self.inputs += map(bytes_of, tensors)
            else:
                self.results += sum(bytes_of(x) for x in tensors if x.device.type == "cpu")

    def on_host(self, args: Sequence[Any], held: dict[str, Tensor]) -> float:
        tensors = tensors_in((args, held))
        sizes = list(map(bytes_of, tensors))
        growth = max((now / then for now, then in zip(sizes, self.inputs) if then), default=1)
        # A GPU's large inputs wait on the host during a graph's first check.
        copies = sum(size * (INPUT_COPIES if x.is_cpu else 1) for size, x in zip(sizes, tensors))
        return copies + RESULT_COPIES * self.results * growth
