# pytorch#91468: a hook on an intermediate, registered after a graph break, never runs.
import torch
from torch import nn


class Adversarial(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Linear(7, 12), nn.Tanh())
        self.domain = nn.Linear(12, 2)

    def forward(self, batch, labels):
        shared = self.features(batch)
        loss = nn.functional.cross_entropy(self.domain(shared), labels)
        if loss.item() > 100:
            raise FloatingPointError("the loss has diverged")
        shared.register_hook(lambda gradient: -0.5 * gradient)
        return loss


torch.manual_seed(0)
net = Adversarial()
optimizer = torch.optim.SGD(net.parameters(), lr=0.5)
fast = torch.compile(net, backend="aot_eager")
for step in range(3):
    loss = fast(torch.randn(9, 7), torch.randint(2, (9,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, f"{loss.item():.4f}")
