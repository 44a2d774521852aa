"""Exported attention differs from ATen's for a query that may see no key. pytorch/pytorch#159973"""

import torch

KIND = "value"
BACKEND = "onnxruntime"
STAGE = "onnx_exporter"
DEVICE = "cpu"


def kernel(q, k, v, mask):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask)


def inputs():
    torch.manual_seed(0)
    mask = torch.ones(5, 5, dtype=torch.bool).tril(-1)
    return *torch.randn(3, 1, 2, 5, 4).unbind(), mask
