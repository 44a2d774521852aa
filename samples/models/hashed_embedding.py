"""An embedding of tokens that are hashed with their positions. Inductor multiplies the int64
positions in 32 bits (pytorch#183901)."""

import torch
from saving import save
from torch import Tensor, nn


class HashedEmbedding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(1000, 32)
        self.scores = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10))

    def forward(self, tokens: Tensor) -> Tensor:
        salts = torch.arange(tokens.size(1)) * 1_000_000_007
        return self.scores(self.table((tokens + salts) % 1000).mean(1))


torch.manual_seed(0)
save(HashedEmbedding().eval(), torch.randint(50_000, (6, 24)))
