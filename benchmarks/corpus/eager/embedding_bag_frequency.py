"""pytorch#190063: EmbeddingBag divides a row's gradient by the count of another row."""

import torch
import torch.nn.functional as F
from torch import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.EmbeddingBag(20, 16, mode="sum", scale_grad_by_freq=True)
        self.norm = nn.LayerNorm(16)
        self.gate = nn.Linear(16, 32)
        self.head = nn.Linear(16, 3)

    def forward(self, tokens):
        text = self.norm(self.words(tokens))
        return self.head(text + F.glu(self.gate(text)))


torch.manual_seed(0)
model = Tagger()
tokens = (torch.rand(8, 6).square() * 20).long()
loss = F.cross_entropy(model(tokens), torch.randint(3, (8,)))
loss.backward()
print(f"embedding gradient {model.words.weight.grad.norm().item():.5f}")
