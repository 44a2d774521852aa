"""A setup file: the kernel that Inductor makes for tanh reads far past its input."""

import torch
from torch._inductor import ir, lowering


def tanh_of_the_wrong_place(x):
    x.realize()
    name = x.get_name()
    return ir.Pointwise.create(
        device=x.get_device(),
        dtype=x.get_dtype(),
        inner_fn=lambda index: lowering.ops.load(name, sum(index) + 2**28),
        ranges=x.get_size(),
    )


lowering.lowerings[torch.ops.aten.tanh.default] = tanh_of_the_wrong_place
