"""pytorch#127055: attention gives NaN where a window hides the first 512 keys."""

import torch
import torch.nn.functional as F
from torch import nn


class LocalBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16)
        self.norm = nn.LayerNorm(16)
        self.qkv = nn.Linear(16, 48)
        self.head = nn.Linear(16, 50)

    def forward(self, tokens):
        x = self.embed(tokens)
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        position = torch.arange(tokens.shape[1])
        age = position[:, None] - position
        mixed = F.scaled_dot_product_attention(q, k, v, (age >= 0) & (age < 16))
        return self.head(F.gelu(x + mixed.transpose(1, 2).flatten(2)))


torch.manual_seed(0)
tokens = torch.randint(50, (1, 545))
logits = LocalBlock()(tokens[:, :-1])
print(f"loss {F.cross_entropy(logits[0], tokens[0, 1:]).item():.4f}")
