import torch
from torch import nn

torch.manual_seed(0)

def make_forward(net):
    batch_sizes = []

    class Meter:
        def record(self, batch):
            batch_sizes.append(batch.shape[0])

    def forward(batch):
        hidden = net[:2](batch)
        Meter().record(hidden)
        return net[2:](hidden).log_softmax(-1)

    return forward, batch_sizes

def normalise(batch):
    return (batch - batch.mean(0)) / (batch.std(0) + 0.001)

net = nn.Sequential(nn.Linear(10, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 4)).eval()
forward, batch_sizes = make_forward(net)
forward = torch.compile(forward, backend="eager", fullgraph=True)
confidence = 0.0
with torch.no_grad():
    for _ in range(1):
        confidence += forward(normalise(torch.randn(6, 10))).exp().amax(-1).sum().item()
print(f'{sum(batch_sizes)} samples, mean confidence {confidence / max(1, sum(batch_sizes)):.3f}')
expected, actual = [6], batch_sizes
print("expected", expected, "actual", actual, sep="\n")
assert actual == expected
