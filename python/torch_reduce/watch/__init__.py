"""Runs inside the user's own processes, and compares each compiled call with plain Python."""
