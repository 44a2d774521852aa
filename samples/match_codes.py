"""An ordinary script, which knows nothing of torch-reduce. It finds the closest pair of a code and
a feature, and Inductor counts the index of the minimum in memory order (pytorch#197739)."""

import torch
from torch import Tensor, nn


class Matcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 16), nn.Tanh())
        self.codes = nn.Linear(16, 10)

    def forward(self, x: Tensor) -> Tensor:
        distances = self.codes(self.encode(x)).t()
        return (distances * 2).argmin()


torch.manual_seed(0)
matcher = torch.compile(Matcher().eval())
with torch.no_grad():
    for batch in torch.randn(3, 6, 32):
        code, feature = divmod(int(matcher(batch)), 6)
        print(f"code {code} is closest to feature {feature}")
