"""Runs the code under test, in the interpreter under test. It needs nothing but PyTorch."""
