"""An ordinary script, which knows nothing of torch-reduce. It hashes each token with its position,
and Inductor multiplies the int64 positions in 32 bits (pytorch#183901)."""

import torch
from torch import Tensor, nn


class Scorer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(1000, 32)
        self.score = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1), nn.Tanh())

    def forward(self, tokens: Tensor) -> Tensor:
        salts = torch.arange(tokens.size(1)) * 1_000_000_007
        return self.score(self.table((tokens + salts) % 1000).mean(1))


torch.manual_seed(0)
scorer = torch.compile(Scorer().eval())
with torch.no_grad():
    for batch in torch.randint(50_000, (3, 6, 24)):
        print(f"mean score {scorer(batch).mean():.4f}")
