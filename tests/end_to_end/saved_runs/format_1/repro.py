import torch

def f(x):
    mul = torch.ops.aten.mul.Tensor(x, 2.5)
    return torch.ops.aten.tanh.default(mul)

x = torch.tensor([[-0.9026294, -0.9137255, -0.24796452, -0.42039338, 0.7504286, 0.6380854], [-0.31077924, -0.85542625, 0.4511883, -0.15705946, 0.99192905, 0.2629219], [0.16568774, 0.7671471, -0.14298213, -0.11137776, 0.8027106, 0.9517869], [0.9072135, 0.053711046, 0.5794524, -0.40117773, -0.7453534, -0.73492134]]).t()
expected = f(x)
actual = torch.compile(f)(x)
print("expected", expected, "actual", actual, sep="\n")
torch.testing.assert_close(actual, expected)
