"""An ordinary training loop, which knows nothing of torch-reduce."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

device = "cuda" if torch.cuda.is_available() else "cpu"
config = GPT2Config(n_layer=4, n_embd=128, n_head=4, vocab_size=1000, activation_function="gelu")
model = GPT2LMHeadModel(config).to(device).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
compiled = torch.compile(model)

for step in range(3):
    tokens = torch.randint(config.vocab_size, (4, 32), device=device)
    loss = compiled(input_ids=tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.3f}")
