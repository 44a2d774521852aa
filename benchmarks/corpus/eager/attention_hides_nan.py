"""pytorch#141128: attention turns a NaN query into a row of zeros."""

import torch
import torch.nn.functional as F
from torch import nn


class Readout(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(4, 16)
        self.memory = nn.Linear(6, 32)
        self.head = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 8), nn.SiLU(), nn.Linear(8, 1))

    def forward(self, readings, history):
        q = self.query(readings.log1p()).unflatten(-1, (2, 8)).transpose(1, 2)
        k, v = self.memory(history).tanh().unflatten(-1, (2, 2, 8)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v)
        return self.head(mixed.transpose(1, 2).flatten(2))


torch.manual_seed(0)
readings = torch.rand(2, 5, 4)
readings[1, 2, 0] = float("nan")  # A failed sensor, whose forecast must not look valid.
forecast = Readout()(readings, torch.randn(2, 6, 6))
print("invalid forecasts", forecast.isnan().sum().item())
