"""An encoder whose last attention normalises over the heads. Inductor takes it for the usual kind
(pytorch#196468, fixed by PyTorch 2.16)."""

import torch
from saving import save
from torch import Tensor, nn

WIDTH, HEADS = 64, 4


class Block(nn.Module):
    def __init__(self, softmax_axis: int) -> None:
        super().__init__()
        self.softmax_axis = softmax_axis
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.feed = nn.Sequential(nn.Linear(WIDTH, 128), nn.GELU(), nn.Linear(128, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        q, k, v = (
            layer(normed).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        weights = (q @ k.transpose(-2, -1) / 4.0).softmax(dim=self.softmax_axis)
        x = x + (weights @ v).transpose(1, 2).flatten(2)
        return x + self.feed(x)


torch.manual_seed(0)
save(nn.Sequential(Block(-1), Block(-1), Block(1)).eval(), torch.randn(2, 24, WIDTH))
