"""Records a compiled training step in a CUDA graph of its own. The argument says what is wrong."""

import sys

import torch

wrong = sys.argv[1]


def backend(graph, _examples):
    def run(*args):
        (y,) = graph(*args)
        # Only the data of the last replay is large enough.
        factor = 1 + (y.detach().abs().max() > 50)
        if wrong == "gradient":
            return (y.detach() + factor * (y - y.detach()),)
        return (y * factor if wrong == "value" else y,)

    return run


weight = torch.ones(8, device="cuda", requires_grad=True)
x = torch.ones(8, device="cuda")
fast = torch.compile(lambda x: x * weight.exp(), backend="inductor" if wrong == "none" else backend)
stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
with torch.cuda.stream(stream):
    fast(x).sum().backward()
torch.cuda.synchronize()
weight.grad = None
with torch.cuda.graph(graph):
    fast(x).sum().backward()
for value in (1, 2, 100):
    x.fill_(value)
    graph.replay()
print(weight.grad)
