"""pytorch#147303: batch norm's backward overflows in float16 when layouts are mixed."""

import torch
import torch.nn.functional as F
from torch import nn


class Exposure(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)

    def forward(self, images):
        x = F.silu(self.stem(images * 2 - 1))
        x = self.norm(x.to(torch.float16, memory_format=torch.channels_last))
        return F.softplus(x.float().flatten(1) + 2)


torch.manual_seed(0)
model = Exposure()
output = model(torch.rand(4, 3, 16, 16))
loss = F.mse_loss(output, torch.rand(4, 1024))
(loss * 2**17).backward()  # Loss scaling.
print(f"stem gradient {model.stem.weight.grad.norm().item() / 2**17:.4f}")
