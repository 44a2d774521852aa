"""ranks.py BACKEND STYLE...: trains a small model in each style, under a launcher.

It uses NCCL where there is a GPU for each rank, and otherwise gloo.
With the backend `wrong`, tanh is a cosine, on the CPU only after the first rank.
Each rank writes its weights' digest.
"""

import hashlib
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

DEVICE = "cuda" if torch.cuda.device_count() >= int(os.environ.get("WORLD_SIZE", 1)) else "cpu"
IS_FAULTY = os.environ.get("RANK") != "0" or DEVICE == "cuda"


def wrong(module, _inputs):
    for body in module.modules():  # A checkpoint has one of its own.
        for node in body.graph.nodes:
            if "tanh" in str(node.target) and IS_FAULTY:
                node.op, node.target = "call_function", torch.cos
        body.recompile()
    return module.forward


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(8, 16), nn.Linear(16, 8)

    def forward(self, x):
        return x + self.down(self.up(x).tanh())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def parallel_model(style, backend, mesh):
    model = Model().to(DEVICE)
    if style == "ddp":
        return torch.compile(nn.parallel.DistributedDataParallel(model), backend=backend)
    if style in ("tensor", "sequence"):
        split = Shard(0) if style == "sequence" else None
        plan = {
            "up": ColwiseParallel(input_layouts=split),
            "down": RowwiseParallel(output_layouts=split),
        }
        for block in model.blocks:
            parallelize_module(block, mesh, plan)
        return torch.compile(model, backend=backend, fullgraph=True)
    for number, block in enumerate(model.blocks):
        if style == "checkpoint":
            block = checkpoint_wrapper(block)
        if style == "fsdp_wrapped":
            block = torch.compile(block, backend=backend)
        elif style != "fsdp_whole":
            block.compile(backend=backend)
        model.blocks[number] = fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    return torch.compile(model, backend=backend) if style == "fsdp_whole" else model


def main(backend, *styles):
    dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
    mesh = init_device_mesh(DEVICE, (dist.get_world_size(),))
    digest = hashlib.sha1()
    for style in styles:
        torch.compiler.reset()
        torch.manual_seed(0)
        model = parallel_model(style, wrong if backend == "wrong" else backend, mesh)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, foreach=False)
        torch.manual_seed(0 if style == "tensor" else dist.get_rank())
        for _ in range(3):
            model(torch.randn(4, 8, device=DEVICE)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        for weight in model.parameters():
            digest.update(getattr(weight, "_local_tensor", weight).detach().cpu().numpy().tobytes())
    Path(f"weights-{dist.get_rank()}.txt").write_text(digest.hexdigest())
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
