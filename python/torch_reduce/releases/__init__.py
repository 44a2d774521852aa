"""Releases of PyTorch from the index, each in an environment of its own. The reducer bisects."""
