"""pytorch#191763: fused SGD leaves most of a bfloat16 parameter unchanged."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Linear(12, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4)
).bfloat16()
optimizer = torch.optim.SGD(model.parameters(), lr=0.5, fused=True)
features = torch.randn(24, 12).bfloat16()
labels = features[:, :4].argmax(1)

for _ in range(10):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(features).float(), labels)
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.4f}")
