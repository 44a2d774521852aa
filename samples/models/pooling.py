"""A small classifier whose gradient is wrong where a pooling window hangs over the edge
(pytorch#198119). Reduce it with --grad."""

import torch
from saving import save
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 8, 3, padding=1),
    nn.SiLU(),
    nn.AvgPool2d(3, ceil_mode=True),
    nn.Flatten(),
    nn.Linear(8 * 5 * 5, 10),
)
save(model, torch.randn(2, 3, 14, 14))
