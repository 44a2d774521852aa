from typing import Any

import torch


def in_float64(f: Any) -> Any:
    def run(*args: Any) -> Any:
        wide = [x.detach().double() if x.is_floating_point() else x for x in args]
        result = f(*wide)
        pairs = [(x, y.to(x.dtype)) for x, y in zip(args, wide) if x.is_floating_point()]
        for x, y in [pair for pair in pairs if not torch.allclose(*pair, 0, 0, equal_nan=True)]:
            x.data.copy_(y)
        return result

    return run
