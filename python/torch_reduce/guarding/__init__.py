"""Sampled checks inside a real job, which must go on whatever happens to them."""
