"""All that relies on private names of PyTorch and Triton. patches.py lists what is replaced."""
