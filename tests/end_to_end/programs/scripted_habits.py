"""Healthy uses of TorchScript. It leaves what a second run of any call would change."""

import io
from pathlib import Path
from typing import NamedTuple, Optional

import torch
from torch import nn
from torch.jit._freeze import freeze, optimize_for_inference
from torch.jit._script import script
from torch.jit._serialization import load
from torch.jit._trace import trace


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


class Counter(nn.Module):
    seen: list[int]

    def __init__(self):
        super().__init__()
        self.calls, self.seen = 0, []
        self.register_buffer("total", torch.zeros(4))
        self.last = torch.zeros(4)

    def forward(self, x, scale: Optional[float] = None):
        self.calls += 1
        self.seen.append(self.calls)
        self.total += x
        self.last = x * self.calls
        print("call", self.calls)
        return {"sum": self.total * (1.0 if scale is None else scale)}

    @torch.jit.export
    def bounds(self, x):
        return Pair(x.min(), x.max())


@script
def halve_in_place(x, times: int):
    for _ in range(times):
        if bool(x.abs().sum() > 0.1):
            x.mul_(0.5)
    return x.view(-1), times


@script
def gated(x):
    return x * torch.sigmoid(1.7 * x) + 1


torch.manual_seed(0)
counter, x = script(Counter()), torch.ones(4)
for _ in range(4):
    counter(torch.ones(4), scale=2.0)
    counter.bounds(torch.randn(3))
    halve_in_place(x, 1)

layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten()
net = script(nn.Sequential(*layers, nn.Linear(16, 2)))
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(4):
    optimizer.zero_grad()
    gated(net(torch.randn(3, 1, 4, 4))).sum().backward()
    optimizer.step()

net.eval()
saved = load(io.BytesIO(net._c.save_to_buffer()))
traced = trace(nn.LSTM(4, 4).eval(), torch.randn(2, 3, 4))
with torch.no_grad():
    for module in (saved, freeze(net), optimize_for_inference(net)):
        for batch in (1, 1, 1, 5):
            module(torch.randn(batch, 1, 4, 4))
    traced(torch.randn(2, 3, 4))
    traced(torch.randn(5, 3, 4))
with torch.inference_mode(), torch.autocast("cpu"):
    for _ in range(3):
        saved(torch.randn(2, 1, 4, 4))

batches = int(getattr(net, "1").num_batches_tracked)
Path("left.txt").write_text(f"{counter.seen} {counter.total[0]} {x[0]} {batches}")
