# pytorch#196173: control flow on the identity of mutable objects gives wrong results and loses writes.
import torch
from torch import nn


class Stats:
    def __init__(self):
        self.updates = 0


def blend(hidden, train_stats, eval_stats):
    if train_stats is eval_stats:
        train_stats.updates += 1
        return hidden * 0.5
    eval_stats.updates += 2
    return hidden.tanh()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(5, 9), nn.Linear(9, 2)

    def forward(self, batch, train_stats, eval_stats):
        return self.second(blend(self.first(batch), train_stats, eval_stats))


torch.manual_seed(0)
fast = torch.compile(Net().eval(), backend="aot_eager")
one, other = Stats(), Stats()
with torch.no_grad():
    for pair in ((one, other), (one, one), (other, one)):
        print(f"{fast(torch.randn(4, 5), *pair).sum():.4f}", one.updates, other.updates)
