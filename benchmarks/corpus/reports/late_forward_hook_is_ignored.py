# pytorch#117758: a forward hook that is registered after the first call never runs.
import contextlib
from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Config:
    width: int = 16
    depth: int = 3
    classes: int = 4


class Tower(nn.Module):
    def __init__(self, config: Config):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(config.width, config.width) for _ in range(config.depth))
        self.norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, config.classes)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            hidden = hidden + block(hidden).relu()
        return self.head(self.norm(hidden))


@contextlib.contextmanager
def ablated(block: nn.Module):
    handle = block.register_forward_hook(lambda module, inputs, output: torch.zeros_like(output))
    try:
        yield
    finally:
        handle.remove()


torch.manual_seed(0)
config = Config()
tower = Tower(config).eval()
fast = torch.compile(tower, backend="aot_eager")
batch = torch.randn(6, config.width)
with torch.no_grad():
    whole = fast(batch)
    for number, block in enumerate(tower.blocks):
        with ablated(block):
            print(f"block {number} moves the scores by {(fast(batch) - whole).norm():.4f}")
