"""References outside this PyTorch's own arithmetic. Reproducers hold the text of these files."""
