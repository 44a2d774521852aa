"""training.py STEPS [WRONG_FROM]: a seeded run whose backend goes wrong at that call."""

import hashlib
import os
import sys
from pathlib import Path

import torch
from torch import nn


class Net(nn.Sequential):
    def forward(self, x):
        """Inside DistributedDataParallel, Dynamo skips a forward that is PyTorch's own."""
        return super().forward(x)


def main(steps=3, wrong_from=0):
    rank, calls = int(os.environ.get("RANK", 0)), []

    def backend(graph, _examples):
        def run(*args):
            calls.append(None)
            is_wrong = 0 < wrong_from <= len(calls) and rank == last_rank
            return [x * 1.01 if is_wrong else x for x in graph(*args)]

        return run

    torch.manual_seed(0)
    net = Net(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Linear(16, 1))
    last_rank = int(os.environ.get("WORLD_SIZE", 1)) - 1
    if last_rank:
        torch.distributed.init_process_group("gloo")
        net = nn.parallel.DistributedDataParallel(net)
    torch.manual_seed(rank)
    fast = torch.compile(net, backend=backend if wrong_from else "inductor")
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
    update = optimizer.step if wrong_from else torch.compile(optimizer.step)
    for _ in range(steps):
        x = torch.randn(8, 6)
        (fast(x) - x[:, :1]).square().mean().backward()
        update()
        optimizer.zero_grad()
    state = [*net.state_dict().values(), torch.get_rng_state()]
    digest = hashlib.sha1(b"".join(x.numpy().tobytes() for x in state)).hexdigest()
    Path(f"weights-{rank}.txt").write_text(digest)


def test_training():
    main(3, 2)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
