import torch


def backend(graph, _inputs):
    if any("tanh" in str(node.target) for node in graph.graph.nodes):
        raise KeyError("no lowering for tanh with 3 inputs")
    return graph.forward
