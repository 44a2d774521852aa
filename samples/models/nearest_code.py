"""A search for the closest pair of a code and a feature. Inductor counts the index of the minimum
in memory order (pytorch#197739)."""

import torch
from saving import save
from torch import Tensor, nn


class NearestCode(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 16))
        self.scores = nn.Linear(16, 10)

    def forward(self, x: Tensor) -> Tensor:
        return (self.scores(self.encode(x).tanh()).t() * 2).argmin()


torch.manual_seed(0)
save(NearestCode().eval(), torch.randn(6, 32))
