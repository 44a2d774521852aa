"""Runs one candidate in a guarded process of its own."""
