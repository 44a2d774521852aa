"""Trained GPT-2 in float32, with one layer in bfloat16. Only rounding differs when it is compiled.

torch-reduce gpt2_with_narrow_layer.py --rtol 1e-4 --atol 1e-3
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class Narrow(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer.bfloat16()

    def forward(self, x):
        return self.layer(x.bfloat16()).float()


name = "openai-community/gpt2"
model = AutoModelForCausalLM.from_pretrained(name).eval()
model.transformer.h[6].mlp = Narrow(model.transformer.h[6].mlp)
tokens = AutoTokenizer.from_pretrained(name)("A small error grows on its way.", return_tensors="pt")
with torch.no_grad():
    print(torch.compile(model)(tokens.input_ids, use_cache=False).logits[0, -1].max())
