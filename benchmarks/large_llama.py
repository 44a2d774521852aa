"""A Llama with seeded weights for large_models.py: large_llama.py SIZE JOB DEVICE.

`infer` and `train` have one GELU, for faults/wrong_erf.py. `flex` meets pytorch#158212 on 2.11.
"""

import sys

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from transformers import AttentionInterface, LlamaConfig, LlamaForCausalLM

# The width, that of the MLP, the layers, the vocabulary, and whether the head is the embedding.
SIZES = {
    "0.2B": (1024, 4096, 8, 32000, False),
    "1.2B": (2048, 8192, 16, 128256, True),
    "1.5B": (2048, 8192, 16, 128256, False),
    "8B": (4096, 14336, 32, 128256, False),
}
# The fault is in the rows of the prompt, so the last logits must include some.
LENGTH, PROMPT, CHUNK = 1024, 1020, 4
size, job, device = sys.argv[1:]


def nearby_chunks(_batch, _head, row, column):
    behind = (row - PROMPT) // CHUNK - (column - PROMPT) // CHUNK
    return (behind >= 0) & (behind <= 1)


def attend(_module, query, key, value, _mask, **_):
    mixed = flex_attention(query, key, value, block_mask=mask, enable_gqa=True)
    return mixed.transpose(1, 2).contiguous(), None


AttentionInterface.register("chunks", attend)
width, mlp, layers, vocabulary, is_tied = SIZES[size]
config = LlamaConfig(
    vocab_size=vocabulary,
    hidden_size=width,
    intermediate_size=mlp,
    num_hidden_layers=layers,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=is_tied,
    attn_implementation="chunks" if job == "flex" else "sdpa",
)
torch.manual_seed(0)
with torch.device(device):
    # Most CPUs emulate products of bfloat16.
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    model = LlamaForCausalLM._from_config(config, dtype=dtype).train(job == "train")
    tokens = torch.randint(config.vocab_size, (1, LENGTH if job == "flex" else 128))
if job == "flex":
    mask = create_block_mask(nearby_chunks, None, None, LENGTH, LENGTH, device=device)
else:
    model.model.layers[layers // 2].mlp.act_fn = torch.nn.GELU()
if job == "train":
    optimizer = torch.optim.AdamW(model.parameters())
    loss = torch.compile(model)(tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    optimizer.step()
    print(loss.item())
else:
    with torch.no_grad():
        logits = torch.compile(model)(tokens, use_cache=False, logits_to_keep=8).logits
    print(logits.float().std().item())
