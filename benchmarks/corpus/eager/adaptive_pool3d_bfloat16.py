"""pytorch#140696: 3-D adaptive average pooling loses its sum to bfloat16 rounding."""

import torch
import torch.nn.functional as F
from torch import nn


class Clips(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv3d(3, 4, 3, padding=1)
        self.norm = nn.GroupNorm(2, 4)
        self.head = nn.Linear(8, 5)

    def forward(self, video):
        x = F.softplus(self.norm(self.stem(video * 2 - 1)))
        halves = F.adaptive_avg_pool3d(x, (2, 1, 1))
        return self.head(halves.flatten(1)).log_softmax(1), halves


torch.manual_seed(0)
video = torch.rand(2, 3, 8, 16, 16).bfloat16()
with torch.no_grad():
    scores, features = Clips().to(video.dtype)(video)
print(f"mean feature {features.mean().item():.4f}, best score {scores.max().item():.4f}")
