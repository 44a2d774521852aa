"""pytorch#147801: the gradient of hardswish at exactly -3 is -0.5 instead of 0."""

import torch
import torch.nn.functional as F
from torch import nn


class Quantised(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3)
        self.norm = nn.BatchNorm2d(8)
        self.head = nn.Linear(8, 5)

    def forward(self, images):
        x = self.norm(self.stem(images)) * 2
        x = (
            x + (x.round().clamp(-8, 7) - x).detach()
        )  # Four bits, with a straight-through gradient.
        return self.head(F.hardswish(x).mean((2, 3)))


torch.manual_seed(0)
model = Quantised()
loss = F.cross_entropy(model(torch.randn(4, 3, 10, 10)), torch.randint(5, (4,)))
loss.backward()
print(f"bias gradient {model.norm.bias.grad.norm().item():.5f}")
