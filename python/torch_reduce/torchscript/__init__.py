"""TorchScript in and out, through what PyTorch has kept of it in every release."""
