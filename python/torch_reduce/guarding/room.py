"""Whether there is memory for a check. A GPU refuses too much, but Linux kills the job."""

from __future__ import annotations

import collections
import contextlib
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx

from ..capture.fx_graph import bodies_of, example_of
from ..capture.recorder import tensors_in
from ..capture.subclasses import plain_tensors
from ..internals.core import storage_key
from ..judging.results import is_dense

# Clones, gradients and a run in float64, as multiples of the inputs and of all that a graph makes.
INPUT_COPIES, RESULT_COPIES = 12, 6
# A sample is mostly settled without float64.
SAMPLE_COPIES = 2
PEAK_SLACK, RECENT_SAMPLES = 1.05, 16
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
        self.results = 0  # On the CPU.
        self.on_gpu = 0  # Its inputs and all that it makes.
        self.gpus: set[int] = set()
        self.recent_use: collections.deque[int] = collections.deque(maxlen=RECENT_SAMPLES)
        for node in (x for body in bodies_of(module) for x in body.graph.nodes):
            tensors = tensors_in(example_of(node))
            self.gpus.update(x.device.index for x in tensors if x.device.type == "cuda")
            self.on_gpu += sum(bytes_of(x) for x in tensors if x.is_cuda and not x._is_view())
            if node.op == "placeholder":
                self.inputs += map(bytes_of, tensors if node.graph is module.graph else ())
            else:
                self.results += sum(bytes_of(x) for x in tensors if x.device.type == "cpu")

    def keeps_gpu_peak(self) -> bool:
        """Whether a check would now stay under the job's peak, or else exceed it the least."""
        if not self.gpus:
            return True
        try:
            stats = torch.cuda.memory_stats_as_nested_dict(min(self.gpus))["allocated_bytes"]["all"]
        except (RuntimeError, KeyError):  # An allocator of the job's own need not count.
            return True
        used, peak = int(stats["current"]), int(stats["peak"])
        self.recent_use.append(used)
        fits = used + SAMPLE_COPIES * self.on_gpu <= PEAK_SLACK * peak
        return fits or used <= PEAK_SLACK * min(self.recent_use)

    def on_host(self, args: Sequence[Any], held: dict[str, Tensor]) -> float:
        tensors = tensors_in((args, held))
        sizes = list(map(bytes_of, tensors))
        growth = max((now / then for now, then in zip(sizes, self.inputs) if then), default=1)
        # A view is cloned with all of the memory that it lies in.
        dense = [x for x in plain_tensors(tensors) if x.is_cpu and is_dense(x)]
        storages = {storage_key(x): x.untyped_storage().nbytes() for x in dense}
        needed = INPUT_COPIES * sum(storages.values()) + RESULT_COPIES * self.results * growth
        # The ranks of one host check the same calls.
        return needed * int(os.environ.get("LOCAL_WORLD_SIZE", 1))
