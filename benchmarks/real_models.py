"""Checks healthy programs around real models, and counts the false alarms.

Those marked as trained download their weights. The rest are seeded, and need no network.
With --eager, nothing is compiled, and each runs in both dtypes under the op check against the CPU.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The library, the model, the job and the dtype. Training in bf16 is under autocast.
SEEDED = [
    "torchvision:resnet50:train:bf16",
    "torchvision:mobilenet_v3_small:train:fp32",
    "torchvision:efficientnet_b0:infer:bf16",
    "torchvision:convnext_tiny:train:bf16",
    "torchvision:vit_b_32:infer:fp32",
    "torchvision:squeezenet1_1:train:fp32",
    "torchvision:shufflenet_v2_x0_5:infer:fp32",
    "torchvision:vgg11:train:fp32",
    "torchvision:densenet121:infer:fp32",
    "timm:deit_tiny_patch16_224:train:bf16",
    "timm:mixer_s32_224:train:fp32",
    "timm:regnety_002:infer:bf16",
    "timm:swin_tiny_patch4_window7_224:infer:fp32",
    "transformers:llama:generate:bf16",
    "transformers:qwen2:train:bf16",
    "transformers:mistral:generate:fp32",
    "transformers:gpt_neox:train:fp32",
    "transformers:opt:train:bf16",
    "transformers:gemma:infer:bf16",
    "transformers:gpt2:train:fp32",
]
TRAINED = [
    "timm:resnet18.a1_in1k:train:fp32",
    "timm:resnet50.a1_in1k:infer:bf16",
    "transformers:distilbert/distilgpt2:generate:fp32",
    "transformers:openai-community/gpt2:infer:bf16",
    "transformers:google-t5/t5-small:infer:bf16",
    "transformers:sentence-transformers/all-MiniLM-L6-v2:train:bf16",
    "transformers:distilbert/distilbert-base-uncased:infer:fp32",
    "transformers:facebook/dinov2-small:infer:bf16",
]
SMALL = {
    **{"vocab_size": 2000, "hidden_size": 256, "intermediate_size": 512, "head_dim": 64},
    **{"num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 4},
}


def load(library: str, name: str, *, trained: bool):
    """The model, and a function that makes a batch as keywords."""
    import torch

    def images(key: str):
        return lambda: {key: torch.randn(4, 3, 224, 224)}

    if library == "torchvision":
        import torchvision

        return torchvision.models.get_model(name), images("x")
    if library == "timm":
        import timm

        return timm.create_model(name, pretrained=trained), images("x")
    import transformers as hf

    if not trained:
        model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(name, **SMALL))
    else:
        model = (hf.AutoModelForCausalLM if "gpt" in name else hf.AutoModel).from_pretrained(name)
    if model.main_input_name == "pixel_values":
        return model, images("pixel_values")
    keys = ["input_ids", *["decoder_input_ids"] * model.config.is_encoder_decoder]
    return model, lambda: {key: torch.randint(5, 2000, (2, 24)) for key in keys}


def program(case: str, device: str, *, compiles: bool) -> None:
    import torch

    library, name, job, dtype = case.split(":")
    torch.manual_seed(0)
    model, make_batch = load(library, name, trained=case in TRAINED)
    weights = torch.bfloat16 if dtype == "bf16" and job != "train" else torch.float32
    model.to(device, weights).train(job == "train")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    if compiles and job == "generate":
        model.forward = torch.compile(model.forward, dynamic=True)
    elif compiles:
        model = torch.compile(model)
    for _ in range(1 if job == "generate" else 3):
        batch = {
            key: x.to(device, weights if x.is_floating_point() else None)
            for key, x in make_batch().items()
        }
        if job == "generate":
            model.generate(**batch, max_new_tokens=6, do_sample=True, pad_token_id=0)
            continue
        is_mixed = job == "train" and dtype == "bf16"
        with (
            torch.set_grad_enabled(job == "train"),
            torch.autocast(device, torch.bfloat16, is_mixed),
        ):
            output = model(**batch)
        if job == "train":
            scores = (output if torch.is_tensor(output) else output[0]).flatten(0, -2).float()
            labels = torch.randint(scores.size(1), scores.shape[:1], device=device)
            torch.nn.functional.cross_entropy(scores, labels).backward()
            optimizer.step()
            optimizer.zero_grad()


def check(case: str, options: argparse.Namespace) -> bool:
    own = [sys.executable, __file__, "--device", options.device, "--run", case]
    own += ["--eager"] * options.eager
    flags = ["--backend", "none", "--reference-device", "cpu"] * options.eager
    start = time.monotonic()
    done = subprocess.run(
        [options.command, "check", "--json", *flags, "--", *own], capture_output=True, text=True
    )
    said = done.stderr.strip().splitlines()[-1]
    if done.stdout:
        result = json.loads(done.stdout)
        said = f"{result['verdict']}: {result['message']} {result['compared']} {result['notes']}"
    print(f"{case} ({time.monotonic() - start:.0f} s): {said}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the cases' names")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", choices=["seeded", "trained"])
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--command", default=Path(sys.executable).with_name("torch-reduce"))
    parser.add_argument("--eager", action="store_true")
    parser.add_argument("--run", help="be that case's program")
    options = parser.parse_args()
    if options.run:
        program(options.run, options.device, compiles=not options.eager)
        return 0
    cases = {"seeded": SEEDED, "trained": TRAINED, None: SEEDED + TRAINED}[options.weights]
    if options.eager:
        cases = [f"{x.rpartition(':')[0]}:{dtype}" for x in SEEDED for dtype in ("fp32", "bf16")]
    cases = [case for case in cases if any(name in case for name in options.names or [""])]
    with ThreadPoolExecutor(options.parallel) as pool:
        cleared = sum(pool.map(lambda case: check(case, options), cases))
    print(f"{cleared} of {len(cases)} cleared")
    return 0 if cleared == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
