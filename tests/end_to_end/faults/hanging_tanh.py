"""A setup file: Inductor never finishes a graph with a tanh."""

import threading

import torch
import torch._inductor.config


def hang(graph):
    if graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default):
        threading.Event().wait()


torch._inductor.config.post_grad_custom_post_pass = hang
