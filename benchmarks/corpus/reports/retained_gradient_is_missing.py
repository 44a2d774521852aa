# pytorch#91468: an intermediate that is returned and retains its gradient gets none.
import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, padding=1)
        self.head = nn.Linear(4, 5)

    def forward(self, images):
        maps = self.stem(images).relu()
        return self.head(maps.mean((2, 3))), maps


def saliency(model, images):
    scores, maps = model(images)
    maps.retain_grad()
    scores.amax(-1).sum().backward()
    weights = torch.zeros_like(maps) if maps.grad is None else maps.grad
    return (weights * maps).sum(1).abs()


torch.manual_seed(0)
fast = torch.compile(Classifier(), backend="aot_eager")
print(f"{saliency(fast, torch.randn(2, 3, 8, 8)).sum():.4f}")
