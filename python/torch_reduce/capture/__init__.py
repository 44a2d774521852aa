"""Turns Python models into programs. It runs beside any PyTorch, and needs nothing else."""
