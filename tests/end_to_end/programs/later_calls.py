"""Sixty calls of a model. The argument names the backend whose fault they are to meet."""

import sys

import torch
from torch import nn

torch.manual_seed(0)
name = sys.argv[1]
net = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
step = torch.compile(net, dynamic=name == "wrong_at_a_new_size" or None)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
x, history = torch.randn(5, 8), []
for number in range(1, 61):
    if name == "stale_weights":
        step(torch.randn(5, 8)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        continue
    with torch.no_grad():
        if name == "wrong_on_its_own_output":
            x = step(x)
        elif "--drop" in sys.argv:
            x = step(torch.randn(5, 8))
        else:
            history.append(step(torch.randn(3 if number == 60 else 5, 8)))
print(sum(result.sum() for result in history))
