"""A Llama of 1.2B parameters whose flex attention meets pytorch#158212, on a GPU with PyTorch 2.11.

time torch-reduce --no-explain benchmarks/large_flex.py
"""

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from transformers import AttentionInterface, LlamaConfig, LlamaForCausalLM

LENGTH, PROMPT, CHUNK = 1024, 516, 4


def nearby_chunks(_batch, _head, row, column):
    behind = (row - PROMPT) // CHUNK - (column - PROMPT) // CHUNK
    return (behind >= 0) & (behind <= 1)


mask = create_block_mask(nearby_chunks, None, None, LENGTH, LENGTH, device="cuda")


def attend(_module, query, key, value, _mask, **_):
    mixed = flex_attention(query, key, value, block_mask=mask, enable_gqa=True)
    return mixed.transpose(1, 2).contiguous(), None


AttentionInterface.register("chunks", attend)
config = LlamaConfig(
    vocab_size=128256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
    attn_implementation="chunks",
)
torch.manual_seed(0)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).bfloat16().eval()
    tokens = torch.randint(config.vocab_size, (1, LENGTH))
with torch.no_grad():
    logits = torch.compile(model)(tokens, use_cache=False, logits_to_keep=8).logits
print(logits.float().std().item())
