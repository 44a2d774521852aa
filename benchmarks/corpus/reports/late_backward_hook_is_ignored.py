# pytorch#117265: a backward pre-hook that is registered after the first call never runs.
import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=6)
parser.add_argument("--warm-up", type=int, default=2)
parser.add_argument("--damping", type=float, default=0.25)
options = parser.parse_args()


def damp(module, gradients):
    return tuple(options.damping * gradient for gradient in gradients)


def main():
    torch.manual_seed(0)
    trunk, head = nn.Sequential(nn.Linear(10, 14), nn.ReLU(), nn.Linear(14, 6)), nn.Linear(6, 3)
    optimizer = torch.optim.SGD([*trunk.parameters(), *head.parameters()], lr=0.3)

    @torch.compile(backend="aot_eager")
    def loss_of(batch, labels):
        return nn.functional.cross_entropy(head(trunk(batch)), labels)

    for step in range(options.steps):
        if step == options.warm_up:
            head.register_full_backward_pre_hook(damp)
        loss = loss_of(torch.randn(8, 10), torch.randint(3, (8,)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, f"{loss.item():.4f}")


if __name__ == "__main__":
    main()
