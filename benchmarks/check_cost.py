"""Times `check` of a training run against its compiled and its uncompiled run, each from cold.

A second, longer run shows whether memory grows with the number of calls. The memory of
`wide-mlp` is mostly weights and gradients, and that of `large-batch` mostly activations.
"""

import argparse
import sys
from pathlib import Path

from measuring import measure

# The rows of a batch, the width and the layers.
STACKS = {"wide-mlp": (8, 4096, 16), "large-batch": (1 << 18, 64, 16)}


def train(model_name: str, steps: int, device: str, *, compiles: bool) -> None:
    import torch

    torch.manual_seed(0)
    if model_name == "mlp":
        layers = [torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 256)]
        model = torch.nn.Sequential(*layers)
    elif model_name in STACKS:
        rows, width, depth = STACKS[model_name]
        kinds = (
            lambda: torch.nn.Linear(width, width),
            torch.nn.GELU,
            lambda: torch.nn.RMSNorm(width),
        )
        model = torch.nn.Sequential(*(kind() for _ in range(depth) for kind in kinds))
        model.to(torch.bfloat16 if model_name == "wide-mlp" else torch.float32)
    else:
        from transformers import AutoConfig, AutoModel

        sizes = {"hidden_size": 512, "num_hidden_layers": 4, "num_attention_heads": 8}
        name = {"llama": "llama", "gpt2-dropout": "gpt2"}[model_name]
        model = AutoModel.from_config(AutoConfig.for_model(name, vocab_size=4096, **sizes))
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    run = torch.compile(model) if compiles else model
    for _ in range(steps):
        if model_name == "mlp":
            output = run(torch.randn(256, 256, device=device))
        elif model_name in STACKS:
            output = run(torch.randn(rows, width).to(model[0].weight))
        else:
            output = run(torch.randint(4096, (8, 256), device=device), use_cache=False)[0]
        (output - 1).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["mlp", "llama", "gpt2-dropout", *STACKS])
    parser.add_argument("steps", type=int, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--command", default=Path(sys.executable).with_name("torch-reduce"))
    parser.add_argument("--run", choices=["compiled", "plain"], help="be the program")
    options = parser.parse_args()
    if options.run:
        train(options.model, options.steps[0], options.device, compiles=options.run == "compiled")
        return
    for steps in options.steps:
        own = [sys.executable, __file__, options.model, str(steps), "--device", options.device]
        commands = [[*own, "--run", "compiled"], [*own, "--run", "plain"]]
        commands.append([str(options.command), "check", "--", *commands[0]])
        compiled, plain, check = (measure(command, Path.cwd(), 3600) for command in commands)
        print(
            f"| {options.model} | {steps} | {compiled.wall:.0f} s | {plain.wall:.0f} s "
            f"| {check.wall:.0f} s | {check.wall / (compiled.wall + plain.wall):.2f} "
            f"| {compiled.megabytes} MB | {check.megabytes} MB | {check.problem}",
            flush=True,
        )


if __name__ == "__main__":
    main()
