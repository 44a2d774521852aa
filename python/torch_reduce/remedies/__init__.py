"""Helpers that a workaround copies into the user's program."""
