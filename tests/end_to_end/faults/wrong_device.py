"""The device of programs/plug_in.cpp, with a wrong gradient for one stride and layout."""

import os

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

torch.ops.load_library(os.environ["PLUG_IN"])
_setup_privateuseone_for_python_backend("plug")


def convolution(x, weight, bias, *rest):
    bias = bias if bias is None else bias.cpu()
    return torch.ops.aten.convolution(x.cpu(), weight.cpu(), bias, *rest).to(x.device)


def backward(grad, x, weight, *rest):
    results = torch.ops.aten.convolution_backward(grad.cpu(), x.cpu(), weight.cpu(), *rest)
    is_wrong = list(rest[1]) == [2, 2] and not x.is_contiguous()
    return tuple(r if r is None else (r * (3 if is_wrong else 1)).to(x.device) for r in results)


torch.planted_library = torch.library.Library("aten", "IMPL")
torch.planted_library.impl("convolution", convolution, "PrivateUse1")
torch.planted_library.impl("convolution_backward", backward, "PrivateUse1")
