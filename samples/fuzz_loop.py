"""Tries random chains of ops under torch.compile, and reduces the first that goes wrong."""

import argparse
import random
import sys
from typing import Callable

import torch

import torch_reduce

Step = Callable[[torch.Tensor], torch.Tensor]
STEPS: list[Step] = [torch.sin, torch.abs, torch.t, lambda x: x * 2, lambda x: x.flip(0)]
ENDS: list[Step] = [torch.sum, torch.amax, torch.argmin, lambda x: x.gt(0).byte().any(0)]


def random_chain(seed: int) -> Step:
    choose = random.Random(seed)
    steps = [*choose.choices(STEPS, k=4), choose.choice(ENDS)]

    def chain(x: torch.Tensor) -> torch.Tensor:
        for step in steps:
            x = step(x)
        return x

    return chain


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--output", default="reduced")
    options = parser.parse_args()
    for seed in range(options.seeds):
        torch.manual_seed(seed)
        chain, x = random_chain(seed), torch.randn(6, 10)
        if torch_reduce.check(chain, [x]).found_fault:
            result = torch_reduce.reduce(chain, [x], output=options.output, explain=False)
            print(f"seed {seed}: {result.kind}, {result.after.ops} ops, {result.reproducer}")
            return 1
    print("no fault")
    return 0


if __name__ == "__main__":
    sys.exit(main())
